// matrix.macros.EXTRA = [false, true]
// matrix.linker = ["bfd", "lld", "mold"]
// build.link = "shared"
// compiler says: fill

#include "fill.cuh"
void run(int *x) { fill<<<1, 1>>>(x); }
