"""A copy of the project to configure in, since CMake code may write among the sources."""

import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from everybuild.store.files import Signature, signature
from everybuild.store.folders import entries

_LINKED_ABOVE = 4 << 20
_ANCESTORS = 3


class Mirror:
    """It lies at the project's own path below `prefix`, among links to its neighbours, so `../common` is found."""

    def __init__(self, root: Path, prefix: Path, cache: Path) -> None:
        self.original, self.prefix, self.cache = root, prefix, cache
        self.root = prefix / root.relative_to(root.anchor)
        self.root.mkdir(parents=True)
        for real, mirrored in list(zip(root.parents, self.root.parents, strict=False))[:_ANCESTORS]:
            with suppress(OSError):
                for name in set(os.listdir(real)) - set(os.listdir(mirrored)):
                    if name == ".git":
                        _copy_history(real / name, mirrored / name)
                    else:
                        (mirrored / name).symlink_to(real / name)
        self._known: dict[str, Signature | None] = {}
        self._folders = [""]
        for name, entered in entries(root, cache):
            self._copy(name, entered)
        self._listings = self._folder_states()

    def _copy(self, name: str, entered: bool) -> None:
        real, copy = self.original / name, self.root / name
        if entered:
            copy.mkdir()
            self._folders.append(name)
        elif real.is_symlink() and (target := Path(os.path.realpath(real))).is_relative_to(self.original):
            copy.symlink_to(self.root / target.relative_to(self.original))
        elif os.path.exists(real / "CMakeCache.txt"):  # the user's own build: a link would let CMake write into it
            return
        elif real.name == ".git":
            _copy_history(real, copy)
        elif real.is_file() and real.stat().st_size <= _LINKED_ABOVE and os.access(real, os.R_OK):
            shutil.copyfile(real, copy)
            status = real.stat()
            copy.chmod(status.st_mode | 0o200)
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
        else:
            copy.symlink_to(real)
        self._known[name] = self._state(name)

    def _state(self, name: str) -> Signature | None:
        try:
            status = os.lstat(f"{self.root}/{name}")
        except OSError:
            return None
        is_file = stat.S_ISREG(status.st_mode)
        return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if is_file else None

    def _folder_states(self) -> list[Signature | None]:
        return [signature(f"{self.root}/{name}") for name in self._folders]

    def written(self) -> dict[str, Path]:
        """The files that are new or changed."""
        same_names = self._folder_states() == self._listings
        names = self._known if same_names else (name for name, _ in entries(self.root, self.cache))
        states = ((name, self._state(name)) for name in names)
        return {name: self.root / name for name, state in states if state != self._known.get(name)}

    def is_intact(self) -> bool:
        same_names = self._folder_states() == self._listings
        return not self.written() and (
            same_names or all(os.path.lexists(f"{self.root}/{name}") for name in self._known)
        )


def _copy_history(real: Path, copy: Path) -> None:
    """Even `git describe` may write to .git, so copy all of it but the objects, which are borrowed.

    In a linked work tree or a submodule .git is a file that names the real folder. The copy is a repository of its own.
    """
    own = real.parent / real.read_text(errors="replace").removeprefix("gitdir:").strip() if real.is_file() else real
    if not (own / "HEAD").is_file():
        return
    common = own / (own / "commondir").read_text().strip() if (own / "commondir").is_file() else own
    left_out = shutil.ignore_patterns("objects", "lfs", "*.ipc", "worktrees", "modules", "commondir", "gitdir")
    for folder in dict.fromkeys([common, own]):
        shutil.copytree(folder, copy, symlinks=True, ignore=left_out, dirs_exist_ok=True)
        for path in (path for path in (copy, *copy.rglob("*")) if not path.is_symlink()):
            path.chmod(path.stat().st_mode | 0o200)  # the project may be read-only
    (copy / "objects/info").mkdir(parents=True)
    (copy / "objects/info/alternates").write_text(f"{(common / 'objects').resolve()}\n")
    for config in copy.glob("config*"):
        text = re.sub(rb"(?m)^\s*(?:worktree|bare)\s*=.*\n?", b"", config.read_bytes())
        config.unlink()  # it may be a link
        config.write_bytes(text)
