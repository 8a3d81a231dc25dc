"""Take compiler command lines apart."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

_FOLDER_FLAGS = (
    "-internal-externc-isystem", "-internal-isystem", "-cxx-isystem", "-c-isystem", "-idirafter", "-isystem", "-iquote",
    "-I",
)  # fmt: skip
_FORCED_FLAGS = ("-include", "-imacros")
_PASS_ON = ("-Xcompiler", "--compiler-options", "-Xlinker", "--linker-options", "-Xptxas", "-Xcudafe", "-Xclang")
_SIDE_OUTPUTS = re.compile(
    r"-M{1,2}D|-MP|-P|-{1,2}save-temps(=.*)?|-{1,2}keep|--generate-dependencies-with-compile|-Wp,-M{1,2}D,.*"
    r"|-Wl,-{1,2}(Map|dependency-file)[=,].*|-fmodules-ts|-fmodule-mapper=.*|-fdeps-(format|file|target)=.*"
    r"|-{1,2}keep-dir=.*|-M[FTQ].+|--?time=.*"
)
_SIDE_OUTPUTS_WITH_VALUE = frozenset(
    {"-MF", "-MT", "-MQ", "-MJ", "--keep-dir", "-keep-dir", "--dependency-output", "--time", "-time"}
)
_MAX_RESPONSE_NESTING = 16


def _options(argv: Sequence[str], flags: Sequence[str]) -> Iterator[tuple[str, str, Sequence[str]]]:
    """Each word or pair of words, as (one of `flags` or "", its value, the words)."""
    at = 0
    while at < len(argv):
        word, size = argv[at], 1
        flag = next((flag for flag in flags if word.startswith(flag)), "")
        if word in _PASS_ON or word == "-mllvm" or word == flag:
            size = 2
        value = "".join(argv[at + 1 : at + size]) if word == flag else word[len(flag) :]
        yield flag, value, argv[at : at + size]
        at += size


@dataclass(frozen=True)
class PreprocessorFlags:
    defines: tuple[tuple[str, str], ...]
    """(-D or -U, its value), in order."""
    forced: tuple[str, ...]
    folders: tuple[str, ...]
    with_folders: tuple[str, ...]
    """The command without its macros and forced includes."""
    bare: tuple[str, ...]
    """That, without its include folders."""

    @classmethod
    def of(cls, argv: Sequence[str]) -> "PreprocessorFlags":
        """For gcc and clang. nvcc has by now turned its own spellings into these."""
        defines, forced, folders = [], [], []
        with_folders: list[str] = []
        bare: list[str] = []
        unwrapped = [part for word in argv for part in (word.split(",")[1:] if word[:6] in _WRAPPED else [word])]
        for flag, value, words in _options(unwrapped, ("-D", "-U", *_FORCED_FLAGS, *_FOLDER_FLAGS)):
            if flag in ("-D", "-U"):
                defines.append((flag, value))
            elif flag in _FORCED_FLAGS:
                forced.append(value)
            else:
                with_folders += words
                if flag:
                    folders.append(value)
                else:
                    bare += words
        return cls(tuple(defines), tuple(forced), tuple(folders), tuple(with_folders), tuple(bare))


_WRAPPED = ("-Wp,-D", "-Wp,-U")


def split_defines(argv: Sequence[str], mark: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The command with `mark` in place of its -D flags, and those flags, `mark` among them if it was there.

    A macro that is also undefined stays in the command: nvcc applies every -U first, and the others go in order.
    """
    options = list(_options(argv, ("-D", "-U")))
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
    """Drop the flags that write other files or need ones that nothing here makes. None of them changes a verdict."""
    kept: list[str] = []
    at = 0
    while at < len(argv):
        if list(argv[at : at + 2]) == ["-Xclang", "-include-pch"] or list(argv[at : at + 3]) in (
            ["-Xlinker", "-Map", "-Xlinker"],
            ["-Xlinker", "--Map", "-Xlinker"],
        ):
            at += 4
        elif argv[at] in _SIDE_OUTPUTS_WITH_VALUE:
            at += 2
        elif argv[at] in _PASS_ON:
            if not _SIDE_OUTPUTS.fullmatch(value := "".join(argv[at + 1 : at + 2])) and not value.startswith("-Map="):
                kept += argv[at : at + 2]
            at += 2
        else:
            if not _SIDE_OUTPUTS.fullmatch(argv[at].removeprefix("-Xcompiler=")):
                kept.append(argv[at])
            at += 1
    return kept


def with_response_files(argv: Sequence[str], read: Callable[[str], str | None], depth: int = 0) -> list[str]:
    """Write out `@file` and `--options-file file`, so that their flags are part of the cache key."""
    words: list[str] = []
    for flag, value, spelled in _options(argv, ("@", "--options-file", "-optf")):
        if for_host := re.fullmatch(r"(?:-Xcompiler|--compiler-options)[ =](@[^,]+)", " ".join(spelled)):
            words += [f"-Xcompiler={word}" for word in with_response_files([for_host[1]], read, depth + 1)]
            continue
        texts = [read(name) for name in value.removeprefix("=").split(",")] if flag else [None]
        if None in texts or depth > _MAX_RESPONSE_NESTING:
            words += spelled
            continue
        try:
            words += with_response_files(shlex.split(" ".join(filter(None, texts))), read, depth + 1)
        except ValueError:
            words += spelled
    return words


def value_of(argv: Sequence[str], flag: str) -> str | None:
    return next((argv[at + 1] for at in range(len(argv) - 1) if argv[at] == flag), None)


def without_option(argv: Sequence[str], flag: str) -> tuple[str, ...]:
    """Drop a flag and the word after it."""
    return tuple(word for at, word in enumerate(argv) if word != flag and (at == 0 or argv[at - 1] != flag))


def is_archiver(tool: str) -> bool:
    return re.search(r"(?:^|[/-])ar(?:-\d+)?$", tool) is not None


def link_options(argv: Sequence[str], flag: str) -> list[str]:
    """The values of -l or -L, also behind -Wl."""
    words = [part for word in argv for part in word.split(",")]
    return [value for found, value, _ in _options([word for word in words if word not in _PASS_ON], [flag]) if found]


def anchored(flags: Sequence[str], root: str) -> list[str]:
    """The flags with their relative folders and forced includes starting from `root`, for use in another folder."""
    words: list[str] = []
    for flag, value, spelled in _options(flags, (*_FORCED_FLAGS, *_FOLDER_FLAGS, "-L")):
        value = value.removeprefix("=")
        if not flag or value.startswith("/") or (flag in _FORCED_FLAGS and "/" not in value):
            words += spelled
        else:
            words += [f"{flag}{root}/{value}"] if flag in ("-I", "-L") else [flag, f"{root}/{value}"]
    return words


def preprocessor_words(flags: Sequence[str]) -> list[str]:
    """Those flags that every compiler takes alike."""
    return [
        word for flag, _, words in _options(flags, ("-D", "-U", "-I", "-isystem", "-include")) if flag for word in words
    ]
