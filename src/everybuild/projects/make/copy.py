"""A copy of the project that has never been built in, and that tells which of its files were read and written."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from everybuild.model.places import C_LIKE
from everybuild.projects.mirror import Mirror
from everybuild.store.files import signature
from everybuild.store.folders import entries

CODE = re.compile(rf".*(?:{C_LIKE.pattern}|\.S)")
MAKEFILE = re.compile(r"(?i)(?:.*/)?(?:(?:GNU)?makefile[^/]*|make\.[^/]+|[^/]*\.(?:mk|mak|make))")
OBJECT = re.compile(r".*\.(?:o|lo|obj)")
_PRODUCT = re.compile(r".*\.(?:o|lo|obj|a|la|so[.\d]*|ptx|cubin|fatbin|hsaco)")
_SCRIPT = re.compile(r"(?:.*/)?(?:configure|[^/]*\.(?:sh|bash|ac|am|m4|inc|config|conf))")
_LONG_AGO = 10**9


class Copy:
    def __init__(self, root: Path, prefix: Path, cache: Path) -> None:
        self.original, self.cache, self.root = root, cache, Mirror(root, prefix, cache).root
        self._own = self._files()
        self._set_aside: list[str] = []
        self._known: dict[str, object] = {}
        self._unread = prefix / "unread"

    def _files(self) -> list[str]:
        paths = {name: self.root / name for name, entered in entries(self.root, self.cache) if not entered}
        return [name for name, path in paths.items() if path.is_symlink() or not path.is_dir()]

    def _state(self, name: str) -> object:
        path = self.root / name
        return os.readlink(path) if path.is_symlink() else signature(str(path))

    def add(self, files: Mapping[str, Path]) -> None:
        for name, path in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).unlink(missing_ok=True)
            shutil.copy2(path, self.root / name, follow_symlinks=False)

    def prepare(self, redirected: Callable[[str], str]) -> None:
        """Outdate what an earlier build left, redirect the build files, and start to watch."""
        was_built = any(map(OBJECT.fullmatch, self._own))
        for name in self._files():
            path = self.root / name
            if not path.is_file():
                continue
            is_product = _PRODUCT.fullmatch(name) or _starts_with(path, b"\x7fELF")
            if was_built and _PRODUCT.fullmatch(name):
                self._set_aside.append(name)
                path.unlink()
                continue
            if path.is_symlink():  # to a large file of the user's, which a recipe must not write to
                if not Path(os.readlink(path)).is_relative_to(self.original):
                    continue
                if not is_product and not CODE.fullmatch(name):
                    continue
                path.unlink()
                shutil.copy2(self.original / name, path)
            changed = _LONG_AGO if is_product else path.stat().st_mtime_ns
            if MAKEFILE.fullmatch(name) or _SCRIPT.fullmatch(name) or _starts_with(path, b"#!"):
                text = os.fsdecode(path.read_bytes())
                if (new := redirected(text)) != text:
                    path.write_bytes(os.fsencode(new))
            os.utime(path, ns=(0, changed))
        self._known = {name: self._state(name) for name in self._files()}

    def bring_back(self, wanted: Iterable[str]) -> bool:
        """Some of what looked like an earlier build's came with the project. Says whether any did."""
        names = [name for name in self._set_aside if os.path.basename(name) in set(map(os.path.basename, wanted))]
        for name in names:
            self._set_aside.remove(name)
            self.add({name: self.original / name})
            self._known[name] = self._state(name)
        return bool(names)

    def written(self) -> dict[str, Path]:
        return {name: self.root / name for name in self._files() if self._state(name) != self._known.get(name)}

    def read(self) -> list[str]:
        """The project's files that a process has opened since `prepare`: all, where the disk keeps no access times."""
        self._unread.write_text("probe")
        os.utime(self._unread, ns=(0, _LONG_AGO))
        self._unread.read_text()
        tells = self._unread.stat().st_atime_ns
        own = [name for name in self._own if name in self._known and (self.original / name).is_file()]
        return [
            name
            for name in own
            if not tells or self._state(name) != self._known[name] or os.lstat(self.root / name).st_atime_ns
        ]


def _starts_with(path: Path, magic: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(magic)) == magic
    except OSError:
        return False
