"""Parse a recorded call: which tool it runs, what it reads, and what it writes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from everybuild.model import Note
from everybuild.toolchains.arguments import LINKED_FILE, NO_LINK, SOURCE_FILE, Argument, ToolKind, arguments, tool_of
from everybuild.toolchains.flags import with_response_files, without_side_outputs

_LAUNCHER = re.compile(r"s?ccache|buildcache|distcc|icecc|env|time|nice|\w+=.*")
_BUILDS_NOTHING = re.compile(
    r"-E|--preprocess|-MM?|--generate(-nonsystem)?-dependencies|-###|--?dryrun|-fsyntax-only|--?cuda"
)


class Call(Struct, frozen=True):
    """A command as it ran, with the paths of this machine."""

    argv: tuple[str, ...]
    cwd: str
    origin: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Invocation:
    """A call that compiles, links or archives."""

    call: Call
    tool: ToolKind
    program: str
    arguments: tuple[Argument, ...]
    """Without `-o` and `-x`."""
    sources: dict[str, str]
    """Each source as the command spells it, with the language that -x gives it."""
    output: str
    """Empty if the compiler chooses the name."""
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
    """The parsed call. None for one that builds nothing, such as a version probe, -E or -M, and for other tools."""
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
    if any(map(_BUILDS_NOTHING.fullmatch, flags)) or output == os.devnull:
        return None
    languages = [argument.value for argument in given if argument.flag == "-x"]
    language = languages[-1] if tool == "cuda" and languages else ""  # nvcc's -x also applies to earlier files
    sources = {}
    for flag, value, _ in given:
        if flag == "-x":
            language = "" if value == "none" else value
        elif flag or value.startswith("@"):
            continue
        elif SOURCE_FILE.fullmatch(value) or (language and not LINKED_FILE.fullmatch(value)):
            sources[value] = language
    device_link = bool(flags & {"-dlink", "--device-link"})
    links = device_link or not flags & NO_LINK
    if "-" in sources or any(language.endswith("header") for language in sources.values()):
        return None
    if not sources and not (links and any(not flag and LINKED_FILE.fullmatch(value) for flag, value, _ in given)):
        return None
    is_hip = "hip" in languages or "--hip-link" in flags or any(source.endswith(".hip") for source in sources)
    if tool == "other" and (
        is_hip or any(flag == "--offload-arch" and not value.startswith("sm_") for flag, value, _ in given)
    ):
        tool = "rocm"
    kept = tuple(argument for argument in given if argument.flag not in ("-o", "-x"))
    return Invocation(call, tool, program, kept, sources, output or ("a.out" if links else ""), links)
