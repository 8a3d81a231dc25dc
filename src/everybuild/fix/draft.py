"""The project's files with some edits made, held in memory and exact to the byte."""

import os
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path

from everybuild.fix.records import Edit

_BOM = b"\xef\xbb\xbf"


class Draft:
    """Lines are decoded as Latin-1, which gives any encoding that a compiler reads back unchanged."""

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
    """A new line ends as its neighbour does. Edits at one place keep their order."""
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
