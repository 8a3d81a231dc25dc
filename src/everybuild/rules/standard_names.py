"""Names of the project that a newer C++ standard also has, in the standard library or as keywords."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from everybuild.outline import Declaration, Outline, UnitSymbols
from everybuild.outline.constants import Constants
from everybuild.space import Cond, implies

_OPENS_STD = re.compile(r"using\s+namespace\s+std\s*;")
_KEYWORDS = "concept|requires|consteval|constinit|char8_t|co_await|co_return|co_yield"
_KEYWORD_AS_NAME = re.compile(rf"\b(?:int|bool|char|float|double|long|auto|\w+_t)[\s*&]+({_KEYWORDS})\s*[=;,)\[]")


class Taken(NamedTuple):
    """A line that fails where the standard has a name."""

    name: str
    line: int
    message: str
    when: Cond


def taken_names(view: UnitSymbols, outline: Outline) -> Iterator[Taken]:
    yield from _keywords(view, outline)
    for placed in view.placed(outline, [d for d in outline.declarations if d.sort == "function" and not d.scope.names]):
        if not placed.names and not placed.declaration.is_template:
            yield from _brought_in(view, placed.declaration)
    yield from _ambiguous(view, outline)


def _keywords(view: UnitSymbols, outline: Outline) -> Iterator[Taken]:
    file = outline.file
    for number, text in enumerate(file.lines, 1) if not file.words.isdisjoint(_KEYWORDS.split("|")) else ():
        if found := _KEYWORD_AS_NAME.search(re.sub(r'"[^"]*"', "", text)):
            newer = Constants(view, None).values(["__cplusplus", ">", "201703L"]).get(1, view.space.false)
            when = newer & view.blocks(file).get(file.body.inner(number), view.space.false)
            yield Taken(found[1], number, f"{found[1]} is a keyword from C++20 on", when)


def _of_the_library(view: UnitSymbols, name: str, pattern: str) -> Cond:
    """Where a header of the C++ library has such text."""
    blocks = ((block, when) for block, when in view.foreign_blocks(name) if "/c++/" in block.file.path)
    return view.space.any(when for block, when in blocks if any(re.search(pattern, text) for text in block.texts))


def _brought_in(view: UnitSymbols, function: Declaration) -> Iterator[Taken]:
    """A header such as <math.h> puts the standard's function beside the project's."""
    name = re.escape(function.name)
    if (when := _of_the_library(view, function.name, rf"using\s+std::{name}\s*;")).satisfiable():
        parameters = r"\s*,\s*".join(r"\s*".join(map(re.escape, words)) + r"\s*\w*" for words in function.parameters)
        when &= _of_the_library(view, function.name, rf"\b{name}\s*\(\s*{parameters}\s*\)\s*(?:noexcept\s*)?\{{")
        if not implies(function.sure & view.passes.whole, when):
            yield Taken(
                function.name,
                function.line,
                f"the standard library declares {function.signature} too",
                when & function.sure,
            )


def _ambiguous(view: UnitSymbols, outline: Outline) -> Iterator[Taken]:
    """After `using namespace std`, a global type may be either."""
    file = outline.file
    opened = next((number for number, text in enumerate(file.lines, 1) if _OPENS_STD.match(text)), 0)
    for name, uses in outline.uses_by_name.items() if opened else ():
        own = view.own(name)
        if own and all(not placed.names and placed.declaration.sort in ("type", "alias") for placed in own):
            theirs = _of_the_library(view, name, rf"\b(?:class|struct)\s+{name}\s*(?::[^:;{{}}]*)?\{{")
            when = theirs & view.space.any(placed.declaration.when for placed in own)
            when &= view.blocks(file).get(file.body.inner(opened), view.space.false)
            for use in (use for _, use in uses if use.form == "name" and use.line > opened):
                if not implies(use.when, when):
                    yield Taken(name, use.line, f"{name} is ambiguous, since std has it too", when & use.when)
