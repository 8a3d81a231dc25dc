// matrix.toolkit = ["cuda-12.2", "system"]
// matrix.arch = ["sm_80", "gfx90a"]

#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void k(float2 *x, uint4 *y) { *x = make_float2(y->x, warpSize); }
