"""The variables that makefiles test, with the values that they compare them to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from everybuild.buildsystems.backend import Option
from everybuild.buildsystems.conventions import OPPOSITES, SET_BY_MAKE
from everybuild.buildsystems.gpu import archs_in
from everybuild.model import Note
from everybuild.space.names import arch_key, is_specific
from everybuild.toolchains.arguments import ARCH_FLAGS, arguments

_USE = r"(?:\$[({]strip\s+)?\$[({](?P<name>\w+)[)}][)}]?"
_WORDS = r"(?P<words>[\w.+ -]*|\$[({]\w+[)}])"
_Q = r"""\s*["']?"""
_TESTS = [
    (how, re.compile(pattern))
    for how, pattern in (
        ("ifeq", rf"\bifn?eq\s*\({_Q}{_USE}{_Q}\s*,{_Q}{_WORDS}{_Q}\s*\)"),
        ("ifeq", rf"\bifn?eq\s*\({_Q}{_WORDS}{_Q}\s*,{_Q}{_USE}{_Q}\s*\)"),
        ("ifeq", rf"""\bifn?eq\s+["']{_USE}["']\s+["']{_WORDS}["']"""),
        ("ifdef", r"\bifn?def\s+(?P<name>\w+)(?P<words>)\s*$"),
        ("$(if)", rf"\$[({{]if\s+{_USE}(?P<words>),"),
        ("$(filter)", rf"\$[({{](?:filter(?:-out)?|findstring)\s+{_USE}\s*,{_WORDS}[)}}]"),
        ("$(filter)", rf"\$[({{](?:filter(?:-out)?|findstring)\s+{_WORDS},\s*{_USE}"),
    )
]
_ASSIGNMENT = re.compile(r" *(?:export\s+)?(?P<fixed>override\s+)?(?P<name>\w+)\s*(?P<how>[:?+!]*=)\s*(?P<value>.*)")
_IN_PLACE_OF_AN_ARCH = re.compile(
    r"(?:sm_|compute_|-arch[= ]|-architecture[= ]|-target=)\$[({](\w+)[)}]"
    r"|\$[({]foreach\s+\w+\s*,\s*\$[({](\w+)[)}].*(?:sm_|compute_|arch=)"
)
_OPENS, _CLOSES = re.compile(r"\s*ifn?(?:eq|def)\b"), re.compile(r"\s*endif\b")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines, joined where they are continued, and without comments."""
    number = 1
    for line in re.split(r"(?<!\\)\n", text.replace("\r\n", "\n")):
        yield number, re.sub(r"\s*\\\n\s*", " ", line).partition("#")[0].rstrip()
        number += line.count("\n") + 1


def places_tested(makefiles: Mapping[str, str], options: Sequence[Option]) -> dict[str, tuple[str, ...]]:
    """Where each option is tested, with the enclosing tests. So options that interact share a place."""
    places: dict[str, list[str]] = {option.name: [] for option in options}
    for file, text in makefiles.items():
        around: list[list[str]] = []
        for number, line in _lines(text):
            if _OPENS.match(line):
                around.append([])
            elif _CLOSES.match(line):
                del around[-1:]
            for name in places.keys() & {test["name"] for _, pattern in _TESTS for test in pattern.finditer(line)}:
                places[name] += [*(place for level in around for place in level), f"{file}:{number}"]
                for level in around[-1:]:
                    level.append(f"{file}:{number}")
    return {name: tuple(dict.fromkeys(found)) for name, found in places.items()}


def arch_variables(makefiles: Mapping[str, str]) -> dict[str, str]:
    """The variables that are set to architectures or to their flags, then those that stand where one belongs."""
    lines = [line for text in makefiles.values() for _, line in _lines(text)]
    plain: dict[str, str] = {}
    fixed = {name for line in lines for name in re.findall(r"\$[({]foreach\s+(\w+)", line)}
    for given in filter(None, map(_ASSIGNMENT.fullmatch, lines)):
        name, words = given["name"], re.findall(r"[^\s,;]+", given["value"])
        is_flags = (
            all(flag.flag in ARCH_FLAGS for flag in arguments(given["value"].split())) and "$" not in given["value"]
        )
        if archs := archs_in(given["value"].split()) if is_flags else {arch_key(word) or "" for word in words}:
            if given["fixed"] or (given["how"] != "?=" and all(map(is_specific, archs))):
                fixed.add(name)
            elif "" not in archs:
                plain.setdefault(name, given["value"])
    placed = [name for line in lines for found in _IN_PLACE_OF_AN_ARCH.findall(line) for name in found if name]
    return {name: plain.get(name, "") for name in (*plain, *placed) if name not in fixed and not name.isdigit()}


def options_of(makefiles: Mapping[str, str], env: Mapping[str, str]) -> tuple[Option, ...]:
    """The tested variables that a user can choose: not those that make or the makefiles compute."""
    defaults = dict(env)
    computed: set[str] = set()
    spliced: set[str] = set()
    nested: set[str] = set()
    tests: defaultdict[str, list[tuple[str, Note]]] = defaultdict(list)
    for file, text in makefiles.items():
        conditions: list[str] = []
        for number, line in _lines(text):
            found = [(how, test) for how, pattern in _TESTS for test in pattern.finditer(line)]
            for how, test in found:
                tests[test["name"]].append((test["words"].strip(), Note(file, number, how)))
                nested.update([test["name"]] if conditions else [])
            if _OPENS.match(line):
                nested.update(conditions)
                conditions.append(found[0][1]["name"] if found else "")
            elif _CLOSES.match(line):
                del conditions[-1:]
            elif not found and not re.search(r"\$\((?:error|warning|info) |echo ", line):
                spliced.update(re.findall(r"\$[({](\w+)[)}]", line))
            computed.update(re.findall(r"\$[({](?:eval\s+(?=\w+\s*[:+]?=)|foreach\s+)(\w+)", line))
            if given := _ASSIGNMENT.fullmatch(line):
                name, value, weak = given["name"], given["value"], given["how"] == "?="
                settled = given["fixed"] or given["how"] in ("+=", "!=") or (not weak and set(conditions) - {name})
                if settled or "$" in value:
                    computed.add(name)
                elif weak:
                    defaults.setdefault(name, value)
                    if value.lower() in OPPOSITES:
                        tests[name].append((value, Note(file, number, "?=")))
                else:
                    defaults[name] = value
    options = []
    for name, found_tests in tests.items():
        default = defaults.get(name, "")
        compared = [defaults.get(words[2:-1], "") if "$" in words else words for words, _ in found_tests]
        values = list(dict.fromkeys([default, *(word for words in compared for word in words.split())]))
        if len(values) == 1 and any(not words for words, _ in found_tests):
            # Only whether it is set counts. Where its value goes into a command, none can be made up.
            values += [] if name in spliced else [""] if default else ["1"]
        elif len(values) == 1 and (other := OPPOSITES.get(default.lower())):
            values.append(other.upper() if default.isupper() else other)
        is_choice = name not in computed and not SET_BY_MAKE.fullmatch(name) and " " not in default
        if is_choice and len(values) > 1:
            options.append(Option(name, tuple(values), found_tests[0][1], is_joint=name in nested))
    return tuple(options)
