"""Headers that come in packages of their own, so that a toolkit may lack them without the project being at fault."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class ToolkitLibrary(NamedTuple):
    headers: str
    """A pattern for the start of their names."""
    linked_as: str
    """A pattern for what follows `-l` or `CUDA::`."""
    sign: str = ""
    """A header or stub by which to tell that a toolkit has it. None is given where the only package is huge."""
    needs: tuple[str, ...] = ()
    """The packages whose headers its own include."""
    tied: bool = True
    """False for a stable interface, for which a later toolkit's package will do."""


DRIVER = "cuda-driver-dev"
LIBRARIES = {
    "libcublas-dev": ToolkitLibrary(r"cublas|nvblas", r"cublas(?:Lt)?", "cublas_v2.h"),
    "libcusparse-dev": ToolkitLibrary(r"cusparse(?!Lt)", r"cusparse", "cusparse.h"),
    "libcusolver-dev": ToolkitLibrary(
        r"cusolver", r"cusolver(?:Mg)?", "cusolverDn.h", ("libcublas-dev", "libcusparse-dev")
    ),
    "libcurand-dev": ToolkitLibrary(r"curand", r"curand", "curand.h"),
    "libcufft-dev": ToolkitLibrary(r"cufft|cudalibxt", r"cufftw?", "cufft.h"),
    "libcufile-dev": ToolkitLibrary(r"cufile", r"cu[fF]ile", "cufile.h"),
    "libnpp-dev": ToolkitLibrary(r"npp", r"npp[cis][a-z]*", "npp.h"),
    "libnvjpeg-dev": ToolkitLibrary(r"nvjpeg", r"nvjpeg", "nvjpeg.h"),
    "libnvjitlink-dev": ToolkitLibrary(r"nvJitLink", r"nvJitLink", "nvJitLink.h"),
    "libnvfatbin-dev": ToolkitLibrary(r"nvFatbin", r"nv[fF]atbin", "nvFatbin.h"),
    "cuda-nvrtc-dev": ToolkitLibrary(r"nvrtc", r"nvrtc", "nvrtc.h"),
    "cuda-nvml-dev": ToolkitLibrary(r"nvml", r"nvml|nvidia-ml", "nvml.h", tied=False),
    "cuda-nvtx-dev": ToolkitLibrary(r"nvtx3/|nvToolsExt", r"nvtx3|nvToolsExt", "nvtx3", tied=False),
    "cuda-cupti-dev": ToolkitLibrary(r"cupti|nvperf", r"cupti", "cupti.h"),
    "cuda-profiler-api": ToolkitLibrary(
        r"cuda_profiler_api|cudaProfiler\.h", r"(?!)", "cuda_profiler_api.h", tied=False
    ),
    DRIVER: ToolkitLibrary(r"(?!)", r"cuda|cuda_driver", "libcuda.so", tied=False),
    "libcudnn-dev": ToolkitLibrary(r"cudnn(?!_frontend)", r"cudnn", "cudnn.h"),
    "cutensor": ToolkitLibrary(r"cutensor", r"cutensor"),
    "nccl": ToolkitLibrary(r"nccl\.h", r"nccl"),
}
_ROCM_LIBRARY = re.compile(r"(?:hip|roc)(?:blas(?:lt)?|sparse|solver|rand|fft|cub|prim|wmma|tracer)|miopen|rccl")
_OTHERS = {r"torch/|ATen/|c10/": "torch", r"pybind11/": "pybind11", r"Python\.h": "Python's development headers"}


def package_of(header: str, platform: str) -> str | None:
    """The package that would give this header to this toolkit."""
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
    """Those of the packages that are small, with the ones that they need."""
    small = [package for package in packages if package in LIBRARIES and LIBRARIES[package].sign]
    return sorted({*small, *(needed for package in small for needed in LIBRARIES[package].needs)})
