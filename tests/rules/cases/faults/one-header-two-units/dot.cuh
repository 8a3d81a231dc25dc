__device__ inline int dot(int a) { return __dp4a(a, a, 0); } // expect: undeclared when arch <= sm_60
