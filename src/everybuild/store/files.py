"""Hashes of files, and facts that hold for as long as some files stay the same."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import msgspec

from everybuild.store.cache import Store, key_of

T = TypeVar("T")
Signature = tuple[int, int, int, int]

_LARGE = 1 << 20


def signature(path: str) -> Signature | None:
    """What changes when a file or directory does. The change time cannot be set back, as the modification time can."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, -1 if stat.S_ISDIR(status.st_mode) else status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _StoredFact(msgspec.Struct):
    value: msgspec.Raw
    rests_on: dict[str, Signature | None]


class Files:
    """Hashes files, and caches facts that hold while some files stay the same."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._digests: dict[tuple[str, Signature], str] = {}
        self._facts: dict[str, Any] = {}

    def digest(self, path: str) -> str | None:
        """The hash of a file's contents, or None if there is no such file."""
        now = signature(path)
        if now is None or now[1] < 0:
            return None
        if (path, now) not in self._digests:
            key = key_of(file=path, signature=now) if now[1] > _LARGE else None
            digest = self.store.get("facts", key, str) if key else None
            if digest is None:
                try:
                    with open(path, "rb") as file:
                        digest = hashlib.file_digest(file, "sha256").hexdigest()
                except OSError:
                    return None
                if key:
                    self.store.put("facts", key, digest)
            self._digests[path, now] = digest
        return self._digests[path, now]

    def identity(self, paths: Iterable[str]) -> str:
        return key_of(files=[self.digest(path) for path in paths])

    def fact(self, key: str, shape: type[T], learn: Callable[[], tuple[T, Iterable[str]]]) -> T:
        """Ask a tool once. `learn` gives the answer and the files whose change would outdate it."""
        if key not in self._facts:
            with self.store.exclusive(key):
                if key not in self._facts:
                    self._facts[key] = self._stored_fact(key, shape, learn)
        return cast("T", self._facts[key])

    def _stored_fact(self, key: str, shape: type[T], learn: Callable[[], tuple[T, Iterable[str]]]) -> T:
        known = self.store.get("facts", key, _StoredFact)
        if known and all(signature(path) == then for path, then in known.rests_on.items()):
            try:
                return msgspec.msgpack.decode(known.value, type=shape)
            except msgspec.DecodeError:
                pass
        value, paths = learn()
        encoded = msgspec.Raw(msgspec.msgpack.encode(value))
        self.store.put("facts", key, _StoredFact(encoded, {path: signature(path) for path in paths}))
        return value
