// matrix.macros.EXTRA = [false, true]

#define MAKE(n) int get_##n() { return 1; }
MAKE(a)
#ifdef EXTRA
MAKE(a) // expect: redefinition when EXTRA
#endif
