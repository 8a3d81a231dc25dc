"""Lines of source, with a remark under each."""

import re
from collections.abc import Sequence
from pathlib import Path

from everybuild.model import Location, Note
from everybuild.report.style import Style
from everybuild.toolchains.kinds import base_name

_WIDEST = 160


def excerpt(root: Path, at: Location, label: str, subject: str, related: Sequence[Note], style: Style) -> list[str]:
    main = Note(at.file, at.line, label)
    notes = [main, *related]
    width = max(len(str(note.line)) for note in notes) + 1
    bar = style(f"{'':{width}} |", "blue")
    lines = []
    for file in dict.fromkeys(note.file for note in notes):
        here = sorted((note for note in notes if note.file == file), key=lambda note: note.line)
        arrow, line = ("-->", at.line) if file == at.file else (":::", here[0].line)
        lines += [f"{'':{width}}{style(arrow, 'blue')} {style(file)}:{line}", bar]
        source = lines_of(root / file)
        for note in here:
            text = "".join(source[note.line - 1 : note.line]).rstrip().expandtabs(4)[:_WIDEST]
            start, end = _span(text, subject if note is main else "")
            marks = ("^" if note is main else "-") * (end - start)
            lines.append(f"{style(f'{note.line:{width}} |', 'blue')} {style(text)}".rstrip())
            lines.append(
                f"{bar} {' ' * start}{style(f'{marks} {note.note}'.strip(), 'red' if note is main else 'blue')}"
            )
    return lines


def lines_of(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError:
        return []


def _span(text: str, subject: str) -> tuple[int, int]:
    for name in filter(None, (subject, base_name(subject))):
        if found := re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text):
            return found.span()
    return len(text) - len(text.lstrip()), len(text)
