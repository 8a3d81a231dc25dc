// matrix.toolkit = ["cuda-12.2", "system"]
// matrix.arch = ["sm_80", "gfx90a"]

#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void k() { __syncwarp(); } // expect: undeclared when toolkit == rocm-5.2
