// matrix.toolkit = ["cuda-12.2", "cuda-13.0"]
#include <cub/warp/warp_reduce.cuh>
__device__ int add(int x) { return cub::Sum()(x, x); } // expect: undeclared when toolkit >= cuda-13.0
