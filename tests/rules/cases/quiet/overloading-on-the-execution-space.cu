// matrix.toolkit = ["system"]
// matrix.arch = ["gfx90a"]
// matrix.macros.EXTRA = [false, true]

#include <hip/hip_runtime.h>
int f() { return 0; }
#ifdef EXTRA
__device__ int f() { return 1; }
#endif
