// matrix.toolkit = ["cuda-13.0"]
// matrix.arch = ["sm_80", "sm_90"]

__global__ void k() { cudaGridDependencySynchronize(); } // expect: unsupported-instruction when arch <= sm_80
