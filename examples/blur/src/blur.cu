#include "pixel.cuh"

__global__ void blur_kernel(pixel *out, const pixel *in, int width) {
  int x = blockIdx.x * blockDim.x + threadIdx.x + 1;
  if (x < width - 1) out[x] = float(in[x - 1] + in[x] + in[x + 1]) / 3.f;
}

void blur(pixel *out, const pixel *in, int width) {
  blur_kernel<<<(width + 255) / 256, 256>>>(out, in, width);
}
