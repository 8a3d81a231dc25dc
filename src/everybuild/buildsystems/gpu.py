"""Find the GPU compiles of a build, and their architectures, from its commands."""

import re
from collections.abc import Iterable
from itertools import pairwise

from everybuild.buildsystems.backend import Configured, Edge
from everybuild.model.places import GPU_COMPILERS, TOOLKIT, in_project, resolved
from everybuild.space import names
from everybuild.toolchains.arguments import ARCH_FLAGS
from everybuild.toolchains.toolbox import VENDORS

GPU_SUFFIXES = (".cu", ".hip")
_ARCH_FLAG = re.compile("|".join(f"--?{flag.lstrip('-')}" for flag in ARCH_FLAGS))
_ARCH = re.compile(rf"(?<![a-z\d_])(?:(?:sm|compute)_\d+[af]?|{names.AMD_ARCH})")
_SEPARABLE = re.compile(r"(?:^| )(?:-dc|--device-c|-fgpu-rdc|(?:-rdc|--relocatable-device-code)[= ]true)(?: |$)")
_FOR_A_GPU = re.compile(rf"{re.escape(TOOLKIT)}|__HIP_PLATFORM|--offload-arch|--cuda-gpu-arch")
_USES = {
    "cuda": re.compile(
        rb'include\s*[<"](?:cuda\w*\.h|cu[a-z]+(?:_v2)?\.h|cub/)|\bnvcc\b(?!-[a-z])|CUDAToolkit'
        rb"|(?im:^\s*(?:project|enable_language)\s*\([^)]*\bCUDA\s*[\s)])"
    ),
    "rocm": re.compile(rb'include\s*[<"]hip/|\bhipcc\b'),
}


def vendors_in(name: str, text: bytes, among: Iterable[str] = _USES) -> set[str]:
    """The vendors for which a source or build file has code, by a quick look."""
    by_suffix = {"cu": "cuda", "hip": "rocm"}.get(name.rpartition(".")[2])
    return {vendor for vendor in among if vendor == by_suffix or _USES[vendor].search(text)}


def source_name(edge: Edge) -> str:
    """The path of a compile's source, from the project's root if it lies in the project. Empty for a link."""
    path = resolved(edge.source, edge.cwd) if edge.source else ""
    return in_project(path) or path


def is_gpu(edge: Edge) -> bool:
    """Whether the edge is a compile by the GPU compiler, or one that is given the toolkit's headers."""
    return bool(edge.source) and (edge.argv[0] in GPU_COMPILERS or _FOR_A_GPU.search(" ".join(edge.argv)) is not None)


def gpu_edges(configured: Configured, family: str) -> list[Edge]:
    """The GPU compiles of a build. Empty if the project chose another vendor's compiler."""
    others = tuple(vendor.compiler_name for vendor in VENDORS.values() if vendor.family != family)
    if any(edge.argv[0].endswith(others) for edge in configured.edges):
        return []
    return [edge for edge in configured.edges if is_gpu(edge) and not edge.is_consumer]


def archs_in(argv: Iterable[str]) -> frozenset[str]:
    """The architectures that a command builds for."""
    return frozenset(filter(None, map(names.arch_key, _ARCH.findall(_arch_flags(argv)))))


def is_native(argv: Iterable[str]) -> bool:
    """Whether a command builds for the machine's own GPU."""
    return re.search(r"[= ]native\b", _arch_flags(argv)) is not None


def _arch_flags(argv: Iterable[str]) -> str:
    pairs = pairwise(["", *argv])
    return " ".join(word for before, word in pairs if _ARCH_FLAG.match(word) or _ARCH_FLAG.fullmatch(before))


def arch_lists(configured: Configured) -> set[frozenset[str]]:
    """The architectures that each GPU compile builds together."""
    compiles = [edge for edge in configured.edges if edge.source]
    own = set(filter(None, map(archs_in, {edge.argv for edge in compiles if not edge.is_consumer})))
    return own or {archs for edge in compiles if edge.is_consumer and (archs := archs_in(edge.argv))}


def is_separable(argv: Iterable[str]) -> bool:
    """Whether a compile leaves its device code to a device link."""
    return _SEPARABLE.search(" ".join(argv)) is not None
