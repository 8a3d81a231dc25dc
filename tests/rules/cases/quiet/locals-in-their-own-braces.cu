// matrix.macros.EXTRA = [false, true]

void f(int n) {
  { int m = n; }
#ifdef EXTRA
  { int m = n; }
  int m;
#endif
}
