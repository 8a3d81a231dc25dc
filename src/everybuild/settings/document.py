"""Parse TOML, and report a problem with the line of its key."""

import re
import tomllib
from dataclasses import dataclass
from typing import Any, NoReturn

from everybuild.errors import EverybuildError

SettingsKey = tuple[str, ...]

_PART = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_DOTTED = rf"{_PART}(?:\s*\.\s*{_PART})*"


@dataclass(frozen=True)
class Document:
    """The text of a settings file, and the name that messages give it."""

    name: str
    text: str = ""

    def parse(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            lines = self.text.rstrip().split("\n")
            at = re.search(r"at line (\d+)", str(error))
            line = min(int(at[1]), len(lines)) if at else len(lines)
            shown = lines[line - 1].strip()[:200]
            raise EverybuildError(f"{self.name}:{line}: this is not valid TOML: {error}\n  {shown}") from error

    def line_of(self, key: SettingsKey, value: object = None) -> int:
        """The first line with `value`, or else with the last part of `key`, from where `key` is best matched."""
        lines = self.text.split("\n")
        table: SettingsKey = ()
        best, depth = 0, 0
        for number, line in enumerate(lines):
            if header := re.match(rf"\s*\[+\s*({_DOTTED})\s*\]+\s*(#|$)", line):
                here = table = _parts(header[1])
            elif assignment := re.match(rf"\s*({_DOTTED})\s*=", line):
                here = table + _parts(assignment[1])
            else:
                continue
            shared = min(len(here), len(key))
            if here[:shared] == key[:shared] and shared > depth:
                best, depth = number, shared
        sought = value if isinstance(value, str) else key[-1]
        return next((n for n in range(best, len(lines)) if sought in lines[n].partition(" #")[0]), best) + 1

    def reject(self, key: SettingsKey, problem: str, value: object = None) -> NoReturn:
        raise EverybuildError(f"{self.name}:{self.line_of(key, value)}: {'.'.join(key)}: {problem}")


def _parts(dotted: str) -> SettingsKey:
    return tuple(part.strip("\"'") for part in re.findall(_PART, dotted))
