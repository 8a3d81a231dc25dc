// matrix.macros.EXTRA = [false, true]

int f() {
#ifdef EXTRA
  int count = 1;
#endif
  return count; // expect: undeclared when not EXTRA
}
