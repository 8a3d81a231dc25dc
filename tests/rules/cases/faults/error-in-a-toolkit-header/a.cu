// matrix.arch = ["sm_60", "sm_70"]
// compiler says: sm_70

#include "sync.cuh"
