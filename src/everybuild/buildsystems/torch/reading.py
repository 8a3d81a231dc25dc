"""The recorder's log, and how to read it: the calls that setup.py made, or why it failed."""

import os
import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from msgspec import Struct

from everybuild.buildsystems.backend import ConfigureError
from everybuild.buildsystems.conventions import MISSING_DEPENDENCY
from everybuild.buildsystems.recorded import Call
from everybuild.buildsystems.torch.releases import NO_CONFIGURE_FILE
from everybuild.model import Note
from everybuild.store.copy import Copy

_GPU_LIBRARY = re.compile(r"-l((?:c10|torch)_(?:cuda|hip)\w*)")
_FORBIDS_UNDEFINED = re.compile(r"--no-undefined|-z[, ]?defs")
_DELIBERATE = re.compile(r"raise\b|assert\b|(?:sys\.)?exit\(")


class VariableRead(NamedTuple):
    """One place where the project's code read an environment variable."""

    name: str
    file: str
    line: int
    default: str


class _LoggedCall(Struct, frozen=True):
    argv: tuple[str, ...]
    cwd: str
    origin: tuple[str, int, str]


class SetupFailure(Struct, frozen=True):
    """The exception that ended setup.py."""

    kinds: tuple[str, ...]
    """The exception's class, and its bases."""
    text: str
    file: str
    line: int
    code: str
    """The line that raised it, if that is the project's own."""
    module: str | None


class SetupLog(Struct, frozen=True):
    """Everything that the recorder saw in one run of setup.py."""

    calls: tuple[_LoggedCall, ...]
    reads: tuple[VariableRead, ...]
    opened: tuple[str, ...]
    hipified: dict[str, str]
    """The source of each file that hipify made."""
    environment: tuple[str, ...]
    """The variables that the project, torch's extension code or setuptools read."""
    search_path: tuple[str, ...]
    torch: str = ""
    """Its directory; empty if it could not be imported."""
    version: str = ""
    reads_arch: bool = False
    reads_version: bool = False
    runs_git: bool = False
    reads_anything: bool = False
    delegated: tuple[str, int, str] | None = None
    """Where it would start another build system, and which."""
    failure: SetupFailure | None = None


def calls_of(log: SetupLog, steady: Callable[[str], str]) -> Iterator[Call]:
    """The logged calls, adapted to a torch without GPU code. A shared library links without the missing libraries."""
    has_macros = os.path.isfile(f"{log.torch}/include/c10/cuda/impl/cuda_cmake_macros.h")

    def is_missing(word: str) -> bool:
        library = _GPU_LIBRARY.fullmatch(word)
        return library is not None and not os.path.exists(f"{log.torch}/lib/lib{library[1]}.so")

    for call in log.calls:
        argv = [steady(word) for word in call.argv if not is_missing(word)]
        if len(argv) < len(call.argv) and _FORBIDS_UNDEFINED.search(" ".join(argv)):
            argv += ["-Xlinker", "--unresolved-symbols=ignore-all"]
        if "-c" in argv and not has_macros:
            argv.append(NO_CONFIGURE_FILE)
        yield Call(tuple(argv), call.cwd, (Note(*call.origin),))


def point_at_source(copy: Copy, hipified: str, source: str) -> None:
    """Add #line directives to a file that hipify made, so that errors name the lines that the user can edit."""
    made, original = ((copy.root / name).read_bytes().splitlines(keepends=True) for name in (hipified, source))
    name = os.fsencode(source).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    lines: list[bytes] = []
    offset = None
    for kind, first, _, start, end in SequenceMatcher(None, original, made).get_opcodes():
        continues = bool(lines) and lines[-1].rstrip().endswith(b"\\")
        if kind != "insert" and start - first != offset and not continues:
            lines.append(b'#line %d "%b"\n' % (first + 1, name))
            offset = start - first
        lines += made[start:end]
    copy.vacated(hipified).write_bytes(b"".join(lines))


def stop_of(
    log: SetupLog, failure: SetupFailure, python: str, printed: str, conceal: Callable[[str], str]
) -> ConfigureError:
    """Why setup.py failed. The project is blamed only for what the pretended GPU cannot have caused."""
    last_words = " ".join(printed.strip().splitlines()[-3:]) if "SystemExit" in failure.kinds else ""
    text = " ".join(conceal(failure.text or last_words).split())[:400]
    at = Note(failure.file, failure.line, f"{failure.kinds[0]}: {text}" if text else failure.kinds[0])
    if "ImportError" in failure.kinds:
        package = (failure.module or "torch").partition(".")[0]
        cpu = " (its CPU build is enough)" if package == "torch" else ""
        remedy = f"install {package}{cpu} for {python}, or name another Python as `python` under [build]"
        return ConfigureError(at, "machine", remedy, missing=package)
    if log.delegated:
        return ConfigureError(at, "machine", delegation(log.delegated[2]))
    stated = text or failure.code
    if _DELIBERATE.match(failure.code) and "OSError" not in failure.kinds and not MISSING_DEPENDENCY.search(stated):
        return ConfigureError(Note(at.file, at.line, stated), "requirement")
    if "NameError" in failure.kinds and failure.code:
        return ConfigureError(at, "project")
    return ConfigureError(at, "machine", "install what is missing, or set the variables it needs in [build] env")


def delegation(program: str) -> str:
    system = "cmake" if program == "cmake" else "make"
    return f"setup.py leaves the work to {program}: check that part with --build-system {system}"
