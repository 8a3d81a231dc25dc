// matrix.macros.EXTRA = [false, true]
// compiler says: linkage specification

void trap(int);
#ifdef EXTRA
extern "C" void trap(int); // expect: conflicting-declaration when EXTRA
#endif
