// matrix.macros.EXTRA = [false, true]

#ifdef EXTRA
void blur(int, int);
#else
void blur(int);
#endif
void g() { blur(1); } // expect: no-matching-overload when EXTRA
