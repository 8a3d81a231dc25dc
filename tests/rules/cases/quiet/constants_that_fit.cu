// matrix.macros.WIDE = [false, true]
// matrix.std = ["c++17", "c++20"]
#include <math.h>
#ifdef WIDE
constexpr int kSide = 100;
#else
constexpr int kSide = 8;
#endif
namespace other { constexpr int kDepth = 1; }
constexpr int kDepth = 9;
constexpr float kHalf = 1 / 2.f;
static_assert(other::kDepth == 1 && kHalf > 0, "neither is plain");
struct Padded { char c; double d; };
static_assert(sizeof(Padded) == 16, "padding counts");
union Either { char a[3000]; char b[3000]; };
template <int N> __device__ int pick() {
  if constexpr (N < 10) { static_assert(N < 10, "only in this branch"); }
  return N;
}
template <int N> __device__ void unused() { static_assert(N < 0, "never instantiated"); }
__global__ void k(Either either, float *x) {
  constexpr int kSide = 4;
  extern __shared__ float dynamic[];
  __shared__ float tile[kSide * kSide * 10];
  tile[threadIdx.x] = dynamic[0] + pick<::kSide>() + either.a[0];
  *x = tile[1];
}
float lerp(float a, float b) { return a + b; }
namespace own { float lerp(float a, float b, float t) { return a + b * t; } }
const char *text = "int concept;";
