"""Put files, directories and links into the cache, in place of whatever damage has left there.

Each step is tried before anything is removed, so runs that lay out the same thing never take it from each other.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from everybuild.errors import DiskFull
from everybuild.store.upkeep import Upkeep

_IN_THE_WAY = (FileExistsError, IsADirectoryError, NotADirectoryError)


def why_unwritable(error: OSError) -> str:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return str(DiskFull()) if full else f"{error}: check the cache directory, and run again"


class Layout:
    """Writes files, directories and links into the cache, replacing anything damaged."""

    def __init__(self, upkeep: Upkeep) -> None:
        self._upkeep = upkeep

    def write(self, path: Path, data: bytes, mode: int = 0o600) -> None:
        """Write a file atomically."""
        self.folder(path.parent)
        handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".")
        try:
            with open(handle, "wb") as file:
                os.fchmod(handle, mode)
                file.write(data)
            self._make(path, lambda: os.replace(temporary, path))
        finally:
            Path(temporary).unlink(missing_ok=True)
        self._upkeep.wrote(len(data))

    def file(self, path: Path, data: bytes, *, executable: bool = False) -> None:
        """Write a file unless it is already right, since others may be watching its times."""
        with suppress(OSError):
            if path.read_bytes() == data and (not executable or os.access(path, os.X_OK)):
                return
        self.write(path, data, 0o755 if executable else 0o600)

    def folder(self, path: Path) -> None:
        if not path.is_dir():
            self.folder(path.parent)
            self._make(path, lambda: path.mkdir(exist_ok=True))

    def link(self, path: Path, target: str) -> None:
        def make() -> None:
            try:
                path.symlink_to(target)
            except FileExistsError:
                if not path.is_symlink() or os.readlink(path) != target:
                    raise

        self.folder(path.parent)
        self._make(path, make)

    def remove(self, path: Path) -> None:
        """Remove a path, but only inside the cache's own subdirectories: a link may lead out of them."""
        if self._upkeep.home.resolve() in path.parent.resolve().parents:
            with suppress(FileNotFoundError, NotADirectoryError):
                (shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink)(path)

    def _make(self, path: Path, make: Callable[[], None]) -> None:
        try:
            make()
        except _IN_THE_WAY:
            self.remove(path)
            make()
