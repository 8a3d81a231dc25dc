// matrix.toolkit = ["cuda-12.0"]
// matrix.arch = ["sm_75", "sm_80"]
#include <cuda_bf16.h>
__device__ __nv_bfloat16 load(const __nv_bfloat16 *__restrict__ p) {
  return __ldg(p); // expect: no-matching-overload when arch <= sm_75
}
