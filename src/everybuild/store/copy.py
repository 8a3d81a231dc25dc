"""A copy of the project, in which build scripts may do what they like. It tells what they read and wrote.

Copying everything would be too slow beside a data set or a virtual environment. So what is large, or far from the
project, is only linked. The sandbox denies a write through such a link, and the caller then makes a new copy in which
that path is `wanted`. Without a sandbox, nothing in the repository is linked.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Set
from functools import cache
from pathlib import Path

from everybuild.store.checkout import Checkout, listed, mirrored
from everybuild.store.folders import is_foreign
from everybuild.store.scratch import remove_tree

_SMALL_FILE = 4 << 20
_SPARE_BYTES = 128 << 20
"""What is copied, in all, of the large files and of the files above the project."""
_READ_BY_TOOLS = re.compile(
    r"\.(?:git[\w.-]+|netrc|ssh|config|local|cmake|conda|condarc|pyenv|python-version|asdf|tool-versions|rustup|spack)"
)
"""The hidden entries of the user's home that scripts see. They do not see its caches, or other programs' secrets."""
_MOST_FILES_NEAR_A_WRITE = 1000
_UNREAD = 0

_FileState = tuple[int, int, int, int]


class Copy:
    """A copy of the user's files, each at its own path below `prefix`. Names start from the project's root."""

    def __init__(self, checkout: Checkout, prefix: Path, wanted: Set[str] = frozenset(), *, links: bool = True) -> None:
        self.checkout, self.prefix, self.wanted, self._links = checkout, str(prefix), wanted, links
        self.root, self.home = Path(f"{prefix}{checkout.root}"), f"{prefix}{checkout.home}"
        self._spare = _SPARE_BYTES
        self._files: dict[str, _FileState] = {}
        self._directories: dict[str, _FileState] = {}
        self._modes: dict[str, int] = {}
        self._histories: set[str] = set()
        own, written_in = set(checkout.own), {os.path.dirname(path) for path in wanted}
        copied = own | checkout.above.keys()
        # A script that writes one file in a directory tends to write others near it.
        apart = (path for path in written_in - copied if not _holds_any(path, checkout.root, checkout.home))
        copied |= checkout.nearest(sorted(apart), _MOST_FILES_NEAR_A_WRITE).keys()
        later: list[os.DirEntry[str]] = []
        for directory, children in mirrored([*copied, *written_in, *filter(os.path.isdir, wanted), checkout.home]):
            os.makedirs(self.prefix + directory, exist_ok=True)
            if directory == checkout.home and directory not in copied:
                children = list(self._shown_at_home(children))
            for child in children:
                if directory in copied:
                    self._place(child, later, is_own=directory in own)
                elif child.path in wanted:
                    later.append(child)
                elif child.name != ".git":
                    os.symlink(child.path, self.prefix + child.path)
        for child in sorted(later, key=_size):
            self._copy_or_link(child)
        self._is_altered = False
        self._watch_all()

    def _shown_at_home(self, children: list[os.DirEntry[str]]) -> Iterator[os.DirEntry[str]]:
        """Git's settings may include further files, or name a certificate."""
        settings = (Path(self.checkout.home, name) for name in (".gitconfig", ".config/git/config"))
        texts = (path.read_text(errors="replace") for path in settings if os.access(path, os.R_OK))
        named = {name for text in texts for name in re.findall(r"(?:~/|HOME\W?/|=\s*)(\.[\w.-]+)", text)}
        for child in children:
            is_for_tools = child.name in named or _READ_BY_TOOLS.fullmatch(child.name)
            if is_for_tools or not child.name.startswith(".") or child.path in self.wanted:
                yield child

    def _place(self, child: os.DirEntry[str], later: list[os.DirEntry[str]], is_own: bool) -> None:
        copy = self.prefix + child.path
        if child.path == str(self.checkout.cache):
            return
        if child.name == ".git":
            _copy_history(Path(child.path), Path(copy))
        elif child.is_symlink() and child.path not in self.wanted:
            os.symlink(self.checkout.target(child.path, self.prefix), copy)
        elif child.is_dir():
            if is_own and os.path.exists(f"{child.path}/CMakeCache.txt"):  # the user's own build would mislead CMake
                return
            if self._links:
                os.symlink(child.path, copy)
            else:
                os.mkdir(copy)
                for inner in listed(child.path):
                    self._place(inner, later, is_own=False)
        elif is_own and _size(child) <= _SMALL_FILE:
            _copy_file(child, copy)
        else:
            later.append(child)

    def _copy_or_link(self, child: os.DirEntry[str]) -> None:
        size = _size(child)
        is_needed = child.path in self.wanted or not self._links
        if size <= self._spare or (is_needed and size < shutil.disk_usage(self.prefix).free // 2):
            self._spare -= min(size, self._spare)
            _copy_file(child, self.prefix + child.path)
        elif self._links:
            os.symlink(child.path, self.prefix + child.path)
        else:
            raise OSError(f"there is no room for a copy of {child.path}, which --no-sandbox needs: free some space")

    def vacated(self, name: str) -> Path:
        """The place for a file that everybuild itself writes: empty, and reached through no link."""
        real = Path(self.checkout.path(name))
        for directory in reversed(real.parents):
            if (here := Path(f"{self.prefix}{directory}")).is_symlink() or not here.is_dir():
                children = listed(str(here))
                target = here.resolve()
                here.unlink(missing_ok=True)
                here.mkdir()
                for child in children:
                    (here / child.name).symlink_to(target / child.name)
        path = Path(f"{self.prefix}{real}")
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        return path

    def watch(self, name: str = "") -> None:
        """Take one file, or all, as the user's own from now on, after everybuild itself has changed them."""
        self._is_altered = True
        if name:
            self._watch_file(self.prefix + self.checkout.path(name))
        else:
            self._watch_all()

    def _watch_all(self) -> None:
        """A file's access time will tell that it was read, and a link's that it was followed."""
        self._files, self._directories = {}, {}
        waiting = [self.prefix]
        while waiting:
            for child in listed(directory := waiting.pop()):
                if child.name == ".git":
                    self._histories.add(child.path)
                elif child.is_dir(follow_symlinks=False):
                    waiting.append(child.path)
                else:
                    self._watch_file(child.path)
            self._watch_directory(directory)

    def _watch_directory(self, path: str) -> None:
        os.utime(path, ns=(0, 0))  # so that a change within the same tick of the clock shows
        status = os.lstat(path)
        self._directories[path], self._modes[path] = _state(status), status.st_mode

    def _watch_file(self, path: str) -> None:
        os.utime(path, ns=(_UNREAD, os.lstat(path).st_mtime_ns), follow_symlinks=False)
        self._files[path] = _state(os.lstat(path))

    def _name(self, path: str) -> str:
        return self.checkout.name(path.removeprefix(self.prefix))

    def _statuses(self) -> Iterator[tuple[str, os.stat_result | None]]:
        return ((path, _status(path)) for path in self._files)

    @property
    def names(self) -> list[str]:
        """The files and links that it has in the repository."""
        top = f"{self.prefix}{self.checkout.top}/"
        return [self._name(path) for path in self._files if path.startswith(top)]

    def written(self) -> dict[str, Path]:
        """The files and links that are new or changed."""
        paths = [path for path, now in self._statuses() if now and _state(now) != self._files[path]]
        waiting = [path for path, then in self._directories.items() if (now := _status(path)) and _state(now) != then]
        while waiting:
            directory = waiting.pop()
            for child in () if os.path.islink(directory) else listed(directory):
                if not child.is_dir(follow_symlinks=False):
                    paths += [] if child.path in self._files else [child.path]
                elif child.path not in self._directories and not is_foreign(child.path):
                    waiting.append(child.path)
        is_real = cache(lambda directory: os.path.realpath(directory) == directory)
        paths = [path for path in paths if is_real(os.path.dirname(path))]
        return {self._name(path): Path(path) for path in paths if os.path.islink(path) or os.path.isfile(path)}

    def used(self) -> list[str] | None:
        """The files that were read or changed, and the links that were followed, since the last call.

        None if the disk keeps no access times.
        """
        probe = Path(self.prefix).with_name("probe")
        probe.write_text("probe")
        os.utime(probe, ns=(_UNREAD, 1))
        probe.read_text()
        if probe.stat().st_atime_ns == _UNREAD:
            return None
        used = []
        for path, now in list(self._statuses()):
            if not now or _state(now) != self._files[path]:
                used.append(self._name(path))
            elif now.st_atime_ns != _UNREAD:
                used.append(self._name(path))
                self._watch_file(path)
        return used

    def links(self) -> list[str]:
        """The user's own paths of what is only linked."""
        linked = (path for path, now in self._statuses() if now and stat.S_ISLNK(now.st_mode))
        return [path.removeprefix(self.prefix) for path in linked]

    def restore(self) -> bool:
        """Remove what a script has added. False if it has also changed something, so that a new copy is needed."""
        if self._is_altered or not all(now and _state(now) == self._files[path] for path, now in self._statuses()):
            return False
        for directory, then in self._directories.items():
            if not (now := _status(directory)) or (now.st_ino, now.st_mode) != (then[0], self._modes[directory]):
                return False
            if _state(now) != then:
                known = (self._files, self._directories, self._histories)
                for child in (child for child in listed(directory) if not any(child.path in each for each in known)):
                    (remove_tree if child.is_dir(follow_symlinks=False) else os.unlink)(Path(child.path))
                self._watch_directory(directory)
        return True

    def is_intact(self) -> bool:
        known = (self._files | self._directories).items()
        return not self._is_altered and all((now := _status(path)) and _state(now) == then for path, then in known)


def _holds_any(directory: str, *paths: str | Path) -> bool:
    return any(Path(path).is_relative_to(directory) for path in paths)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _state(status: os.stat_result) -> _FileState:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _size(child: os.DirEntry[str]) -> int:
    return child.stat().st_size if child.is_file() else 0


def _copy_file(child: os.DirEntry[str], copy: str) -> None:
    """What cannot be read as a file stays a link, so that a script fails on it as it would for the user."""
    if child.is_file() and os.access(child.path, os.R_OK):
        shutil.copyfile(child.path, copy)
        os.chmod(copy, child.stat().st_mode | stat.S_IWUSR)
        os.utime(copy, ns=(_UNREAD, child.stat().st_mtime_ns))
    elif child.name != ".git":
        os.symlink(child.path, copy)


def _copy_history(real: Path, copy: Path) -> None:
    """Even `git describe` may write to .git, so copy all of it but the objects, which are borrowed.

    In a linked work tree or a submodule .git is a file that names the real directory. The copy stands on its own.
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
