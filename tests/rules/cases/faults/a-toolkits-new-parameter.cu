// matrix.toolkit = ["cuda-12.2", "cuda-13.0"]

#include <cuda.h>
void f(CUcontext *c) { cuCtxCreate(c, 0, 0); } // expect: no-matching-overload when toolkit >= cuda-13.0
