// matrix.macros.EXTRA = [false, true]

#if defined(EXTRA) && __CUDA_ARCH__ < 600
__device__ double atomicAdd(double *a, double b) { return b; } // expect: redefinition when EXTRA
#endif
