"""Which of the compiles and links outside a build's default goal are to be checked."""

from collections.abc import Container, Sequence

from everybuild.buildsystems.backend import Edge
from everybuild.buildsystems.gpu import GPU_SUFFIXES, source_name


def without_spare(edges: Sequence[Edge], built_by_default: Container[str]) -> tuple[Edge, ...]:
    """Keeps such edges only for the GPU files that no configuration builds by default.

    The rule of any other file is meant for the configurations that choose it, and may rightly fail in the rest.
    """
    kept: set[str] = set()
    for edge in (edge for edge in edges if edge.on_demand):
        name = source_name(edge)
        if (name.endswith(GPU_SUFFIXES) and name not in built_by_default) or not kept.isdisjoint(edge.inputs):
            kept.add(edge.name)
    for edge in reversed(edges):
        if edge.name in kept:
            kept.update(edge.inputs)
    return tuple(edge for edge in edges if not edge.on_demand or edge.name in kept)
