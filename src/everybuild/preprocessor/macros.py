"""Macros, and a table that gives each name its definitions with the condition of each."""

import re
from functools import cached_property
from typing import TypeVar

from everybuild.preprocessor.limits import bounded
from everybuild.space import Cond

TOKEN = re.compile(
    r"""(?:u8|[uUL])?(?:R?"(?:[^"\\\n\x01]++|\\.)*+"?|'(?:[^'\\\n\x01]++|\\.)*+'?)"""
    r"""|\.?\d(?:[eEpP][+-]|'\w|[\w.])*+|[\w$\x80-\xff]+"""
    r"""|\#\#|->|<<=|<<|>>|[-+*/%&|^<>=!]=|&&|\|\||\.\.\.|::|\+\+|--|\S"""
)
"""One token. As in a compiler, an unterminated quote extends to the end of its line."""
BLANKS = " \t\f\v"
"""White space. Python's own definition has two more characters, which are bytes of UTF-8 letters such as `à`."""
_BLANKS = re.compile(rf"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')|[{BLANKS}]+""")
"""A run of white space, or a literal, in which white space must stay as it is."""
_HEAD = re.compile(r"([\w$\x80-\xff]+)(?:\(([^)]*)\))?(.*)", re.S)

T = TypeVar("T")


class Macro:
    """One macro definition. Equal definitions share one object, wherever they appear."""

    def __init__(self, text: str) -> None:
        self.definition, head = text, _HEAD.match(text)
        self.name: str = head[1] if head else text
        self._parameters: str | None = head[2] if head else None
        self.text: str = head[3] if head else ""
        self.takes_arguments = self._parameters is not None

    @cached_property
    def parameters(self) -> list[str]:
        names = [name.strip(" ") for name in (self._parameters or "").split(",") if name.strip(" ")]
        return [name.removesuffix("...").strip(" ") or "__VA_ARGS__" for name in names]

    @cached_property
    def variadic(self) -> bool:
        return (self._parameters or "").rstrip().endswith("...")

    @cached_property
    def body(self) -> list[str]:
        return TOKEN.findall(self.text)


BUILT_IN = Macro("<built-in>")
"""The definition of a name that the preprocessor itself handles, such as `__has_include`."""
DEFINED = Macro("<defined>")


class Macros:
    """All macro definitions seen so far, by their text."""

    def __init__(self) -> None:
        self.by_text: dict[str, Macro] = {}

    def parsed(self, text: str) -> Macro:
        if text.isascii() and '"' not in text and "'" not in text:
            return self.known(" ".join(text.split()))
        return self.known(_BLANKS.sub(lambda found: found[1] or " ", text).strip(" "))

    def known(self, definition: str) -> Macro:
        if definition not in self.by_text:
            self.by_text[definition] = Macro(definition)
        return self.by_text[definition]

    def from_flag(self, value: str) -> Macro:
        name, equals, body = value.encode().decode("latin-1").partition("=")
        return self.parsed(f"{name} {body if equals else 1}")


MacroEntry = tuple[tuple[Cond, T], ...]
"""Definitions under disjoint conditions. Where none is true, the name is undefined."""


def assigned(entry: MacroEntry[T] | None, where: Cond, value: T | None) -> MacroEntry[T] | None:
    """The entry after a definition, or after an #undef if `value` is None."""
    if entry is None:
        return None if value is None else ((where, value),)
    kept = []
    elsewhere = ~where
    for condition, old in entry:
        if old == value:
            if (wider := where | condition) != where:
                where = wider if wider == condition else bounded(wider)
        elif (rest := condition & elsewhere).satisfiable():
            kept.append((rest if rest == condition else bounded(rest), old))
    if value is not None:
        kept.append((where, value))
    return tuple(kept) or None


def cases(entry: MacroEntry[T] | None, within: Cond) -> list[tuple[Cond, T | None]]:
    """Split `within` into one part for each definition, and one where the name is undefined."""
    found: list[tuple[Cond, T | None]] = []
    for condition, value in entry or ():
        part = condition & within
        if part == within:
            return [*found, (part, value)]
        if part.satisfiable():
            found.append((part, value))
            within &= ~part
    return [*found, (within, None)]
