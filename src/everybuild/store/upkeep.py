"""Keep the cache under its size limit, by removing what was used least recently.

An entry's modification time is its last use. Measuring the cache is slow, so each write only adds a byte for each of
its blocks to a tally, and the cache is measured when that has reached a tenth of the limit. Every run holds a shared
lock on one file, whose time says since when runs have overlapped without a break. That tells what may be in use.
"""

import fcntl
import math
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from everybuild.errors import EverybuildError
from everybuild.store.scratch import Scratch

LIMIT_VARIABLE = "EVERYBUILD_CACHE_LIMIT"
SHELVES = ("results", "facts", "blobs", "trees")

_DEFAULT_LIMIT = "10GB"
_SLACK = 0.1
_BLOCK = 4096
_USE_NOTED_EVERY = 300
_INTERMEDIATE_SIZE, _INTERMEDIATE_LIFE = 64 << 10, 3600
"""A blob of this size and age is an intermediate file of a finished compile. A run that needs it makes it again."""
_ENTRY = re.compile(r"[0-9a-f]{38,40}|\.\w{8}")
"""Nothing else is ever removed, in case the cache was put into a directory that holds other things."""


class CacheEntry(NamedTuple):
    """A file or tree in the cache, with its size and the time of its last use."""

    used: float
    size: int
    shelf: str
    path: str


def size_limit() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_LIMIT
    if text.lower() == "none":
        return math.inf
    if not (found := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt])(i?)b?\s*", text.lower())):
        raise EverybuildError(f"{LIMIT_VARIABLE} is `{text}`, which is no size: write 500MB, 20GB or none")
    unit: int = (1024 if found[3] else 1000) ** ("kmgt".index(found[2]) + 1)
    return float(found[1]) * unit


def note_use(path: Path) -> bool:
    """Mark an entry as used now. False if it does not exist."""
    try:
        age = time.time() - os.stat(path).st_mtime
    except OSError:
        return False
    if age > _USE_NOTED_EVERY:
        with suppress(OSError):
            os.utime(path)
    return True


def entries(home: Path) -> Iterator[CacheEntry]:
    for shelf in SHELVES:
        folders = [home / shelf] if shelf == "trees" else (home / shelf).glob("[0-9a-f][0-9a-f]")
        for item in (item for folder in folders for item in _listed(str(folder)) if _ENTRY.fullmatch(item.name)):
            with suppress(OSError):
                yield CacheEntry(item.stat(follow_symlinks=False).st_mtime, _size(item), shelf, item.path)


def _listed(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _size(item: os.DirEntry[str]) -> int:
    own = _blocks(item.stat(follow_symlinks=False).st_size) * _BLOCK
    return own + sum(map(_size, _listed(item.path))) if item.is_dir(follow_symlinks=False) else own


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


class Upkeep:
    """One run's lock on the cache. It also removes old entries when the cache is too large."""

    def __init__(self, home: Path) -> None:
        self.home, self.limit = home, size_limit()
        self._overfull = False
        lock = home / "in-use"  # a directory in its place can be locked just as well
        self._lock = os.open(lock, os.O_RDONLY if lock.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
        if alone := self._take_alone():
            os.utime(self._lock)
        Scratch(home).sweep(alone)
        with suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_SH)

    def _take_alone(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # another run has it, or the file system has no locks
            return False
        return True

    def wrote(self, size: int) -> None:
        if self.limit == math.inf:
            return
        with suppress(OSError), open(self.home / "tally", "ab", buffering=0) as tally:
            tally.write(b"." * _blocks(size))
            if tally.tell() * _BLOCK > self.limit * _SLACK:
                tally.truncate(0)
                self._overfull = not self._trim(self.limit * (1 - _SLACK), alone=False)

    def close(self, *, clearing: bool = False) -> None:
        """Release the lock, and remove the old entries that this run was using, unless another run is active."""
        try:
            if clearing or self._overfull:
                self._trim(0 if clearing else self.limit * (1 - _SLACK), self._take_alone())
        finally:
            os.close(self._lock)

    def _trim(self, size: float, alone: bool) -> bool:
        """Remove the oldest entries until the cache has this size. False if that was not possible."""
        oldest_first = sorted(entries(self.home))
        total = sum(entry.size for entry in oldest_first)
        busy_since = os.fstat(self._lock).st_mtime - _USE_NOTED_EVERY
        put_off = False
        for entry in oldest_first:
            if total <= size:
                break
            with suppress(OSError):
                if entry.shelf == "trees" and not alone:  # a compiler that missed one would blame the project
                    put_off = True
                elif alone or not _may_be_in_use(entry, busy_since):
                    (shutil.rmtree if entry.shelf == "trees" else os.unlink)(entry.path)
                else:
                    continue
                total -= entry.size
        return total <= size and not put_off


def _may_be_in_use(entry: CacheEntry, busy_since: float) -> bool:
    used = os.stat(entry.path).st_mtime
    is_spent = entry.shelf == "blobs" and entry.size > _INTERMEDIATE_SIZE and time.time() - used > _INTERMEDIATE_LIFE
    return used >= busy_since and not is_spent
