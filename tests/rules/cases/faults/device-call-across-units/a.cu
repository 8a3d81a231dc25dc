// matrix.macros.EXTRA = [false, true]

__device__ int far();
__global__ void k(int *x) {
#ifdef EXTRA
  *x = far(); // expect: undefined-symbol when EXTRA
#endif
}
