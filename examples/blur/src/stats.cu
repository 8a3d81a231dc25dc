#include "pixel.cuh"

#ifdef BLUR_STATS
__global__ void count_kernel(unsigned *total, const pixel *in, int width) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned bright = x < width && float(in[x]) > 0.9f;
#if __CUDA_ARCH__ >= 750
  bright = __reduce_add_sync(~0u, bright);
  if (threadIdx.x % 32) return;
#endif
  atomicAdd(total, bright);
}

void count_bright(unsigned *total, const pixel *in, int width) {
  count_kernel<<<(width + 255) / 256, 256>>>(total, in, width);
}
#endif
