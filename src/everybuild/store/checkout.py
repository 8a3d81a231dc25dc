"""The project's directory with the repository around it, and the shape of a tree that stands in for both.

Such a tree mirrors the whole file system below some prefix. Only a few directories are real ones in it. Everything
else is a link to the original, so `../common` leads where it does for the user.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from everybuild.store.folders import entries, is_foreign

MOST_FILES_ABOVE = 5000


class Checkout:
    """The project's directory and its repository, listed once for a run."""

    def __init__(self, root: Path, cache: Path) -> None:
        self.root, self.cache = root, cache
        self.home = os.path.realpath(os.path.expanduser("~"))
        self.top = self._repository() or root
        """The root of the project's git repository, or else the project's own."""

    def _repository(self) -> Path | None:
        """Some people keep their home directory in git. That is no project's repository."""
        for directory in self.root, *self.root.parents:
            if directory == self.cache or (directory != self.root and Path(self.home).is_relative_to(directory)):
                break
            if os.path.exists(directory / ".git"):
                return directory
        return None

    @cached_property
    def listing(self) -> list[tuple[str, bool]]:
        """Each name in the project, and whether it is a directory of sources."""
        return list(entries(self.root, self.cache))

    @cached_property
    def own(self) -> list[str]:
        return [str(self.root), *(f"{self.root}/{name}" for name, entered in self.listing if entered)]

    @cached_property
    def above(self) -> dict[str, list[str]]:
        """The rest of the repository. Of a large one, only what lies nearest."""
        on_the_way = [str(directory) for directory in self.root.parents if directory.is_relative_to(self.top)]
        return self.nearest(on_the_way, MOST_FILES_ABOVE)

    @cached_property
    def submodules(self) -> tuple[str, ...]:
        """The directories that hold another repository. In an archive, only .gitmodules tells."""
        clones = [name.removesuffix(".git") for name, _ in self.listing if name.endswith("/.git")]
        file = self.top / ".gitmodules"
        paths = re.findall(r"(?m)^\s*path\s*=\s*(.*\S)", file.read_text(errors="replace")) if file.is_file() else []
        return (*clones, *(f"{self.name(str(self.top / path))}/" for path in paths))

    def is_own(self, name: str) -> bool:
        """Whether a file lies in no submodule, and in no other clone below the root."""
        return not name.startswith(self.submodules)

    @property
    def empty_submodules(self) -> list[str]:
        return [
            name.rstrip("/") for name in self.submodules if not name.startswith("../") and not listed(self.path(name))
        ]

    def nearest(self, starts: list[str], most: int) -> dict[str, list[str]]:
        """These directories, and those below them as far as `most` names allow. Each comes with the names in it."""
        found: dict[str, list[str]] = {}
        waiting, known = deque(starts), {*starts, str(self.root), str(self.cache)}
        while waiting:
            children = listed(directory := waiting.popleft())
            if len(children) <= most or directory in known:
                found[directory], most = [child.name for child in children], most - len(children)
                inner = (child.path for child in children if child.is_dir(follow_symlinks=False))
                waiting += (path for path in inner if most > 0 and path not in known and not is_foreign(path))
        return found

    def target(self, link: str, prefix: str) -> str:
        """Where a link of the user's leads in the tree below `prefix`."""
        real = os.path.realpath(link)
        return prefix + real if Path(real).is_relative_to(self.top) else real

    def name(self, path: str) -> str:
        """A path as it is reached from the project's root."""
        inside = path.removeprefix(f"{self.root}/")
        return inside if inside != path else os.path.relpath(path, self.root)

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))


def listed(directory: str) -> list[os.DirEntry[str]]:
    """Nothing, if it cannot be read."""
    try:
        return sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError:
        return []


def mirrored(directories: Iterable[str]) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """These directories and their parents, parents first, each with the entries that are none of them."""
    real = {"/"}
    for directory in directories:
        while directory not in real:
            real.add(directory)
            directory = os.path.dirname(directory)
    for directory in sorted(real):
        yield directory, [entry for entry in listed(directory) if entry.path not in real]
