// matrix.arch = ["sm_60", "sm_80"]

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
using wide = long;
#endif
template <class T> __device__ T f(T x) { wide y = x; return y; }
