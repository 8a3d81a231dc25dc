"""Read and edit the flags of a compiler command. The results are part of cache keys."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from everybuild.toolchains.arguments import FORCED_INCLUDE_FLAGS, FORWARDING, INCLUDE_PATH_FLAGS, find_flags

_SEARCH_FLAGS = ("-internal-externc-isystem", "-internal-isystem", "-cxx-isystem", "-c-isystem", *INCLUDE_PATH_FLAGS)
"""With those that clang's driver gives to `clang -cc1`."""
_WRAPPED = ("-Wp,-D", "-Wp,-U")
_SIDE_OUTPUTS = re.compile(
    r"-M{1,2}D|-MP|-P|-{1,2}save-temps(=.*)?|-{1,2}keep|--generate-dependencies-with-compile|-Wp,-M{1,2}D,.*"
    r"|-Wl,-{1,2}(Map|dependency-file)[=,].*|-fmodules-ts|-fmodule-mapper=.*|-fdeps-(format|file|target)=.*"
    r"|-{1,2}keep-dir=.*|-M[FTQ].+|--?time=.*"
)
_WITH_SIDE_FILE = {"-MF", "-MT", "-MQ", "-MJ", "--keep-dir", "-keep-dir", "--dependency-output", "--time", "-time"}
_LINKER_MAPS = (("-Xlinker", "-Map", "-Xlinker"), ("-Xlinker", "--Map", "-Xlinker"))
_MAX_RESPONSE_NESTING = 16


@dataclass(frozen=True)
class PreprocessorFlags:
    """The macros, forced includes and include directories of a command."""

    defines: tuple[tuple[str, str], ...]
    """(-D or -U, its value), in order."""
    forced: tuple[str, ...]
    folders: tuple[str, ...]
    with_folders: tuple[str, ...]
    """The command without its macros and forced includes."""
    bare: tuple[str, ...]
    """The same, without its include directories."""

    @classmethod
    def of(cls, argv: Sequence[str]) -> "PreprocessorFlags":
        """Parse a command of gcc or clang. nvcc has already translated its own flags into theirs."""
        defines, forced, folders = [], [], []
        with_folders: list[str] = []
        bare: list[str] = []
        unwrapped = [part for word in argv for part in (word.split(",")[1:] if word[:6] in _WRAPPED else [word])]
        for flag, value, words in find_flags(unwrapped, ("-D", "-U", *FORCED_INCLUDE_FLAGS, *_SEARCH_FLAGS)):
            if flag in ("-D", "-U"):
                defines.append((flag, value))
            elif flag in FORCED_INCLUDE_FLAGS:
                forced.append(value)
            else:
                with_folders += words
                if flag:
                    folders.append(value)
                else:
                    bare += words
        return cls(tuple(defines), tuple(forced), tuple(folders), tuple(with_folders), tuple(bare))


def split_defines(argv: Sequence[str], mark: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The command with `mark` in place of its -D flags, and those flags, `mark` among them if it was there.

    A macro that is also undefined stays in the command: nvcc applies every -U first, and the others go in order.
    """
    options = list(find_flags(argv, ("-D", "-U")))
    undefined = {value for flag, value, _ in options if flag == "-U"}
    rest: list[str] = []
    defines: list[str] = []
    for flag, value, words in options:
        if flag != "-D" or re.split("[=(]", value)[0] in undefined:
            rest += words
            continue
        defines.append(f"-D{value}")
        if defines[-1] == mark and mark not in rest:
            rest.append(mark)
    if mark not in rest:
        rest.insert(1, mark)
    return tuple(rest), tuple(defines)


def without_side_outputs(argv: Sequence[str]) -> list[str]:
    """Drop the flags that write extra files, or need files that are not built. They do not change what compiles."""
    kept: list[str] = []
    at = 0
    while at < len(argv):
        if tuple(argv[at : at + 2]) == ("-Xclang", "-include-pch") or tuple(argv[at : at + 3]) in _LINKER_MAPS:
            at += 4
        elif argv[at] in _WITH_SIDE_FILE:
            at += 2
        elif argv[at] in FORWARDING:
            if not _SIDE_OUTPUTS.fullmatch(value := "".join(argv[at + 1 : at + 2])) and not value.startswith("-Map="):
                kept += argv[at : at + 2]
            at += 2
        else:
            if not _SIDE_OUTPUTS.fullmatch(argv[at].removeprefix("-Xcompiler=")):
                kept.append(argv[at])
            at += 1
    return kept


def with_response_files(argv: Sequence[str], read: Callable[[str], str | None], depth: int = 0) -> list[str]:
    """Expand `@file` and `--options-file file`, so that their flags are part of the cache key."""
    words: list[str] = []
    for flag, value, original in find_flags(argv, ("@", "--options-file", "-optf")):
        if for_host := re.fullmatch(r"(?:-Xcompiler|--compiler-options)[ =](@[^,]+)", " ".join(original)):
            words += [f"-Xcompiler={word}" for word in with_response_files([for_host[1]], read, depth + 1)]
            continue
        texts = [read(name) for name in value.removeprefix("=").split(",")] if flag else [None]
        if None in texts or depth > _MAX_RESPONSE_NESTING:
            words += original
            continue
        try:
            words += with_response_files(shlex.split(" ".join(filter(None, texts))), read, depth + 1)
        except ValueError:
            words += original
    return words


def value_of(argv: Sequence[str], flag: str) -> str | None:
    return next((argv[at + 1] for at in range(len(argv) - 1) if argv[at] == flag), None)


def without_option(argv: Sequence[str], flag: str) -> tuple[str, ...]:
    """Drop a flag and the word after it."""
    return tuple(word for at, word in enumerate(argv) if word != flag and (at == 0 or argv[at - 1] != flag))


def link_options(argv: Sequence[str], flag: str) -> list[str]:
    """The values of -l or -L, also behind -Wl."""
    words = [part for word in argv for part in word.split(",") if part not in FORWARDING]
    return [value for found, value, _ in find_flags(words, [flag]) if found]


def anchored(flags: Sequence[str], root: str) -> list[str]:
    """Resolve relative directories and forced includes against `root`, so that the flags work anywhere."""
    words: list[str] = []
    for flag, value, original in find_flags(flags, (*FORCED_INCLUDE_FLAGS, *_SEARCH_FLAGS, "-L")):
        value = value.removeprefix("=")
        if not flag or value.startswith("/") or (flag in FORCED_INCLUDE_FLAGS and "/" not in value):
            words += original
        else:
            words += [f"{flag}{root}/{value}"] if flag in ("-I", "-L") else [flag, f"{root}/{value}"]
    return words


def preprocessor_words(flags: Sequence[str]) -> list[str]:
    """The preprocessor flags that every compiler accepts in the same spelling."""
    found = find_flags(flags, ("-D", "-U", "-I", "-isystem", "-include"))
    return [word for flag, _, words in found if flag for word in words]
