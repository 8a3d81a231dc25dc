// matrix.macros.EXTRA = [false, true]

int f(int n
#ifdef EXTRA
, int m
#endif
) { return n; }
int g() { return f(1
#ifdef EXTRA
, 2
#endif
); }
