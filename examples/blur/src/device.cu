// Wide images are blurred in strips on slow cards.
bool is_slow(int device) {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, device);
  return properties.clockRate < 1000000;
}
