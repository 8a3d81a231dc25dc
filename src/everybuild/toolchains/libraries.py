"""Headers that come in packages of their own, so that a toolkit may lack them without the project being at fault."""

import re

_PACKAGES = {
    r"cublas|nvblas": "libcublas-dev",
    r"cusparse": "libcusparse-dev",
    r"cusolver": "libcusolver-dev",
    r"curand": "libcurand-dev",
    r"cufft|cudalibxt": "libcufft-dev",
    r"cufile": "libcufile-dev",
    r"npp": "libnpp-dev",
    r"nvjpeg": "libnvjpeg-dev",
    r"nvJitLink": "libnvjitlink-dev",
    r"nvFatbin": "libnvfatbin-dev",
    r"nvrtc": "cuda-nvrtc-dev",
    r"nvml": "cuda-nvml-dev",
    r"nvtx3/|nvToolsExt": "cuda-nvtx-dev",
    r"cupti|nvperf": "cuda-cupti-dev",
    r"cuda_profiler_api|cudaProfiler\.h": "cuda-profiler-api",
    r"cudnn": "libcudnn-dev",
    r"cutensor": "cutensor",
    r"nccl\.h": "nccl",
}
_ROCM_LIBRARY = re.compile(r"(?:hip|roc)(?:blas(?:lt)?|sparse|solver|rand|fft|cub|prim|wmma|tracer)|miopen|rccl")
_OTHERS = {r"torch/|ATen/|c10/": "torch", r"pybind11/": "pybind11", r"Python\.h": "Python's development headers"}


def package_of(header: str, toolkit: str) -> str | None:
    """The package that would give this header to this toolkit."""
    if toolkit.startswith("rocm"):
        if found := _ROCM_LIBRARY.match(header):
            return f"ROCm's {found[0]}"
        if header.startswith("thrust/"):
            return "ROCm's rocthrust"
    known = _OTHERS | (_PACKAGES if toolkit.startswith("cuda") else {})
    return next((package for pattern, package in known.items() if re.match(pattern, header)), None)


def is_toolkit_library(header: str, toolkit: str) -> bool:
    return package_of(header, toolkit) not in (None, *_OTHERS.values())
