__device__ int far() { return 1; }
