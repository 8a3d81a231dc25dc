"""Give recorded edges the standard, flags and linker of a request, and list their commands."""

import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from everybuild.buildsystems.backend import Edge, Request
from everybuild.model.places import CC, GPU_COMPILER, OUTPUT, PROJECT, SOURCE, WORK
from everybuild.toolchains import Toolchain
from everybuild.toolchains.arguments import ARCH_FLAGS, arguments, is_archiver
from everybuild.toolchains.flags import anchored, preprocessor_words

_FROM_A_GPU = re.compile(r"native|(?:sm|compute)_(?!\d)|^$")
"""An architecture that asks for this machine's GPU, or whose number is missing because no GPU was detected."""
_NOT_CXX = (".c", ".s", ".S")


def adjusted(
    edges: Sequence[Edge], request: Request, toolchain: Toolchain, link_flags: Sequence[str] = ()
) -> tuple[Edge, ...]:
    """The edges, changed to fit the request. `link_flags` come from the settings."""
    return tuple(
        edge if is_archiver(edge.argv[0]) else replace(edge, argv=_argv(edge, request, toolchain, link_flags))
        for edge in edges
    )


def _argv(edge: Edge, request: Request, toolchain: Toolchain, link_flags: Sequence[str]) -> tuple[str, ...]:
    vendor, on_gpu = toolchain.vendor, edge.argv[0] == GPU_COMPILER
    end = edge.argv.index(SOURCE) if edge.source else len(edge.argv) - 2
    given, added = arguments(edge.argv[1:end]), []
    if on_gpu:
        given = [each for each in given if each.flag not in ARCH_FLAGS or not _FROM_A_GPU.search(each.value)]
        if not any(argument.flag == "-ccbin" for argument in given):
            added += vendor.host_flags(toolchain)
    if edge.source:
        is_cxx = not edge.source.endswith(_NOT_CXX) or {argument.value for argument in given} & {"cu", "hip", "c++"}
        if request.std and is_cxx and not (edge.argv[0] == CC and edge.source.endswith(_NOT_CXX)):
            given = [argument for argument in given if "-std" not in (argument.flag, argument.value.partition("=")[0])]
            added.append(f"-std={request.std}")
        added += [*(request.flags if on_gpu else preprocessor_words(request.flags)), *request.switches]
    else:
        added += anchored(link_flags, PROJECT)
        if request.linker:
            given = [argument for argument in given if "-fuse-ld=" not in argument.words[-1]]
            added.append(vendor.for_host(f"-fuse-ld={request.linker}") if on_gpu else f"-fuse-ld={request.linker}")
    return (edge.argv[0], *(word for argument in given for word in argument.words), *added, *edge.argv[end:])


def commands(edges: Sequence[Edge], copy: str = "") -> list[list[str]]:
    """The commands that build the adjusted edges in `WORK`.

    `copy` is the root of a copy of the project, if earlier commands have made one.
    """
    alone = len(edges) == 1 and edges[0].source
    directories = [] if alone else sorted({os.path.dirname(f"{WORK}/{edge.name}") for edge in edges} - {WORK})
    lines = [["mkdir", "-p", *directories]] if directories else []
    for edge in edges:
        names = {SOURCE: edge.source or "", OUTPUT: f"{WORK}/{os.path.basename(edge.name) if alone else edge.name}"}
        words = [names.get(word, word) for word in edge.argv]
        words = [word.replace(PROJECT, copy or PROJECT) for word in words]
        lines.append([word.removeprefix(f"{PROJECT}/") for word in words])
    return lines
