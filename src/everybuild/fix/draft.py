"""A draft of a patch: the edited files in memory, exact to the byte; as a diff; and written to the project."""

import difflib
import io
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

from everybuild.errors import EverybuildError
from everybuild.fix.records import Edit

_BOM = b"\xef\xbb\xbf"
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


class Draft:
    """The project's files with some edits made. Lines are decoded as Latin-1, so any encoding survives unchanged."""

    def __init__(
        self, root: Path, changed: Mapping[str, bytes] | None = None, originals: dict[str, bytes] | None = None
    ) -> None:
        self.root, self.changed = root, dict(changed or {})
        self.originals = {} if originals is None else originals
        """Each file as it was when it was first read; shared by all drafts of one project."""
        self._lines: dict[str, list[str]] = {}

    def data(self, name: str) -> bytes:
        if name not in self.originals:
            self.originals[name] = (self.root / name).read_bytes()
        return self.changed.get(name, self.originals[name])

    def lines(self, name: str) -> list[str]:
        if name not in self._lines:
            self._lines[name] = [line.decode("latin-1") for line in self.data(name).removeprefix(_BOM).splitlines()]
        return self._lines[name]

    def text(self, name: str) -> str:
        return "\n".join(self.lines(name))

    def line(self, name: str, number: int) -> str:
        lines = self.lines(name)
        return lines[number - 1] if 0 < number <= len(lines) else ""

    def indent(self, name: str, number: int) -> str:
        text = self.line(name, number)
        return text.removesuffix(text.lstrip())

    def is_blank(self, name: str, number: int) -> bool:
        return 0 < number <= len(self.lines(name)) and not self.line(name, number).strip()

    def edited(self, edits: Iterable[Edit]) -> "Draft":
        by_file: dict[str, list[Edit]] = {}
        for edit in edits:
            by_file.setdefault(edit.file, []).append(edit)
        changed = self.changed | {name: _edited(self.data(name), own) for name, own in by_file.items()}
        differing = {name: data for name, data in changed.items() if data != self.originals[name]}
        return Draft(self.root, differing, self.originals)


def is_inside(root: Path, name: str) -> bool:
    """Whether this is a file of the project itself, reached through no symbolic link."""
    path = root / name
    return Path(os.path.realpath(path)) == path and path.is_file()


def overlap(edits: Iterable[Edit]) -> bool:
    return any(a.file == b.file and b.start < a.end for a, b in pairwise(sorted(edits)))


def _edited(data: bytes, edits: list[Edit]) -> bytes:
    """Apply edits to a file. A new line gets its neighbour's line ending. Edits at one place keep their order."""
    mark = _BOM if data.startswith(_BOM) else b""
    lines = data.removeprefix(_BOM).splitlines(keepends=True) or [b""]
    if unended := not _ending(lines[-1]):
        lines[-1] += _ending(lines[0]) or b"\n"
    endings = list(map(_ending, lines))
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end))[::-1]:
        ending = endings[min(edit.start, len(endings)) - 1]
        lines[edit.start - 1 : edit.end - 1] = [line.encode("latin-1") + ending for line in edit.lines]
    if unended and lines:
        lines[-1] = lines[-1].rstrip(b"\r\n")
    return mark + b"".join(lines)


def _ending(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]


def diff_of(draft: Draft) -> bytes:
    """A unified diff. With `diff --git` lines, git would skip every file of a project below the repository's top."""
    parts = []
    for name, data in sorted(draft.changed.items()):
        old, new = (io.BytesIO(text).readlines() for text in (draft.originals[name], data))  # git splits at LF alone
        lines = difflib.diff_bytes(difflib.unified_diff, old, new, _header(f"a/{name}"), _header(f"b/{name}"))
        parts += [line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines]
    return b"".join(parts)


def _header(name: str) -> bytes:
    plain = os.fsencode(name)
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], plain)
    return b'"%b"' % escaped if escaped != plain else plain + (b"\t" if b" " in plain else b"")


def write(draft: Draft) -> None:
    """Write all files, or none. Old and new texts are first put beside each file, so that undoing is only a rename."""
    with ExitStack() as cleanup:
        try:
            _require_unchanged(draft)
            staged = [
                (draft.root / name, *(_beside(draft.root / name, d, cleanup) for d in (data, draft.originals[name])))
                for name, data in draft.changed.items()
            ]
            _require_unchanged(draft)
            with ExitStack() as undo:
                for path, new, old in staged:
                    undo.callback(_restore, path, new, old)
                    os.replace(new, path)
                undo.pop_all()
        except OSError as error:
            raise EverybuildError(
                f"the patch could not be written, and no file was changed ({error}): "
                "make the directory writable, or print the patch with `everybuild fix`"
            ) from error


def _restore(path: Path, new: Path, old: Path) -> None:
    if not new.exists():
        os.replace(old, path)


def _require_unchanged(draft: Draft) -> None:
    for name in draft.changed:
        if not is_inside(draft.root, name) or (draft.root / name).read_bytes() != draft.originals[name]:
            raise EverybuildError(f"{name} changed while the patch was verified, so nothing was written: run again")


def _beside(path: Path, data: bytes, cleanup: ExitStack) -> Path:
    status = path.stat()
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".everybuild-")
    cleanup.callback(Path(name).unlink, missing_ok=True)
    with open(handle, "wb") as file:
        file.write(data)
        file.flush()
        with suppress(PermissionError):
            os.fchown(handle, status.st_uid, status.st_gid)
        os.fchmod(handle, stat.S_IMODE(status.st_mode))
        os.fsync(handle)
    return Path(name)
