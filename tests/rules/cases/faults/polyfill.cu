// matrix.toolkit = ["cuda-12.0", "cuda-12.2"]
// matrix.arch = ["sm_52", "sm_60"]
// compiler says: already been defined

#include <cuda_fp16.h>
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 530
__device__ __half operator-(const __half &a, const __half &b) { return a; } // expect: redefinition when toolkit >= cuda-12.2 and arch <= sm_52
__device__ __half operator*(const __half &a, const __half &b) { return a; }
#endif
