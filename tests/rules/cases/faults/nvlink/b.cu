#ifdef EXTRA
__device__ int helper() { return 1; }
#endif
