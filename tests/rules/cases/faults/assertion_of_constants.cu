// matrix.macros.ROWS = [4, 16]
constexpr int twice(int n) { return 2 * n; }
constexpr int kLanes = twice(ROWS + 0) * sizeof(short);
template <class T, int Lanes> __device__ T first(T x) {
  static_assert(Lanes <= 32, "one warp"); // expect: static-error when ROWS == 16
  return x;
}
__global__ void k(float *x) { *x = first<float, kLanes>(*x); }
