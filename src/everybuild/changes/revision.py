"""Earlier revisions: what changed since one, and a copy of the project as it was. Nothing writes to the repository."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from everybuild.errors import EverybuildError
from everybuild.store.checkout import Checkout
from everybuild.store.copy import Copy
from everybuild.store.folders import entries, is_foreign

_SYMLINK, _SUBMODULE, _EXECUTABLE = "120000", "160000", "100755"
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
"""A git hook has these set, and they would be wrong for a submodule."""
_DEEPEN = "this is a shallow clone: run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
_COMMITS = 200


class Content(NamedTuple):
    """A file as git stores it."""

    data: bytes
    is_link: bool
    executable: bool


@dataclass
class Revision:
    """An earlier commit, as its differences from the work tree."""

    title: str
    files: dict[str, Content | None] = field(default_factory=dict)
    """By absolute path, what each changed file was. None if it did not exist."""
    doubt: str = ""
    """Why `files` may be incomplete."""


def revision_of(root: Path, name: str, cache_dir: Path) -> Revision:
    """Compare the work tree with the commit where HEAD branched from `name`. Files in the cache are ignored."""
    found = _run_git(root, "rev-parse", "--show-toplevel")
    if found.returncode:
        raise EverybuildError(f"--since needs a git work tree, but in {root} git says: {_error_of(found)}")
    git = _Git(Path(os.fsdecode(found.stdout.removesuffix(b"\n"))))
    if root != git.top and not _run_git(root, "check-ignore", "-q", ".").returncode:
        raise EverybuildError(f"git ignores {root}, so it cannot say what changed there: run without --since")
    shallow = git.ask("rev-parse", "--is-shallow-repository") == "true"
    if not (commit := git.commit(name)):
        remedy = _DEEPEN if shallow else "name a commit, branch or tag, and fetch it first if it is on a remote"
        raise EverybuildError(f"--since: git knows no commit `{name}`; {remedy}")
    if not (base := git.ask("merge-base", commit, "HEAD")):
        remedy = _DEEPEN if shallow else "name a commit of this branch's history"
        raise EverybuildError(f"--since: `{name}` and HEAD have no commit in common; {remedy}")
    revision = Revision(f"{name} ({base[:8]})" if base == commit else f"{base[:8]}, where HEAD branched from {name}")
    git.compare(base, revision, cache_dir)
    return revision


def _run_git(directory: Path, *words: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    env = {name: value for name, value in os.environ.items() if name not in _OF_ONE_REPOSITORY}
    argv = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *words]
    try:
        return subprocess.run(argv, cwd=directory, env=env, input=stdin, capture_output=True)
    except OSError as error:
        raise EverybuildError(f"--since needs git, which could not be started ({error.strerror}): install it") from None


def _error_of(done: subprocess.CompletedProcess[bytes]) -> str:
    return " ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ")


class _Git:
    def __init__(self, top: Path) -> None:
        self.top = top
        self._is_foreign = cache(is_foreign)

    def ask(self, *words: str) -> str:
        """The output of a git command, or an empty string if it fails."""
        done = _run_git(self.top, *words)
        return "" if done.returncode else done.stdout.decode().strip()

    def commit(self, name: str) -> str:
        if not name or name.startswith(("-", "^")) or "\0" in name:
            return ""
        found = self.ask("rev-parse", "--verify", "-q", name)  # in two steps, since `:/text` takes no suffix
        return found and self.ask("rev-parse", "--verify", "-q", f"{found}^{{commit}}")

    def _output(self, *words: str, stdin: bytes = b"") -> bytes:
        done = _run_git(self.top, *words, stdin=stdin)
        if done.returncode:
            raise EverybuildError(f"--since: `git {words[0]}` failed in {self.top}: {_error_of(done)}")
        return done.stdout

    def _records(self, command: str, *words: str) -> list[str]:
        return os.fsdecode(self._output(command, "-z", *words)).split("\0")[:-1]

    def compare(self, commit: str, revision: Revision, cache_dir: Path) -> None:
        listed = (record.split("\t", 1) for record in self._records("ls-tree", "-r", commit))
        then = {name: (about.split()[0], about.split()[2]) for about, name in listed}
        submodules = {name: held for name, (mode, held) in then.items() if mode == _SUBMODULE}
        names = [name for name in self._maybe_changed(commit) if name not in submodules]
        old = [name for name in names if name in then]
        for name, data in zip(old, self._blobs([then[name][1] for name in old]), strict=True):
            content = Content(data, then[name][0] == _SYMLINK, then[name][0] == _EXECUTABLE)
            if content != _content(self.top / name):
                revision.files[str(self.top / name)] = content
        for path in (path for name in names if name not in then for path in self._new_files(name)):
            if not path.startswith(f"{cache_dir}/") and os.path.relpath(path, self.top) not in then:
                revision.files[path] = None
        for name, held in submodules.items():
            inner = _Git(self.top / name)
            if not (inner.top / ".git").exists():
                if not inner.top.is_dir() or any(inner.top.iterdir()):  # else it was never checked out
                    revision.doubt = f"{name} is no longer a submodule"
            elif inner.commit(held):
                inner.compare(held, revision, cache_dir)
            else:
                revision.doubt = f"the submodule {name} is missing its earlier commit {held[:8]} (fetch it there)"

    def _maybe_changed(self, commit: str) -> list[str]:
        """What later commits changed, and what is not committed. `git diff` would write to the index."""
        committed = self._records("diff-tree", "-r", "--name-only", "--no-renames", commit, "HEAD")
        status = self._records("status", "--porcelain", "--no-renames", "-uall", "--ignore-submodules=dirty")
        return sorted({*committed, *(record[3:].rstrip("/") for record in status)})

    def _blobs(self, hashes: Sequence[str]) -> Iterator[bytes]:
        stream = BytesIO(self._output("cat-file", "--batch", stdin="".join(f"{held}\n" for held in hashes).encode()))
        for held in hashes:
            if not (size := stream.readline().split()[-1]).isdigit():
                raise EverybuildError(f"--since: the object {held} is missing in {self.top}: run `git fetch --refetch`")
            yield stream.read(int(size) + 1)[:-1]

    def _new_files(self, name: str) -> list[str]:
        """The new files at a path; a directory is a repository of its own. Build trees and environments are skipped."""
        path = self.top / name
        if not os.path.lexists(path) or any(self._is_foreign(f"{self.top}/{p}") for p in Path(name).parents[:-1]):
            return []
        if path.is_symlink() or not path.is_dir():
            return [str(path)]
        return [f"{path}/{inner}" for inner, entered in entries(path, path / ".git") if not entered]


def _content(path: Path) -> Content | None:
    try:
        if path.is_symlink():
            return Content(os.fsencode(os.readlink(path)), True, False)
        return Content(path.read_bytes(), False, bool(path.stat().st_mode & 0o100)) if path.is_file() else None
    except OSError:
        return None


def history_of(root: Path) -> list[frozenset[str]]:
    """The uncommitted files, and then each commit's, the latest first. Empty if git fails: it only orders the work."""
    if not any((directory / ".git").exists() for directory in (root, *root.parents)):
        return []
    options = ("--name-only", "--relative", "--no-renames", "-z")
    try:
        changed = _run_git(root, "diff-index", *options, "HEAD").stdout
        new = _run_git(root, "ls-files", "--others", "--exclude-standard", "-z").stdout
        log = _run_git(root, "log", f"-{_COMMITS}", "--no-merges", "--no-show-signature", "--format=%x01", *options)
    except EverybuildError:
        return []
    changes = [changed + new, *log.stdout.split(b"\x01")]
    return [frozenset(os.fsdecode(name).lstrip("\n") for name in change.split(b"\0")) - {""} for change in changes]


def ignored_by_git(root: Path, names: Sequence[str]) -> set[str]:
    """Those of the files that git ignores. None of them outside a repository, or if it ignores the whole project."""
    try:
        said = _run_git(root, "check-ignore", "-z", "--stdin", stdin=b"\0".join(map(os.fsencode, [".", *names]))).stdout
    except EverybuildError:
        return set()
    ignored = set(os.fsdecode(said).split("\0"))
    return set() if "." in ignored else ignored


def lay_out(revision: Revision, checkout: Checkout, prefix: Path) -> Path:
    """Copy the work tree below `prefix`, undo each change there, and return the project's root in the copy.

    So the copy also has the files that git ignores, such as a generated header.
    """
    copy = Copy(checkout, prefix)
    for name, content in sorted(revision.files.items(), key=lambda item: item[1] is not None):
        path = copy.vacated(name)
        if content and content.is_link:
            path.symlink_to(os.fsdecode(content.data))
        elif content:
            path.write_bytes(content.data)
            path.chmod(0o755 if content.executable else 0o644)
    return copy.root
