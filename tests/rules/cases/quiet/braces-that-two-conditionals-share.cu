// matrix.macros.EXTRA = [false, true]

void f(int x) {
#ifdef EXTRA
if (x) {
#endif
#ifdef EXTRA
}
#endif
}
