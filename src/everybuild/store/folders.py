"""List a project's directory, without its builds and environments."""

import os
from collections.abc import Iterator
from pathlib import Path


def is_foreign(folder: str) -> bool:
    """Whether a directory in a project holds a build, a virtual environment or version control, and not source."""
    if os.path.basename(folder) in (".git", ".hg", "node_modules", "__pycache__"):
        return True
    return any(os.path.exists(f"{folder}/{mark}") for mark in ("CMakeCache.txt", "pyvenv.cfg", "conda-meta"))


def entries(root: Path, skip: Path, folder: str = "") -> Iterator[tuple[str, bool]]:
    """Each name below `root`, parents first, and whether it is a directory that was entered. `skip` is left out."""
    try:
        listed = sorted(os.scandir(root / folder), key=lambda entry: entry.name)
    except OSError:
        return
    for entry in listed:
        if entry.path != str(skip):
            entered = entry.is_dir(follow_symlinks=False) and not is_foreign(entry.path)
            yield f"{folder}{entry.name}", entered
            if entered:
                yield from entries(root, skip, f"{folder}{entry.name}/")
