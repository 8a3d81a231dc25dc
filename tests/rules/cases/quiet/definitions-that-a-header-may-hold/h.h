static __global__ void a() {}
inline int b();
int b() { return 0; }
const int c = 1;
__device__ int d;
struct E { int f() { return 0; } };
template <class T> T g;
namespace { int h; }
