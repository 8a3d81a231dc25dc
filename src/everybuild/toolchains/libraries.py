"""Libraries that come in separate packages. If a toolkit is missing one, that is not the project's fault."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class _Library(NamedTuple):
    headers: str
    """A pattern for the start of their names."""
    linked_as: str
    """A pattern for what follows `-l` or `CUDA::`."""
    sign: str = ""
    """A header or stub by which to tell that a toolkit has it. Empty if the only package is too large to install."""
    needs: tuple[str, ...] = ()
    """The packages whose headers it includes."""
    tied: bool = True
    """False for a stable interface, for which a later toolkit's package also works."""


DRIVER = "cuda-driver-dev"
LIBRARIES = {
    "libcublas-dev": _Library(r"cublas|nvblas", r"cublas(?:Lt)?", "cublas_v2.h"),
    "libcusparse-dev": _Library(r"cusparse(?!Lt)", r"cusparse", "cusparse.h"),
    "libcusolver-dev": _Library(r"cusolver", r"cusolver(?:Mg)?", "cusolverDn.h", ("libcublas-dev", "libcusparse-dev")),
    "libcurand-dev": _Library(r"curand", r"curand", "curand.h"),
    "libcufft-dev": _Library(r"cufft|cudalibxt", r"cufftw?", "cufft.h"),
    "libcufile-dev": _Library(r"cufile", r"cu[fF]ile", "cufile.h"),
    "libnpp-dev": _Library(r"npp", r"npp[cis][a-z]*", "npp.h"),
    "libnvjpeg-dev": _Library(r"nvjpeg", r"nvjpeg", "nvjpeg.h"),
    "libnvjitlink-dev": _Library(r"nvJitLink", r"nvJitLink", "nvJitLink.h"),
    "libnvfatbin-dev": _Library(r"nvFatbin", r"nv[fF]atbin", "nvFatbin.h"),
    "cuda-nvrtc-dev": _Library(r"nvrtc", r"nvrtc", "nvrtc.h"),
    "cuda-nvml-dev": _Library(r"nvml", r"nvml|nvidia-ml", "nvml.h", tied=False),
    "cuda-nvtx-dev": _Library(r"nvtx3/|nvToolsExt", r"nvtx3|nvToolsExt", "nvtx3", tied=False),
    "cuda-cupti-dev": _Library(r"cupti|nvperf", r"cupti", "cupti.h"),
    "cuda-profiler-api": _Library(r"cuda_profiler_api|cudaProfiler\.h", r"(?!)", "cuda_profiler_api.h", tied=False),
    DRIVER: _Library(r"(?!)", r"cuda|cuda_driver", "libcuda.so", tied=False),
    "libcudnn-dev": _Library(r"cudnn(?!_frontend)", r"cudnn", "cudnn.h"),
    "cutensor": _Library(r"cutensor", r"cutensor"),
    "nccl": _Library(r"nccl\.h", r"nccl"),
}
WHOLE_PACKAGES = {
    "thrust/": "thrust/version.h",
    "cub/": "cub/version.cuh",
    "cuda/std/": "cuda/std/version",
    **dict.fromkeys(("ATen/", "c10/", "torch/", "TH/", "THC/"), "torch/extension.h"),
}
"""Directories of headers that only one package fills, each with a header by which to tell that it is installed."""
_ROCM_LIBRARY = re.compile(r"(?:hip|roc)(?:blas(?:lt)?|sparse|solver|rand|fft|cub|prim|wmma|tracer)|miopen|rccl")
_OTHERS = {r"torch/|ATen/|c10/": "torch", r"pybind11/": "pybind11", r"Python\.h": "Python's development headers"}


def package_of(header: str, platform: str) -> str | None:
    """The package that provides this header on this platform."""
    if platform == "rocm":
        if found := _ROCM_LIBRARY.match(header):
            return f"ROCm's {found[0]}"
        if header.startswith("thrust/"):
            return "ROCm's rocthrust"
    own = {library.headers: package for package, library in LIBRARIES.items()} if platform == "cuda" else {}
    return next((package for pattern, package in (_OTHERS | own).items() if re.match(pattern, header)), None)


def is_toolkit_library(header: str, platform: str) -> bool:
    return package_of(header, platform) not in (None, *_OTHERS.values())


def installable(packages: Iterable[str]) -> list[str]:
    """The packages that are small enough to install, with their dependencies."""
    small = [package for package in packages if package in LIBRARIES and LIBRARIES[package].sign]
    return sorted({*small, *(needed for package in small for needed in LIBRARIES[package].needs)})
