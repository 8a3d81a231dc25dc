// matrix.macros.EXTRA = [false, true]

#ifdef EXTRA
int f() { return 0; }
#else
int f() { return 1; }
#endif
