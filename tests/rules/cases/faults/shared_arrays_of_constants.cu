// matrix.toolkit = ["cuda-13.0"]
// matrix.macros.WIDE = [false, true]
#ifdef WIDE
using real = double;
#else
using real = float;
#endif
template <int Side> __global__ void tile(real *x) { // expect: resource-limit when WIDE
  constexpr int kPadded = Side + 1;
  __shared__ real a[Side][kPadded];
  __shared__ real b[Side * Side];
  a[threadIdx.x][threadIdx.y] = b[threadIdx.x] = *x;
  __syncthreads();
  *x = a[threadIdx.y][threadIdx.x] + b[threadIdx.y];
}
void run(real *x) { tile<64><<<1, 1>>>(x); }
