"""The headers that users have beside a library's, and the flags that those need."""

from collections.abc import Sequence
from typing import NamedTuple

from everybuild.errors import Unavailable
from everybuild.model import Command
from everybuild.model.places import GPU_COMPILER
from everybuild.space import names
from everybuild.toolchains import Toolbox
from everybuild.toolchains.arguments import arguments
from everybuild.toolchains.supply import TORCH, is_for
from everybuild.toolchains.torch_flags import flags_of


class Neighbour(NamedTuple):
    """A library that many programs include."""

    name: str
    cuda: tuple[str, ...]
    """Its headers, the smallest first: a clash is compiled with the first that reaches it."""
    rocm: tuple[str, ...] = ()
    package: str = ""
    """The part of the toolkit that has it, if that is not always there."""

    def headers(self, vendor: str) -> tuple[str, ...]:
        return self.cuda if vendor == "cuda" else self.rocm


_STANDARD = (
    "cassert", "cctype", "cerrno", "cfloat", "climits", "cmath", "csignal", "cstdint", "cstdio", "cstdlib", "cstring",
    "ctime", "limits", "type_traits", "utility", "tuple", "array", "algorithm", "numeric", "vector", "string", "map",
    "unordered_map", "memory", "functional", "atomic", "chrono", "complex", "random", "iostream", "thread",
)  # fmt: skip
_OF_TORCH = (
    "c10/macros/Macros.h", "c10/util/Exception.h", "c10/util/Half.h", "c10/util/Logging.h", "ATen/Dispatch.h",
    "ATen/core/Tensor.h",
)  # fmt: skip
NEIGHBOURS = (
    Neighbour("std", _STANDARD, _STANDARD),
    Neighbour("half", ("cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h"), ("hip/hip_fp16.h",)),
    Neighbour("cublas", ("cublas_v2.h",), package="libcublas-dev"),
    Neighbour("libcu++", ("cuda/std/type_traits", "cuda/std/cassert", "cuda/std/tuple", "cuda/std/complex")),
    Neighbour("thrust", ("thrust/complex.h", "thrust/device_vector.h")),
    Neighbour("cub", ("cub/cub.cuh",)),
    Neighbour(TORCH, _OF_TORCH),
)


def with_neighbour(toolbox: Toolbox, neighbour: Neighbour, command: Command) -> tuple[str, ...]:
    """The command's words, with what a neighbour needs. Raises `Unavailable`."""
    argv, toolkit = command.argv, command.toolkit
    folders = toolbox.headers_of(toolkit, neighbour.package) if neighbour.package else []
    if neighbour.name == TORCH and TORCH not in dict(toolkit.releases):
        dependencies = toolbox.dependencies
        able = [
            key for key in dependencies.releases(TORCH) if is_for(dependencies.table[TORCH], key, toolkit.version[0])
        ]
        if not able:
            raise Unavailable(f"no release of it is available for CUDA {toolkit.version[0]}")
        torch = dependencies.release(TORCH, able[-1])
        folders, argv = [torch / "include"], _at_least(flags_of(torch).std, argv)
        argv += ("--expt-relaxed-constexpr",) if argv[0] == GPU_COMPILER else ()
    return (*argv, *(word for folder in folders for word in ("-isystem", str(folder))))


def _at_least(std: str, argv: Sequence[str]) -> tuple[str, ...]:
    given = arguments(argv[1:])
    standards = [each.value for each in given if each.flag == "-std" and names.std_key(each.value)][-1:]
    newest = sorted(filter(None, [*standards, std]), key=names.std_rank)[-1:]
    rest = (word for each in given if each.flag != "-std" for word in each.words)
    return (argv[0], *(f"-std={each}" for each in newest), *rest)
