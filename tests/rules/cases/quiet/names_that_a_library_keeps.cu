// matrix.toolkit = ["cuda-12.0", "cuda-13.0"]
// matrix.arch = ["sm_75"]
#include <cub/warp/warp_reduce.cuh>
#include <cuda_fp16.h>
using Reduce = cub::WarpReduce<int>;
__device__ int sum(Reduce::TempStorage &room, const float *p, __half h, cub::NullType) {
  return Reduce(room).Sum(__ldg(p)) + __half2float(__shfl_sync(~0u, h, 0));
}
