"""The cache: blobs by the hash of their contents, and records by key.

Everything is one file, written under another name and renamed, and checked when it is read. So runs never wait, a
killed run leaves nothing half-written, and an old or damaged entry is a miss.
"""

import hashlib
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
import zstandard
from platformdirs import user_cache_path

from everybuild.errors import EverybuildError
from everybuild.store.layout import Layout
from everybuild.store.scratch import Scratch
from everybuild.store.upkeep import Upkeep, note_use
from everybuild.version import __version__

T = TypeVar("T")
Shelf = Literal["results", "facts"]
"""Results are about a project, and `--no-cache` forgets them. Facts are about the tools."""

CACHE_VARIABLE = "EVERYBUILD_CACHE"
_ENTRY_MAKERS = (
    "model",
    "sandbox",
    "store",
    "toolchains",
    "buildsystems",
    "project",
    "preprocessor",
    "outline",
    "space",
    "run",
)
_DIGEST_LENGTH = 40


class Damaged(Exception):
    """A blob that a record names is gone or altered. It has been removed, so trying again makes it anew."""


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGEST_LENGTH]


def _packed(data: bytes) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)


def unpacked(entry: bytes) -> bytes:
    """As a stream, since a damaged entry may state any size."""
    return zstandard.ZstdDecompressor().decompressobj().decompress(entry)


@cache
def _own_code() -> str:
    """A hash of the code that makes entries. It is part of every key, so another version's entry is never a hit."""
    package = Path(__file__).parents[1]
    if missing := [name for name in _ENTRY_MAKERS if not (package / name / "__init__.py").is_file()]:
        raise RuntimeError(f"_ENTRY_MAKERS names {missing[0]}, which is no package: stale entries would become hits")
    files = sorted(path for name in _ENTRY_MAKERS for path in (package / name).rglob("*.py"))
    return digest_of(b"".join([__version__.encode(), *(path.read_bytes() for path in files)]))


def key_of(**ingredients: object) -> str:
    """A cache key. Each ingredient is named and delimited, so that different ones never give the same key."""
    return digest_of(ascii((_own_code(), sorted(ingredients.items()))).encode())


def cache_home() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("everybuild")).expanduser().resolve()


class Store:
    """The cache directory, with its blobs, records and scratch directories."""

    def __init__(self, home: Path | None = None, *, forget: bool = False) -> None:
        self.home = home or cache_home()
        self.forgets = forget
        self._fresh: set[str] | None = set() if forget else None
        self._locks: dict[str, tuple[threading.Lock, int]] = {}
        self._guard = threading.Lock()
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            upkeep = Upkeep(self.home)
        except OSError as error:
            raise EverybuildError(
                f"cannot use {self.home} as the cache ({error.filename}: {error.strerror}): "
                f"set {CACHE_VARIABLE} to a writable directory"
            ) from error
        self.layout, self._scratch = Layout(upkeep), Scratch(self.home)
        weakref.finalize(self, upkeep.close)

    def _path(self, shelf: str, key: str) -> Path:
        return self.home / shelf / key[:2] / key[2:]

    def get(self, shelf: Shelf, key: str, shape: type[T]) -> T | None:
        if shelf == "results" and self._fresh is not None and key not in self._fresh:
            return None
        note_use(path := self._path(shelf, key))
        try:
            return msgspec.msgpack.decode(unpacked(path.read_bytes()), type=shape)
        except (OSError, zstandard.ZstdError, msgspec.DecodeError):
            return None

    def put(self, shelf: Shelf, key: str, record: object) -> None:
        """Store a record. If it cannot be written, the next run only has a miss."""
        with suppress(OSError, UnicodeEncodeError):
            self.layout.write(self._path(shelf, key), _packed(msgspec.msgpack.encode(record)))
            if self._fresh is not None:
                self._fresh.add(key)

    def add_blob(self, data: bytes) -> str:
        digest = digest_of(data)
        self.layout.write(self._path("blobs", digest), _packed(data))
        return digest

    def has_blob(self, digest: str) -> bool:
        return note_use(self._path("blobs", digest))

    def blob(self, digest: str) -> bytes:
        note_use(path := self._path("blobs", digest))
        with suppress(OSError, zstandard.ZstdError):
            if digest_of(data := unpacked(path.read_bytes())) == digest:
                return data
        self.layout.remove(path)
        raise Damaged(digest)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A directory with a plain path, which is removed afterwards."""
        with self._scratch.folder() as folder:  # and until then this store lives, with its hold on the cache
            yield folder

    @contextmanager
    def exclusive(self, key: str) -> Iterator[None]:
        """Make threads that want one entry take turns, so that only the first computes it."""
        with self._guard:
            lock, waiting = self._locks.get(key) or (threading.Lock(), 0)
            self._locks[key] = (lock, waiting + 1)
        try:
            with lock:
                yield
        finally:
            with self._guard:
                _, waiting = self._locks.pop(key)
                if waiting > 1:
                    self._locks[key] = (lock, waiting - 1)
