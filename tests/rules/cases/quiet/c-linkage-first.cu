// matrix.macros.EXTRA = [false, true]

extern "C" void f(int);
#ifdef EXTRA
void f(int);
extern "C" void f(int);
#endif
