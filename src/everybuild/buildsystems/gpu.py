"""Tell GPU code from the rest, by a build's commands."""

import re
from collections.abc import Iterable

from everybuild.buildsystems.backend import Configured, Edge
from everybuild.model.places import GPU_COMPILER, TOOLKIT
from everybuild.space import names

_ARCH_FLAG = re.compile(r"-{1,2}(?:gencode|generate-code|arch|gpu-arch|code|offload-arch|amdgpu-target|cuda-gpu-arch)")
_ARCH = re.compile(r"(?<![a-z\d_])(?:(?:sm|compute)_\d+[af]?|gfx\d[\da-f]+)")
_FOR_A_GPU = re.compile(rf"{re.escape(TOOLKIT)}|__HIP_PLATFORM|--offload-arch|--cuda-gpu-arch")


def is_gpu(edge: Edge) -> bool:
    """A compile by the GPU compiler, or one that is given the toolkit's headers."""
    return bool(edge.source) and (edge.argv[0] == GPU_COMPILER or _FOR_A_GPU.search(" ".join(edge.argv)) is not None)


def gpu_edges(configured: Configured, family: str) -> list[Edge]:
    """Nothing, if the project took the other vendor's compiler instead."""
    other = "nvcc" if family == "rocm" else "hipcc"
    return (
        [] if any(edge.argv[0].endswith(other) for edge in configured.edges) else list(filter(is_gpu, configured.edges))
    )


def archs_in(argv: Iterable[str]) -> frozenset[str]:
    words = list(argv)
    flags = (
        word
        for word, before in zip(words, ["", *words], strict=False)
        if _ARCH_FLAG.match(word) or _ARCH_FLAG.fullmatch(before)
    )
    return frozenset(filter(None, map(names.arch_key, _ARCH.findall(" ".join(flags)))))


def arch_lists(configured: Configured) -> set[frozenset[str]]:
    """The architectures that each GPU compile builds together."""
    return set(filter(None, map(archs_in, {edge.argv for edge in configured.edges if edge.source})))
