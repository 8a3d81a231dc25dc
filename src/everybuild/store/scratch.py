"""Directories that last for one piece of work, and the removal of those that a killed run left."""

import os
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from everybuild.errors import DiskFull, Stopped

_HOUR, _WEEK = 3600, 7 * 24 * 3600
_ROOM_TO_START, _ROOM_LEFT = 16 << 20, 64 << 10


def is_plain(path: str | Path) -> bool:
    """Whether a path survives nvcc and hipcc, which pass it through a shell and split it at commas."""
    return re.fullmatch(r"[\w./+@-]+", str(path), re.ASCII) is not None


def plain_links(paths: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Links in a scratch directory, to stand for those of the paths that are not plain."""
    links = {name: folder / f"link{number}" for number, name in enumerate(paths) if not is_plain(paths[name])}
    for name, link in links.items():
        link.symlink_to(paths[name])
    return {name: str(link) for name, link in links.items()}


def remove_tree(folder: Path) -> None:
    """Remove a tree, also if it is read-only. `TemporaryDirectory` would change the mode of a link's target."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in () if folder.is_symlink() else os.walk(folder):
        for path in parent, *(f"{parent}/{name}" for name in names):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


class Scratch:
    """Makes temporary directories: in the cache if its path is plain, else among the machine's temporary files."""

    def __init__(self, home: Path) -> None:
        self.parent, self.prefix = home / "scratch", "everybuild-"
        if not is_plain(home):
            usual = Path(tempfile.gettempdir()).resolve()
            self.parent = usual if is_plain(usual) else Path("/tmp")
            self.prefix += f"{zlib.crc32(os.fsencode(home)):08x}-"

    def sweep(self, alone: bool) -> None:
        """Remove what killed runs left. `alone`: no other run has locked the cache, at least on this machine."""
        for path in self.parent.glob(f"{self.prefix}*"):
            with suppress(OSError):
                # Not the modification time: a copy of the project and `tar` both set that back.
                if time.time() - path.stat().st_ctime > (_HOUR if alone else _WEEK):
                    remove_tree(path)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A temporary directory. If the disk fills up, tools fail for misleading reasons, so that raises an error."""
        self.parent.mkdir(exist_ok=True)
        self._require_room(_ROOM_TO_START)
        folder = Path(tempfile.mkdtemp(prefix=self.prefix, dir=self.parent)).resolve()
        try:
            yield folder
        except Stopped:
            raise
        except Exception:
            self._require_room(_ROOM_LEFT)
            raise
        else:
            self._require_room(_ROOM_LEFT)
        finally:
            remove_tree(folder)

    def _require_room(self, size: int) -> None:
        disk = os.statvfs(self.parent)
        free = disk.f_bavail if os.geteuid() else disk.f_bfree
        if disk.f_blocks and free * disk.f_frsize < size:  # some file systems tell no size
            raise DiskFull
