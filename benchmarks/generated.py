"""A CUDA project of a common shape: a header of architecture tests, families of templated kernels, and switches."""

import json
import random
from pathlib import Path

TOOLKITS = ["cuda-12.2", "cuda-12.9", "cuda-13.0"]
ARCHS = ["sm_52", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]
_FILES_A_FAMILY = 8
_KERNELS_A_FILE = 6

_COMMON = """#pragma once
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <cstdio>
#include <vector>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 600
#define FAST_HALF
#endif

__device__ inline int warp_sum(int x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_add_sync(~0u, x);
#else
  for (int step = 16; step; step /= 2) x += __shfl_xor_sync(~0u, x, step);
  return x;
#endif
}

inline int clock_rate(const cudaDeviceProp &device) {
#if CUDART_VERSION >= 13000
  return device.multiProcessorCount;
#else
  return device.clockRate;
#endif
}
"""
_FAMILY = """#pragma once
#include "common.cuh"

template <int Width> __device__ float fold{family}(const float *in) {{
  float total = 0;
#pragma unroll
  for (int at = 0; at < Width; ++at) {{
#if defined(FAST_HALF) && defined({switch})
    total += __half2float(__hmul(__float2half(in[at]), __float2half(0.5f)));
#else
    total += sinf(in[at]) * 0.5f;
#endif
  }}
  return total;
}}
"""
_KERNEL = """
template <int Width> __global__ void kernel{name}(const float *in, float *out) {{
  __shared__ float tile[Width];
  tile[threadIdx.x % Width] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = fold{family}<Width>(tile) + warp_sum(Width);
}}

void launch{name}(const float *in, float *out, cudaStream_t stream) {{
{traced}  kernel{name}<{width}><<<1, 32, 0, stream>>>(in, out);
}}
"""


def generate(root: Path, files: int, switches: int) -> None:
    """Every configuration builds."""
    chosen, names = random.Random(0), [f"SWITCH_{number}" for number in range(switches)]
    (root / "src").mkdir(parents=True)
    (root / "src/common.cuh").write_text(_COMMON)
    for number in range(files):
        family = number // _FILES_A_FAMILY
        (root / f"src/family{family}.cuh").write_text(_FAMILY.format(family=family, switch=names[family % switches]))
        kernels = []
        for kernel in range(_KERNELS_A_FILE):
            traced = f'#ifdef {chosen.choice(names)}\n  std::puts("launch");\n#endif\n' * (kernel < 2)
            width = chosen.choice([16, 32, 64, 128])
            kernels.append(_KERNEL.format(name=f"{number}_{kernel}", family=family, width=width, traced=traced))
        (root / f"src/unit{number}.cu").write_text(f'#include "family{family}.cuh"\n{"".join(kernels)}')
    lines = ["[matrix]", f"toolkit = {json.dumps(TOOLKITS)}", f"arch = {json.dumps(ARCHS)}", "[matrix.macros]"]
    lines += [f"{name} = [false, true]" for name in names]
    lines += ["[build]", 'sources = ["src/*.cu"]', 'flags = ["-O3"]']
    (root / "everybuild.toml").write_text("\n".join(lines) + "\n")
