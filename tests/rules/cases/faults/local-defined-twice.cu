// matrix.macros.EXTRA = [false, true]

void f() {
#ifdef EXTRA
  int n = 1;
#endif
  int n = 2; // expect: redefinition when EXTRA
}
