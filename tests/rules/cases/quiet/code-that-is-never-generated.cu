// matrix.arch = ["sm_60", "sm_80"]

__device__ inline void idle() { asm volatile("cp.async.wait_all;"); }
__device__ inline void wait() { asm volatile("cp.async.wait_all;"); }
template <class T> __device__ T sum(T x) { return __reduce_add_sync(~0u, x); }
template <bool New> __global__ void k(int *x) {
  if constexpr (New) *x = sum(*x);
  if (New) wait();
}
template __global__ void k<false>(int *);
