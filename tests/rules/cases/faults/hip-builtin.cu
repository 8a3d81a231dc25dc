// matrix.toolkit = ["system"]
// matrix.arch = ["gfx900", "gfx906"]
// compiler says: dot1-insts

#include <hip/hip_runtime.h>
__global__ void dot(int *x) { *x = __builtin_amdgcn_sdot4(*x, *x, 0, 0); } // expect: unsupported-instruction when arch <= gfx900
