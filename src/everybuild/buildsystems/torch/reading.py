"""From the recorder's log to edges, generated files, or the reason why there are none."""

import os
import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

from everybuild.buildsystems.backend import ConfigureError
from everybuild.buildsystems.recorded import Call
from everybuild.buildsystems.torch.records import SetupFailure, SetupLog
from everybuild.model import Note
from everybuild.store.copy import Copy

_GPU_LIBRARY = re.compile(r"-l((?:c10|torch)_(?:cuda|hip)\w*)")
_FORBIDS_UNDEFINED = re.compile(r"--no-undefined|-z[, ]?defs")
_LACKING = re.compile(r"(?i)not (?:be )?found|(?:could|can) ?n[o']t (?:find|locate)|submodule|install|missing|exist")
_DELIBERATE = re.compile(r"raise\b|assert\b|(?:sys\.)?exit\(")


def calls_of(log: SetupLog, steady: Callable[[str], str]) -> Iterator[Call]:
    """As a torch without GPU code can follow them. A shared library links without the libraries that it lacks."""
    has_macros = os.path.isfile(f"{log.torch}/include/c10/cuda/impl/cuda_cmake_macros.h")

    def is_lacking(word: str) -> bool:
        library = _GPU_LIBRARY.fullmatch(word)
        return library is not None and not os.path.exists(f"{log.torch}/lib/lib{library[1]}.so")

    for call in log.calls:
        argv = [steady(word) for word in call.argv if not is_lacking(word)]
        if len(argv) < len(call.argv) and _FORBIDS_UNDEFINED.search(" ".join(argv)):
            argv += ["-Xlinker", "--unresolved-symbols=ignore-all"]
        if "-c" in argv and not has_macros:
            argv.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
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
    """The project is blamed only for what cannot come of the pretended GPU."""
    last_words = " ".join(printed.strip().splitlines()[-3:]) if "SystemExit" in failure.kinds else ""
    text = " ".join(conceal(failure.text or last_words).split())[:400]
    at = Note(failure.file, failure.line, f"{failure.kinds[0]}: {text}" if text else failure.kinds[0])
    if "ImportError" in failure.kinds:
        package = (failure.module or "torch").partition(".")[0]
        cpu = " (its CPU build is enough)" if package == "torch" else ""
        way_out = f"install {package}{cpu} for {python}, or name another Python as `python` under [build]"
        return ConfigureError(at, "machine", way_out)
    if log.delegated:
        return ConfigureError(at, "machine", delegation(log.delegated[2]))
    if _DELIBERATE.match(failure.code) and "OSError" not in failure.kinds and not _LACKING.search(text):
        return ConfigureError(Note(at.file, at.line, text or failure.code), "requirement")
    if "NameError" in failure.kinds and failure.code:
        return ConfigureError(at, "project")
    return ConfigureError(
        at, "machine", "install what it lacks, or set the variables that it wants in `env` under [build]"
    )


def delegation(program: str) -> str:
    system = "cmake" if program == "cmake" else "make"
    return f"setup.py leaves the work to {program}: check that part with --build-system {system}"
