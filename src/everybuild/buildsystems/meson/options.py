"""The options that a Meson project declares."""

import re
from collections.abc import Iterator, Mapping

from everybuild.buildsystems.backend import Option
from everybuild.model import Note

OPTION_FILES = ("meson.options", "meson_options.txt")
_COMMENT = re.compile(r"('''.*?'''|'(?:[^'\\\n]|\\.)*')|#[^\n]*", re.S)
_OPTION = re.compile(r"\boption\s*\(\s*'([\w.-]+)'((?:'''.*?'''|'(?:[^'\\]|\\.)*'|[^')])*)\)", re.S)
_KEYWORD = re.compile(r"(\w+)\s*:\s*('''.*?'''|'(?:[^'\\]|\\.)*'|\[[^\]]*\]|\w+)", re.S)
_VALUES = {"boolean": ("true", "false"), "feature": ("auto", "enabled", "disabled")}


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or "", text)


def options_of(file: str, text: str) -> Iterator[Option]:
    for found in _OPTION.finditer(text := without_comments(text)):
        given = {key: re.findall(r"[^\s',\[\]]+", value) for key, value in _KEYWORD.findall(found[2])}
        kind, default = "".join(given.get("type", ())), given.get("value")
        at = Note(file, text.count("\n", 0, found.start()) + 1, "option()")
        choices = tuple(given.get("choices") or _VALUES.get(kind, ()))
        if kind == "array" and choices[1:]:
            yield Option(found[1], choices, at, True, tuple(default or choices), must_be_set=True)
        else:
            yield Option(found[1], tuple(dict.fromkeys([*(default or ())[:1], *choices])) or ("",), at)


def places_tested(texts: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """Where the build files ask for each option."""
    places: dict[str, tuple[str, ...]] = {}
    for file, text in texts.items():
        for number, line in enumerate(without_comments(text).split("\n"), 1):
            for name in re.findall(r"get_option\s*\(\s*'([\w.-]+)'", line):
                places[name] = (*places.get(name, ()), f"{file}:{number}")
    return places
