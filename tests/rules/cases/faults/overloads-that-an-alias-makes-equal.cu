// matrix.macros.EXTRA = [false, true]

#ifdef EXTRA
typedef float real;
#else
typedef double real;
#endif
void f(float) {}
void f(real) {} // expect: redefinition when EXTRA
