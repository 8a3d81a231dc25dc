// matrix.macros.EXTRA = [false, true]

#include <cuda_fp16.h>
#ifdef EXTRA
__device__ unsigned __hgt2_mask(const half2 a, const half2 b) { return 0; } // expect: redefinition when EXTRA
#endif
