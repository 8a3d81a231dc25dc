// matrix.macros.EXTRA = [false, true]
// compiler says: __half

#ifdef EXTRA
struct __half { short bits; }; // expect: redefinition when EXTRA
#endif
#include <cuda_fp16.h>
