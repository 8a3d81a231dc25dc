"""The syntax of compiler commands: which program is which tool, which flags take a value, and what they name.

There are two ways to split a command. `arguments` gives every flag in one canonical spelling, and guesses about flags
that it does not know. `find_flags` picks out a few flags and never guesses: it is fast, and cache keys depend on it.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

ToolKind = Literal["cuda", "rocm", "cxx", "cc", "other", "ar"]
"""A vendor's GPU compiler, GCC for C++ or C, another host compiler, or the archiver."""

SOURCE_FILE = re.compile(r".*\.(?:cu|hip|c|cc|cp|cpp|cxx|c\+\+|C|CPP|S|s)")
LINKED_FILE = re.compile(r".*\.(?:o|obj|lo|a|so(?:\.\d+)*|\w+_o)")

ARCH_FLAGS = (
    "-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code", "--offload-arch",
    "--amdgpu-target", "--cuda-gpu-arch",
)  # fmt: skip
INCLUDE_PATH_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter")
FORCED_INCLUDE_FLAGS = ("-include", "-imacros")
PREPROCESSOR_FLAGS = ("-D", "-U", *FORCED_INCLUDE_FLAGS, *INCLUDE_PATH_FLAGS)
FORWARDING = ("-Xcompiler", "--compiler-options", "-Xlinker", "--linker-options", "-Xptxas", "-Xcudafe", "-Xclang")
"""Flags that pass the next word on to another tool."""
ONE_ARCHITECTURE = frozenset({"-ptx", "--ptx", "-cubin", "--cubin", "-optix-ir", "--optix-ir"})
"""nvcc's modes whose output holds the code of only one architecture."""
NO_LINK = ONE_ARCHITECTURE | {
    "-c", "--compile", "-S", "-dc", "--device-c", "-dw", "--device-w", "-fatbin", "--fatbin", "--genco",
}  # fmt: skip

_NATIVE = rf"(?:{os.uname().machine}-[\w-]+-)?"
_TOOLS: dict[ToolKind, str] = {
    "cuda": r"nvcc",
    "rocm": r"hipcc(?:\.bin|\.pl)?",
    "cxx": rf"{_NATIVE}[gc]\+\+",
    "cc": rf"{_NATIVE}g?cc",
    "other": r".*(?:clang|[gc]\+\+|cc|cxx|CC)(?:\+\+)?|ic[px]x?|icpc|nvc",
}
_SYNONYMS = {
    "--output-file": "-o", "--output": "-o", "--output-directory": "-odir", "--x": "-x", "--include-path": "-I",
    "--system-include": "-isystem", "--pre-include": "-include", "--library-path": "-L", "--library": "-l",
    "--compiler-bindir": "-ccbin", "--compiler-options": "-Xcompiler", "--linker-options": "-Xlinker", "--std": "-std",
    "--define-macro": "-D", "--undefine-macro": "-U", "--options-file": "-optf", "--ptxas-options": "-Xptxas",
}  # fmt: skip
_TAKES_VALUE = re.compile("|".join([*PREPROCESSOR_FLAGS, r"-(?:[oxLlBT]|odir|isysroot|ccbin|mllvm|X[\w-]+)"]))
_JOINED = re.compile(
    r"(-[ILDU]|-isystem|-iquote|-idirafter|-x(?=c|hip|ass)|-o(?=.*[./])(?!dir|ptf)"
    r"|-l(?!(?:ineinfo|ib|ink|to|toir)$|dir))=?(.+)",
    re.S,
)


class Argument(NamedTuple):
    """A flag with its value, or a file, and the words of the command that spell it."""

    flag: str
    """In its canonical spelling; empty for a file."""
    value: str
    words: tuple[str, ...]


def arguments(words: Sequence[str]) -> list[Argument]:
    """Each flag with its value. A bare word that is no source, object or library belongs to the flag before it."""
    found: list[Argument] = []
    at = 0
    while at < len(words):
        word, following = words[at], words[at + 1] if at + 1 < len(words) else "-"
        flag, equals, value = word.partition("=")
        flag = _SYNONYMS.get(flag, flag)
        if not word.startswith("-") or word == "-":
            found.append(Argument("", word, (word,)))
        elif not equals and _TAKES_VALUE.fullmatch(flag):
            found.append(Argument(flag, following, tuple(words[at : at + 2])))
        elif joined := _JOINED.fullmatch(word):
            found.append(Argument(joined[1], joined[2], (word,)))
        elif not equals and flag not in NO_LINK and _may_be_value(following):
            found.append(Argument(flag, following, (word, following)))
        else:
            found.append(Argument(flag, value, (word,)))
        at += len(found[-1].words)
    return found


def _may_be_value(word: str) -> bool:
    return not (word.startswith(("-", "${", "@")) or SOURCE_FILE.fullmatch(word) or LINKED_FILE.fullmatch(word))


def find_flags(argv: Sequence[str], flags: Sequence[str]) -> Iterator[tuple[str, str, Sequence[str]]]:
    """Each word or pair of words, as (one of `flags` or "", its value, the words)."""
    at, prefixes = 0, tuple(flags)
    while at < len(argv):
        word = argv[at]
        flag = next(filter(word.startswith, prefixes)) if word.startswith(prefixes) else ""
        size = 2 if word in FORWARDING or word == "-mllvm" or word == flag else 1
        value = "".join(argv[at + 1 : at + size]) if word == flag else word[len(flag) :]
        yield flag, value, argv[at : at + size]
        at += size


def tool_of(program: str) -> ToolKind | None:
    name = re.sub(r"-[\d.]+$", "", os.path.basename(program))
    if is_archiver(name):
        return "ar"
    return next((tool for tool, pattern in _TOOLS.items() if re.fullmatch(pattern, name)), None)


def is_archiver(program: str) -> bool:
    return re.search(r"(?:^|[/-])ar(?:-\d+)?$", program) is not None
