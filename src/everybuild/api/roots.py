"""Which directory is the project, for the paths that were named."""

import os
import re
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from everybuild.buildsystems.make.autotools import makefile_in
from everybuild.buildsystems.texts import BUILD_FILE
from everybuild.errors import EverybuildError
from everybuild.report.output import StrPath
from everybuild.settings import FILE_NAME, load

_COMPILES_GPU_CODE = re.compile(r"(?i)nvcc|hipcc")


def project_root(paths: Sequence[StrPath], config: StrPath | None = None) -> tuple[Path, list[Path]]:
    """The project, and the parts of it that were named (none, if all of it is meant)."""
    given = [real_place(path) for path in paths] or [Path.cwd()]
    for path, word in zip(given, paths, strict=False):
        if not path.exists():
            raise EverybuildError(
                f"{word} does not exist: give the project's directory, or files and directories in it"
            )
    common = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in given]))
    above, here = [common, *common.parents], Path.cwd()
    top = next((at for at, folder in enumerate(above) if (folder / ".git").exists()), len(above))
    marked = [folder for folder in above[: top + 1] if (folder / FILE_NAME).is_file()]
    if config is not None:  # settings from elsewhere say nothing of where the root is, unless by their globs
        globs = load(here, Path(config)).build.sources or ()
        from_here = _declares_project(here) or (here / ".git").exists() or any(glob(g, recursive=True) for g in globs)
        is_part = here in above and not (common / ".git").exists() and (from_here or given != [common])
        marked = [here if is_part and not _declares_project(common) else common]
    inside = above[: top + 1]
    marked = marked or [
        folder
        for at, folder in enumerate(inside)
        if _declares_project(folder) or _builds_alone(folder, inside[at + 1 :], given)
    ]
    root = marked[0] if marked else here if here in above and given != [common] else common
    return root, [] if root in given else given


def real_place(path: StrPath) -> Path:
    """The resolved path. A file that is a link still belongs to the project in which the link lies."""
    return Path(path).parent.resolve() / Path(path).name if os.path.isfile(path) else Path(os.path.realpath(path))


def _declares_project(folder: Path) -> bool:
    lists = folder / "CMakeLists.txt"
    nested = (folder.parent / "CMakeLists.txt").is_file() and folder != Path.cwd()
    return lists.is_file() and not nested and "project" in lists.read_text(errors="replace").lower()


def _builds_alone(folder: Path, above: Sequence[Path], given: Sequence[Path]) -> bool:
    """Whether the named files lie under a makefile for GPU code, to which no build file further up leads."""
    name = makefile_in(folder)
    if not name or not all(path.is_file() for path in given):
        return False
    if any((folder / other).exists() for other in ("CMakeLists.txt", f"{name}.in", f"{name}.am")):
        return False
    outer = [up for up in above if up.is_relative_to(Path.cwd())]
    for up in outer:
        leads_there = re.compile(rf"(?<![\w-]){re.escape(str(folder.relative_to(up)))}(?![\w-])|\*/\S*akefile")
        if any(leads_there.search(_text(path)) for path in up.iterdir() if BUILD_FILE.search(path.name)):
            return False
    return bool(outer) and _COMPILES_GPU_CODE.search(_text(folder / name)) is not None


def _text(path: Path) -> str:
    """The text of a build file, without its comments."""
    return re.sub(r"#.*", "", path.read_text(errors="replace")) if path.is_file() and os.access(path, os.R_OK) else ""
