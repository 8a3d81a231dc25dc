// matrix.macros.EXTRA = [false, true]

#ifdef EXTRA
int f(int n, int m) {
#else
int f(int n) {
  int m = 0;
#endif
  return n + m;
}
