// matrix.macros.EXTRA = [false, true]

#ifdef EXTRA
int level;
#define LOG(x) (x)
#else
#define LOG(x) 0
#endif
int f() { return LOG(level); }
