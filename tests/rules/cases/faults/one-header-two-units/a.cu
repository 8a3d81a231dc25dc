// matrix.arch = ["sm_52", "sm_60", "sm_61"]
// compiler says: __dp4a

#include "dot.cuh"
