// matrix.toolkit = ["cuda-12.2", "cuda-13.0"]
// compiler says: cuda_fp4.h

#include <cuda_fp4.h> // expect: missing-include when toolkit <= cuda-12.2
