"""Put an architecture into the commands that the project's own variable does not reach.

Only the architecture changes. A command keeps the form of its flags, the kinds of code that they ask for, and its mode.
"""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from everybuild.buildsystems.backend import Edge
from everybuild.buildsystems.gpu import archs_in, is_separable
from everybuild.model.places import CUDA_CLANG, GPU_COMPILER
from everybuild.space.names import arch_members, arch_rank, is_specific, number
from everybuild.toolchains.arguments import ARCH_FLAGS, ONE_ARCHITECTURE, Argument, arguments
from everybuild.toolchains.cuda import clang_arch_flags
from everybuild.toolchains.records import Vendor

_CODE_KIND = re.compile(r"(sm|compute|lto)_\d")


def with_arch(edges: Sequence[Edge], arch: str, vendor: Vendor, is_reached: Callable[[Edge], bool]) -> tuple[Edge, ...]:
    """The edges, with `arch` in each GPU compile that it has not reached, and in the links of those."""
    members = arch_members(arch)
    own = {argv: archs_in(argv) for argv in {edge.argv for edge in edges}}
    lowest = {edge: min(map(arch_rank, own[edge.argv])) for edge in edges if edge.source and own[edge.argv]}
    of_project = min((rank for edge, rank in lowest.items() if not edge.is_consumer), default=("", ()))
    floor = max(min(map(arch_rank, members)), of_project)

    def keeps_its_own(edge: Edge) -> bool:
        """Its code is meant for no other architecture, or only for newer ones than the rest of the build."""
        if not (archs := own[edge.argv]):
            return edge.argv[0] != GPU_COMPILER and not (edge.argv[0] == CUDA_CLANG and _is_cuda(edge))
        if edge.argv[0] != GPU_COMPILER and lowest[edge][0] != arch_rank(members[0])[0]:
            return True  # the other vendor's flags: ours would give an error that the real build does not have
        # Objects that are device-linked together must have the same architecture.
        is_for_newer = floor < lowest[edge] and not is_separable(edge.argv) and not edge.is_consumer
        return archs == set(members) or all(map(is_specific, archs)) or is_for_newer

    had_flags: dict[str, bool] = {}
    """For each edge whose architecture was changed: whether the build had given it one."""
    fitted = []
    for edge in edges:
        if edge.source:
            is_changed = not keeps_its_own(edge) and not is_reached(edge)
            had_flags |= {edge.name: bool(own[edge.argv])} if is_changed else {}
        elif inputs := [had_flags[name] for name in edge.inputs if name in had_flags]:
            had_flags[edge.name] = any(inputs)
            is_changed = bool(own[edge.argv]) or (edge.argv[0] == GPU_COMPILER and not any(inputs))
        else:
            is_changed = False
        fitted.append(replace(edge, argv=_argv(edge.argv, members, vendor), is_rewritten=True) if is_changed else edge)
    return tuple(fitted)


def _is_cuda(edge: Edge) -> bool:
    return "cuda" in edge.argv or (edge.source or "").endswith(".cu")


def _argv(argv: Sequence[str], members: Sequence[str], vendor: Vendor) -> tuple[str, ...]:
    given = arguments(argv[1:])
    if any(argument.flag in ONE_ARCHITECTURE for argument in given):
        members = members[:1]
    first = next((at for at, argument in enumerate(given) if argument.flag in ARCH_FLAGS), 0)
    words = [list(argument.words) for argument in given if argument.flag not in ARCH_FLAGS]
    own = [argument for argument in given if argument.flag in ARCH_FLAGS]
    words.insert(first, clang_arch_flags(members) if argv[0] == CUDA_CLANG else respelled(own, members, vendor))
    return (argv[0], *(word for part in words for word in part))


def respelled(flags: Sequence[Argument], members: Sequence[str], vendor: Vendor) -> list[str]:
    """The flags for these architectures, in the form of the project's own `flags`.

    The forms differ: `-arch=sm_90a` also makes PTX for plain sm_90, and `code=compute_80` is never assembled.
    """
    pairs = [flag.value.partition("code=")[2] for flag in flags if flag.flag in ("-gencode", "--generate-code")]
    codes = [flag.value for flag in flags if flag.flag in ("-code", "--gpu-code")]
    plain = [flag.value for flag in flags if flag.flag in ("-arch", "--gpu-architecture")]
    if vendor.family == "cuda" and flags and flags[0].flag in ("--cuda-gpu-arch", "--offload-arch"):
        return clang_arch_flags(members)
    kinds = list(dict.fromkeys(_CODE_KIND.findall(" ".join([*pairs, *codes] or plain))))
    if not kinds:
        return vendor.arch_flags("+".join(members))
    if not pairs and not codes and len(members) == 1:
        return [f"-arch={kinds[-1]}_{number(members[0])}"]
    return [f"-gencode=arch=compute_{n},code={kind}_{n}" for n in map(number, members) for kind in kinds]
