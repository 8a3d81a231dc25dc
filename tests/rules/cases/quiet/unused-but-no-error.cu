// matrix.macros.EXTRA = [false, true]

int f() {
  int n = 1;
#ifdef EXTRA
  return n;
#endif
  return 0;
}
