// matrix.arch = ["sm_52", "sm_60"]
// compiler says: atomicAdd

__global__ void add(double *sum) {
  atomicAdd(sum, 1.0); // expect: no-matching-overload when arch <= sm_52
}
