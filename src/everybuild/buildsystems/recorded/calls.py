"""Take a recorded call apart: which tool it is, what it reads, and what it makes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from everybuild.model import Note
from everybuild.toolchains.flags import is_archiver, with_response_files, without_side_outputs

ToolKind = Literal["cuda", "rocm", "cxx", "cc", "other", "ar"]
"""A vendor's GPU compiler, GCC for C++ or C, another host compiler, or the archiver."""

SOURCE_FILE = re.compile(r".*\.(?:cu|hip|c|cc|cp|cpp|cxx|c\+\+|C|CPP|S|s)")
LINKED_FILE = re.compile(r".*\.(?:o|obj|lo|a|so(?:\.\d+)*|\w+_o)")
DEVICE_ONLY = frozenset({"-ptx", "--ptx", "-cubin", "--cubin"})

_LAUNCHER = re.compile(r"s?ccache|buildcache|distcc|icecc|env|time|nice|\w+=.*")
_NATIVE = rf"(?:{os.uname().machine}-[\w-]+-)?"
_TOOLS: dict[ToolKind, str] = {
    "cuda": r"nvcc",
    "rocm": r"hipcc(?:\.bin|\.pl)?",
    "cxx": rf"{_NATIVE}[gc]\+\+",
    "cc": rf"{_NATIVE}g?cc",
    "other": r".*(?:clang|[gc]\+\+|cc|cxx|CC)(?:\+\+)?|ic[px]x?|icpc|nvc",
}
_COMPILES = DEVICE_ONLY | {
    "-c", "--compile", "-S", "-dc", "--device-c", "-dw", "--device-w", "-fatbin", "--fatbin", "-optix-ir", "--optix-ir",
    "--genco",
}  # fmt: skip
_ASKS = re.compile(r"-E|--preprocess|-MM?|--generate(-nonsystem)?-dependencies|-###|--?dryrun|-fsyntax-only|--?cuda")
_SYNONYMS = {
    "--output-file": "-o", "--output": "-o", "--output-directory": "-odir", "--x": "-x", "--include-path": "-I",
    "--system-include": "-isystem", "--pre-include": "-include", "--library-path": "-L", "--library": "-l",
    "--compiler-bindir": "-ccbin", "--compiler-options": "-Xcompiler", "--linker-options": "-Xlinker", "--std": "-std",
    "--define-macro": "-D", "--undefine-macro": "-U", "--options-file": "-optf",
}  # fmt: skip
_TAKES_VALUE = re.compile(r"-(?:[oxILlDUBT]|odir|isystem|iquote|idirafter|include|imacros|ccbin|mllvm|X[\w-]+)")
_JOINED = re.compile(
    r"(-[ILDU]|-isystem|-iquote|-idirafter|-x(?=c|hip|ass)|-o(?=.*[./])(?!dir|ptf)"
    r"|-l(?!(?:ineinfo|ib|ink|to|toir)$|dir))=?(.+)",
    re.S,
)


class Call(Struct, frozen=True):
    """A command as it ran, with the paths of this machine."""

    argv: tuple[str, ...]
    cwd: str
    origin: tuple[Note, ...] = ()


class Argument(NamedTuple):
    flag: str
    """In its usual spelling; empty for a file."""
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
        is_value = not (following.startswith(("-", "${")) or _is_file(following))
        if not word.startswith("-") or word == "-":
            found.append(Argument("", word, (word,)))
        elif not equals and _TAKES_VALUE.fullmatch(flag):
            found.append(Argument(flag, following, tuple(words[at : at + 2])))
        elif joined := _JOINED.fullmatch(word):
            found.append(Argument(joined[1], joined[2], (word,)))
        elif not equals and is_value and flag not in _COMPILES:
            found.append(Argument(flag, following, (word, following)))
        else:
            found.append(Argument(flag, value, (word,)))
        at += len(found[-1].words)
    return found


def _is_file(word: str) -> bool:
    return word.startswith("@") or bool(SOURCE_FILE.fullmatch(word) or LINKED_FILE.fullmatch(word))


def tool_of(program: str) -> ToolKind | None:
    name = re.sub(r"-[\d.]+$", "", os.path.basename(program))
    if is_archiver(name):
        return "ar"
    return next((tool for tool, pattern in _TOOLS.items() if re.fullmatch(pattern, name)), None)


@dataclass(frozen=True)
class Invocation:
    """A call that compiles, links or archives."""

    call: Call
    tool: ToolKind
    program: str
    arguments: tuple[Argument, ...]
    """Without the output and the languages."""
    sources: dict[str, str]
    """Each as it is spelled, with the language that -x gives it."""
    output: str
    """Empty if the compiler names it."""
    links: bool

    def path(self, word: str) -> str:
        return os.path.normpath(os.path.join(self.call.cwd, word))

    def values(self, flag: str) -> list[str]:
        return [argument.value for argument in self.arguments if argument.flag == flag]

    @property
    def outputs(self) -> list[str]:
        return [self.path(self.output)] if self.links else [self.output_of(source) for source in self.sources]

    def output_of(self, source: str) -> str:
        if self.output:
            return self.path(self.output)
        kind = next((kind for kind in ("ptx", "cubin", "fatbin") if self.values(f"-{kind}")), "o")
        return self.path(os.path.join(*self.values("-odir")[-1:], f"{Path(source).stem}.{kind}"))


def response_file(cwd: str, name: str) -> str | None:
    path = Path(cwd, name)
    return path.read_text(encoding="utf-8-sig", errors="replace") if os.path.isfile(path) else None


def invocation(call: Call) -> Invocation | None:
    """None for a call that builds nothing, such as a version probe, -E or -M, and for other tools."""
    words = list(call.argv)
    while words and (_LAUNCHER.fullmatch(os.path.basename(words[0])) or _LAUNCHER.fullmatch(words[0])):
        del words[0]
    if not words or not (tool := tool_of(words[0])):
        return None
    rest = with_response_files(words[1:], lambda name: response_file(call.cwd, name))
    if tool == "ar":
        return _archive(call, words[0], rest)
    rest = [word for word in without_side_outputs(rest) if not word.startswith("-Wp,-M") and word != "--"]
    return _compiler(call, tool, words[0], arguments(rest))


def _archive(call: Call, program: str, words: Sequence[str]) -> Invocation | None:
    files = [word for word in words[1:] if not word.startswith("-")]
    keys = "".join(word for word in words if word not in files and not word.startswith("--"))
    if len(files) < 2 or not set(keys) & set("rq"):
        return None
    return Invocation(call, "ar", program, tuple(Argument("", file, (file,)) for file in files[1:]), {}, files[0], True)


def _compiler(call: Call, tool: ToolKind, program: str, given: Sequence[Argument]) -> Invocation | None:
    flags = {argument.flag for argument in given}
    output = next((argument.value for argument in reversed(given) if argument.flag == "-o"), "")
    if any(map(_ASKS.fullmatch, flags)) or output == os.devnull:
        return None
    languages = [argument.value for argument in given if argument.flag == "-x"]
    language = languages[-1] if tool == "cuda" and languages else ""  # only nvcc's also holds for the files before it
    sources = {}
    for flag, value, _ in given:
        if flag == "-x":
            language = "" if value == "none" else value
        elif (
            not flag
            and value[:1] != "@"
            and (SOURCE_FILE.fullmatch(value) or (language and not LINKED_FILE.fullmatch(value)))
        ):
            sources[value] = language
    device_link = bool(flags & {"-dlink", "--device-link"})
    links = device_link or not flags & _COMPILES
    if "-" in sources or any(language.endswith("header") for language in sources.values()):
        return None
    if not sources and not (links and any(not flag and LINKED_FILE.fullmatch(value) for flag, value, _ in given)):
        return None
    is_hip = "hip" in languages or "--hip-link" in flags or any(source.endswith(".hip") for source in sources)
    if tool == "other" and (is_hip or any(flag == "--offload-arch" and "gfx" in value for flag, value, _ in given)):
        tool = "rocm"
    kept = tuple(argument for argument in given if argument.flag not in ("-o", "-x"))
    return Invocation(call, tool, program, kept, sources, output or ("a.out" if links else ""), links)
