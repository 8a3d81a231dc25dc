// matrix.toolkit = ["cuda-12.2", "cuda-13.0"]

void f(void *p, int device) { cudaMemAdvise(p, 8, cudaMemAdviseSetReadMostly, device); } // expect: no-matching-overload when toolkit >= cuda-13.0
