#include "dot.cuh"
