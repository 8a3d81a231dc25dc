"""How to make and call a configure script, and which of its switches are worth trying."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from everybuild.model import Note
from everybuild.projects.backend import Option

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
INPUTS = ("configure.ac", "configure.in")

_BOOTSTRAPS = ("autogen.sh", "bootstrap.sh", "bootstrap", "autogen.pl", "buildconf")
_OFFERED = re.compile(r"^ {1,8}--(enable|disable|with|without)-([a-z\d][\w-]*)(\[?=\S*)?(.*(?:\n {9,}.*)*)", re.M)
_GENERIC = re.compile(
    r"option-checking|silent-rules|dependency-tracking|maintainer-mode|shared|static|fast-install|libtool-lock|pic"
    r"|largefile|year2038|nls|rpath|ltdl-\w+|(doxygen|docs?|documentation|man|manpages|gcov|coverage|valgrind)(-.*)?"
)
_BACK_ENDS = {"cuda": r"cuda|nvidia", "rocm": r"rocm|hip"}
_FOLDER = r"(?:[-_](?:path|dir|home|prefix|root|toolkit))?"
_NO, _YES = ("", "no", "false", "off", "0"), ("yes", "true", "on", "1")
_HANDLING_LINES = 14


def configure_file(root: Path) -> str | None:
    """The file that stands for the project, if it must be configured before make is run."""
    file = next((name for name in (*INPUTS, "configure") if (root / name).is_file()), None)
    has_template = any((root / f"{name}.{kind}").is_file() for name in MAKEFILES for kind in ("am", "in"))
    stands_alone = not has_template and any((root / name).is_file() for name in MAKEFILES)
    return None if stands_alone and not (root / "configure").is_file() else file


def runnable(root: Path, script: str) -> list[str]:
    return [f"./{script}"] if os.access(root / script, os.X_OK) else ["sh", script]


def bootstrap_command(root: Path) -> list[str]:
    """Nothing if there is a configure script."""
    if (root / "configure").is_file():
        return []
    script = next((name for name in _BOOTSTRAPS if (root / name).is_file()), None)
    return runnable(root, script) if script else ["autoreconf", "--install"]


def argument(name: str, value: str) -> str:
    """An option as configure takes it."""
    kind, _, feature = name.partition("-")
    if kind not in ("enable", "with"):
        return f"{name}={value}"
    if value.lower() in _NO:
        return f"--{'disable' if kind == 'enable' else 'without'}-{feature}"
    return f"--{name}" if value.lower() in _YES else f"--{name}={value}"


def back_end_arguments(usage: str, family: str, home: str, given: Sequence[str]) -> list[str]:
    """Turn this vendor's back end on and the other's off, unless the given arguments speak of them."""
    words = []
    for verb, feature, value, _ in _OFFERED.findall(usage):
        name = f"{'enable' if verb.endswith('able') else 'with'}-{feature}"
        if any(re.match(rf"--(enable|disable|with|without)-{re.escape(feature)}(=|$)", word) for word in given):
            continue
        takes_folder = value and (re.search(r"(?i)dir|path", value) or not re.search(r"(?i)yes|no\b|auto", value))
        if re.fullmatch(rf"(?:{_BACK_ENDS[family]}){_FOLDER}", feature):
            words.append(argument(name, home if takes_folder else "yes"))
        elif feature == "gpu" and (not value or family in value or "hip" in value):
            words.append(argument(name, "yes" if not value else family if family in value else "hip"))
        elif any(re.fullmatch(pattern, feature) for pattern in _BACK_ENDS.values()):
            words.append(argument(name, "no"))
    return list(dict.fromkeys(words))


def switches(usage: str, script: str, inputs: Mapping[str, str], is_used: Callable[[str], bool]) -> Iterator[Option]:
    """Those whose handling defines a macro that the sources use, or sets compiler flags or a conditional."""
    lines = [line for line in script.split("\n") if line.strip()]
    offered = {found[1]: found for found in _OFFERED.findall(usage) if found[0].endswith("able")}
    for verb, feature, value, help_text in offered.values():
        if _GENERIC.fullmatch(feature) or re.fullmatch("|".join([*_BACK_ENDS.values(), "gpu"]), feature):
            continue
        if value.startswith("=") and not re.search(r"(?i)yes|no\b", value):  # it wants a word of its own
            continue
        variable = f"enable_{re.sub(r'[^A-Za-z0-9]', '_', feature)}"
        block = re.search(rf"(?ms)^# Check whether --enable-{re.escape(feature)} was given.*?^fi$", script)
        if block and not _reaches_code(lines, block[0], variable, is_used):
            continue
        otherwise = re.search(r"""(?ms)^else.*?\w=["']?(\w+)""", block[0] if block else "")
        says_on = verb == "disable" or re.search(r"(?i)default\W+(is )?(yes|on|enabled)|enabled by default", help_text)
        default = otherwise[1].lower() if otherwise else "yes" if says_on else "no"
        values = ("no", "yes") if default in _NO else ("yes", "no")
        declared = rf"ARG_ENABLE\(\s*\[?{re.escape(feature)}\b(?!-)|--(?:en|dis)able-{re.escape(feature)}\b(?!-)"
        at = place_of(declared, inputs, f"--{verb}-{feature}") or Note(next(iter(inputs)), 1, f"--{verb}-{feature}")
        yield Option(f"enable-{feature}", values, at, must_be_set=default not in (*_NO, *_YES))


def _reaches_code(lines: Sequence[str], block: str, variable: str, is_used: Callable[[str], bool]) -> bool:
    names = {variable, *re.findall(r"\b(\w+)=", block)} - {"enableval", "e"}
    tested = re.compile(rf"\b(?:test|case)\b.*\$\{{?(?:{'|'.join(names)})\b")
    handling = [block]
    for at in (at for at, line in enumerate(lines) if tested.search(line)):
        handling.append(re.split(r"(?m)^\s*(?:fi|esac)$", "\n".join(lines[at : at + _HANDLING_LINES]))[0])
    text = "\n".join(handling)
    return bool(re.search(r"FLAGS\+?=|_TRUE=", text)) or any(map(is_used, re.findall(r"#define (\w+)", text)))


def place_of(pattern: str, files: Mapping[str, str], note: str) -> Note | None:
    for file, text in files.items():
        if found := re.search(pattern, text):
            return Note(file, text.count("\n", 0, found.start()) + 1, note)
    return None


def shared_answers(cache: str, private: str) -> str:
    """What another configure with this toolkit may take from autoconf's cache.

    A test that failed may pass with another switch's flags, and the project's own tests may depend on anything.
    """
    general = re.compile(r"(?:ac|am|lt)_cv_(?!env_)\w+=\$\{.*\}")
    lines = (line for line in cache.split("\n") if general.fullmatch(line) and private not in line)
    return "".join(f"{line}\n" for line in lines if not (line.startswith("ac_") and line.endswith("=no}")))
