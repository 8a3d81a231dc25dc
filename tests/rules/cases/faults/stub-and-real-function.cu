// matrix.macros.EXTRA = [false, true]

#ifdef EXTRA
int f(int a) { return 0; }
#endif
int f(const int b) { return b; } // expect: redefinition when EXTRA
