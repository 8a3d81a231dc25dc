#pragma once
__global__ void fill(int *out) { *out = 1; } // expect: duplicate-symbol when EXTRA
