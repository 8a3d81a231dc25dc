// matrix.toolkit = ["cuda-12.2", "cuda-13.0"]

int f(cudaDeviceProp p) { return p.clockRate; } // expect: undeclared when toolkit >= cuda-13.0
