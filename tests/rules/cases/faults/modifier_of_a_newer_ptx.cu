// matrix.toolkit = ["cuda-12.0", "cuda-13.0"]
// matrix.arch = ["sm_90"]
__global__ void k(float *p) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %1};" :: "l"(p), "f"(1.f)); // expect: unsupported-instruction when toolkit <= cuda-12.0
}
