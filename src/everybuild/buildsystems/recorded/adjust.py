"""Give recorded edges the architecture, standard, flags and linker of one request, and spell out how to build them."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace as with_fields

from msgspec.structs import replace

from everybuild.buildsystems.backend import Edge, Request
from everybuild.buildsystems.gpu import archs_in
from everybuild.buildsystems.recorded.calls import DEVICE_ONLY, Argument, arguments
from everybuild.model.places import CC, GPU_COMPILER, OUTPUT, PROJECT, SOURCE, WORK
from everybuild.space.names import DEFAULT_ARCH, arch_members, arch_rank
from everybuild.toolchains import Toolchain
from everybuild.toolchains.flags import anchored, is_archiver, preprocessor_words

_ARCH_FLAGS = frozenset({
    "-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code", "--offload-arch",
    "--amdgpu-target", "--cuda-gpu-arch",
})  # fmt: skip
_FROM_A_GPU = re.compile(r"native|(?:sm|compute)_(?!\d)|^$")
"""It asks for this machine's GPU, or a probe for one has left the number out."""
_SEPARABLE = re.compile(r"(?:^| )(?:-dc|--device-c|-fgpu-rdc|(?:-rdc|--relocatable-device-code)[= ]true)(?: |$)")
"""Objects that are linked on the device must have one architecture."""
_NOT_CXX = (".c", ".s", ".S")


def adjusted(
    edges: Sequence[Edge], request: Request, toolchain: Toolchain, link_flags: Sequence[str] = ()
) -> tuple[Edge, ...]:
    """`link_flags` are those of the settings."""
    lowest = {edge: min(map(arch_rank, own)) for edge in edges if edge.source and (own := archs_in(edge.argv))}
    asked, usual = min(map(arch_rank, arch_members(request.arch)), default=None), min(lowest.values(), default=None)

    def request_for(edge: Edge) -> Request:
        """A file that the build keeps from the old architectures which it gives to others is kept from them here."""
        is_spared = asked and usual and edge in lowest and max(asked, usual) < lowest[edge]
        return (
            with_fields(request, arch=DEFAULT_ARCH)
            if is_spared and not _SEPARABLE.search(" ".join(edge.argv))
            else request
        )

    return tuple(
        edge if is_archiver(edge.argv[0]) else replace(edge, argv=_argv(edge, request_for(edge), toolchain, link_flags))
        for edge in edges
    )


def _argv(edge: Edge, request: Request, toolchain: Toolchain, link_flags: Sequence[str]) -> tuple[str, ...]:
    vendor, on_gpu = toolchain.vendor, edge.argv[0] == GPU_COMPILER
    end = edge.argv.index(SOURCE) if edge.source else len(edge.argv) - 2
    given, added = arguments(edge.argv[1:end]), []
    if on_gpu:
        given = _with_arch(given, request.arch, toolchain)
        added += [] if any(argument.flag == "-ccbin" for argument in given) else vendor.host_flags(toolchain)
    if edge.source:
        is_cxx = not edge.source.endswith(_NOT_CXX) or {argument.value for argument in given} & {"cu", "hip", "c++"}
        if request.std and is_cxx and not (edge.argv[0] == CC and edge.source.endswith(_NOT_CXX)):
            given = [argument for argument in given if "-std" not in (argument.flag, argument.value.partition("=")[0])]
            added.append(f"-std={request.std}")
        added += [*(request.flags if on_gpu else preprocessor_words(request.flags)), *request.switches]
    else:
        added += anchored(link_flags, PROJECT)
        if request.linker:
            given = [argument for argument in given if not argument.words[-1].count("-fuse-ld=")]
            added.append(vendor.for_host(f"-fuse-ld={request.linker}") if on_gpu else f"-fuse-ld={request.linker}")
    return (edge.argv[0], *(word for argument in given for word in argument.words), *added, *edge.argv[end:])


def _with_arch(given: Sequence[Argument], arch: str, toolchain: Toolchain) -> list[Argument]:
    if not (members := arch_members(arch)):
        return [each for each in given if each.flag not in _ARCH_FLAGS or not _FROM_A_GPU.search(each.value)]
    kept = [argument for argument in given if argument.flag not in _ARCH_FLAGS]
    if len(members) > 1:  # only a fat binary holds several
        kept = [Argument("-fatbin", "", ("-fatbin",)) if each.flag in DEVICE_ONLY else each for each in kept]
    return [*arguments(toolchain.vendor.arch_flags(arch)), *kept]


def commands(edges: Sequence[Edge], target: str | None, copy: str = "") -> list[list[str]]:
    """What builds one of the adjusted edges, after all that it takes, below `WORK`.

    `copy` is the project's root, if the lines before these have made a copy.
    """
    by_name = {edge.name: edge for edge in edges}
    wanted = {target}
    for edge in reversed(edges):
        if edge.name in wanted:
            wanted.update(edge.inputs)
    needed = [edge for name, edge in by_name.items() if name in wanted]
    alone = len(needed) == 1 and needed[0].source
    folders = [] if alone else sorted({os.path.dirname(f"{WORK}/{edge.name}") for edge in needed} - {WORK})
    lines = [["mkdir", "-p", *folders]] if folders else []
    for edge in needed:
        names = {SOURCE: edge.source or "", OUTPUT: f"{WORK}/{os.path.basename(edge.name) if alone else edge.name}"}
        words = [names.get(word, word) for word in edge.argv]
        words = [word.replace(PROJECT, copy or PROJECT) for word in words]
        lines.append([word.removeprefix(f"{PROJECT}/") for word in words])
    return lines
