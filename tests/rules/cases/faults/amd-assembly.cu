// matrix.toolkit = ["system"]
// matrix.arch = ["gfx900", "gfx906"]

#include <hip/hip_runtime.h>
__global__ void k(int *x) { asm volatile("v_dot4_i32_i8 %0, %0, %0, %0" : "+v"(*x)); } // expect: unsupported-instruction when arch <= gfx900
