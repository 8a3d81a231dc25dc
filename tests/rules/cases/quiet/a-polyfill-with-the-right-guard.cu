// matrix.arch = ["sm_60", "sm_80"]

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 610
__device__ int __dp4a(int, int, int) { return 0; }
#endif
__global__ void k(int *x) { *x = __dp4a(*x, *x, 0); }
