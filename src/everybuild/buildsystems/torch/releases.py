"""Turn the commands that one release of torch gave into those of another."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from everybuild.buildsystems.backend import Edge
from everybuild.model.places import GPU_COMPILER
from everybuild.toolchains.torch_flags import flags_of

OWN_STD = "-DEVERYBUILD_OWN_STD"
"""The recorder adds it where setup.py has chosen the standard, and so torch has not."""
NO_CONFIGURE_FILE = "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"


def for_release(edges: Sequence[Edge], recorded: Path, wanted: Path) -> list[Edge]:
    """The arguments are torch's directories. Links keep the libraries of the recorded release."""
    return [replace(edge, argv=tuple(_words(edge, recorded, wanted))) for edge in edges]


def _words(edge: Edge, recorded: Path, wanted: Path) -> Iterator[str]:
    words = [word for word in edge.argv if word != OWN_STD]
    if recorded == wanted:
        yield from words
    elif not edge.source:
        yield from (*words[:-2], "-Xlinker", "--unresolved-symbols=ignore-all", *words[-2:])
    else:
        old, new = flags_of(recorded), flags_of(wanted)
        changed: dict[str, list[str]] = {f: [] for f in (NO_CONFIGURE_FILE, *old.for_nvcc) if f not in new.for_nvcc}
        if OWN_STD not in edge.argv:
            changed[f"-std={old.std}"] = [f"-std={new.std}"]
        changed[GPU_COMPILER] = [GPU_COMPILER, *(flag for flag in new.for_nvcc if flag not in old.for_nvcc)]
        for word in words:
            yield from changed.get(word, [word.replace(f"{recorded}/include", f"{wanted}/include")])
