#include <cuda/barrier> // expect: static-error when arch <= sm_60
