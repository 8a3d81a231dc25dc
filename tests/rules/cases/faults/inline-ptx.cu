// matrix.arch = ["sm_75", "sm_80"]
// compiler says: redux

__device__ unsigned sum(unsigned x) {
  asm volatile("{\n\tredux.sync.add.u32 %0, %0, -1;\n}" : "+r"(x)); // expect: unsupported-instruction when arch <= sm_75
  return x;
}
__global__ void total(unsigned *x) { *x = sum(*x); }
