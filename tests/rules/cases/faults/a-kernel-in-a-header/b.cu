#ifdef EXTRA
#include "fill.cuh"
#endif
