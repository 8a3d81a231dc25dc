"""Colours and words for the text reports."""

import re
from dataclasses import dataclass

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
INLINE_COMMAND = re.compile(r"#(?=#(?:vso)?\[)")
_LOG_COMMAND = re.compile(rf"^([^\S\n]*):(?=:(?!: ))|{INLINE_COMMAND.pattern}", re.MULTILINE)
"""A CI runner obeys `::name::` at the start of a line, and `##[name]` anywhere. An excerpt's `::: ` names nothing."""
_CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "1;33", "blue": "1;34"}


@dataclass(frozen=True)
class Style:
    """What the output stream can show. Call it to make a text safe to print, and to colour it."""

    colour: bool = False
    unicode: bool = True

    def __call__(self, text: str, look: str = "") -> str:
        """All text from the project or a tool must pass through here, which disables its escape codes."""
        text = printable(text)
        return f"\x1b[{_CODES[look]}m{text}\x1b[0m" if self.colour and look and text else text

    def row(self, title: str, styled_text: str, width: int = 11) -> str:
        return f"  {self(f'{title:<{width}}', 'bold')} {styled_text}"


def printable(text: str) -> str:
    return _CONTROL.sub("?", text)


def without_commands(lines: str) -> str:
    """Disable anything in these lines that a CI runner would read as a command."""
    return _LOG_COMMAND.sub(r"\1?", lines)


def duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
