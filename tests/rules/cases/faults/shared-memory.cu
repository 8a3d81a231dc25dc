// matrix.macros.TILE = [32, 65536]
// compiler says: too much shared data

namespace grid {
template <int N> __global__ void step(float *x) { // expect: resource-limit when TILE == 65536
  __shared__ float tile[N];
  tile[threadIdx.x] = *x; __syncthreads(); *x = tile[int(*x)];
}
template __global__ void step<TILE>(float *);
}
