// matrix.macros.EXTRA = [false, true]

#ifdef EXTRA
void blur(int, int = 0);
#else
void blur(int);
#endif
void g() { blur(1); }
