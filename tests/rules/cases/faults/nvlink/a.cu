// matrix.macros.EXTRA = [false, true]
// build.link = "shared"
// build.flags = ["-rdc=true"]
// compiler says: helper

__device__ int helper();
__global__ void use(int *x) {
  *x = helper(); // expect: undefined-symbol when not EXTRA
}
