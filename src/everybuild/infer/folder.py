"""With no build system: the folder's GPU sources, and the include folders that they need."""

import glob
from dataclasses import replace

from everybuild.errors import EverybuildError
from everybuild.infer.files import GPU_SUFFIXES
from everybuild.infer.tree import Tree
from everybuild.project.globs import is_ignored
from everybuild.settings import Settings


def gpu_sources(tree: Tree, settings: Settings) -> list[str]:
    return sorted(
        name for name in tree.names if name.endswith(GPU_SUFFIXES) and not is_ignored(name, settings.build.ignore)
    )


def require_gpu_sources(tree: Tree, settings: Settings) -> None:
    if not gpu_sources(tree, settings):
        raise EverybuildError(f"{tree.root} has no .cu or .hip file: name the sources under [build] in everybuild.toml")


def from_folder(tree: Tree, settings: Settings) -> tuple[Settings, list[str]]:
    """The completed settings, and a line on each thing that was worked out."""
    sources = gpu_sources(tree, settings)
    included = tree.follow(sources)
    sources = [name for name in sources if name not in included]
    build = replace(
        settings.build,
        by_suffix=any(name.endswith(".hip") for name in sources),
        sources=tuple(map(glob.escape, sources)),
        flags=(*settings.build.flags, *(f"-I{folder}" for folder in tree.folders)),
    )
    notes = [f"with no build system, {len(sources)} GPU sources are compiled, and nothing is linked"]
    notes += [f"include folders, from the #include lines: {', '.join(tree.folders)}"] * bool(tree.folders)
    return replace(settings, build=build), notes
