// matrix.arch = ["sm_60", "sm_80"]

template <class T> __global__ void k(T *x) { *x = __reduce_add_sync(~0u, *x); } // expect: undeclared when arch <= sm_60
template __global__ void k(int *);
