// matrix.macros.EXTRA = [false, true]

void fill(int *);
#ifdef EXTRA
__global__ void fill(int *) {} // expect: conflicting-declaration when EXTRA
#endif
