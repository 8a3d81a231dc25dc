#pragma once

#ifdef BLUR_HALF
#include <cuda_fp16.h>
using pixel = __half;

// Maxwell has no half arithmetic.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 530
__device__ inline __half operator+(const __half &a, const __half &b) {
  return __float2half(__half2float(a) + __half2float(b));
}
#endif

#else
using pixel = float;
#endif

void blur(pixel *out, const pixel *in, int width);
void count_bright(unsigned *total, const pixel *in, int width);
