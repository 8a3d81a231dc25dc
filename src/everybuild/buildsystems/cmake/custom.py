"""The calls of GPU compilers in custom commands: plain ones, and those in a script, as FindCUDA and FindHIP write."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, takewhile
from pathlib import Path

import msgspec

from everybuild.buildsystems.recorded import Call
from everybuild.buildsystems.recorded.calls import invocation
from everybuild.model.places import SWITCHES

MAY_COMPILE = re.compile(r"nvcc|hipcc|-x ?hip|\.(?:cu|hip)\b| -P \S+\.cmake")
_IN_A_SCRIPT = re.compile(r"(?i)nvcc|hipcc")
_SEPARATORS = ("&&", "||", ";", "|")
_NO_WORK = """
macro(execute_process)
  if(NOT "${ARGV1}" STREQUAL CMAKE_COMMAND AND NOT "${ARGV}" MATCHES ";-o;")
    _execute_process(${ARGV})
  endif()
endmacro()
include("${EVERYBUILD_SCRIPT}")
"""
"""Runs a script so that it only asks questions. Its trace shows what it would have run."""


class _Traced(msgspec.Struct):
    cmd: str = ""
    args: list[str] = []


def gpu_calls(words: Sequence[str], build: Path, run: Callable[[Sequence[str], str], object]) -> Iterator[Call]:
    """The calls in the words of one shell line. `run` runs a command in a directory."""
    cwd = str(build)
    for part in (list(group) for _, group in groupby(words, _SEPARATORS.__contains__)):
        if part[0] == "cd" and part[1:]:
            cwd = os.path.join(cwd, part[1])
        elif os.path.basename(part[0]) == "cmake" and "-P" in part[:-1]:
            yield from filter(_is_for_gpu, _in_script(part, cwd, build, run))
        elif _is_for_gpu(call := Call(tuple(_without_launcher(part)), cwd)):
            yield call


def _without_launcher(words: Sequence[str]) -> Iterator[str]:
    rest = words[3:] if words[1:3] == ["-E", "env"] else words
    return takewhile(lambda word: not re.match(r"\d?>", word), rest)


def _is_for_gpu(call: Call) -> bool:
    parsed = invocation(call)
    return parsed is not None and parsed.tool in ("cuda", "rocm")


def _in_script(words: Sequence[str], cwd: str, build: Path, run: Callable[[Sequence[str], str], object]) -> list[Call]:
    at = words.index("-P")
    script, wrapper, trace = Path(cwd, words[at + 1]), build / "CMakeFiles/ask.cmake", build / "CMakeFiles/ask.log"
    if not script.is_file() or not _IN_A_SCRIPT.search(script.read_text(errors="replace")):
        return []
    wrapper.write_text(_NO_WORK)
    trace.write_text("")
    tracing = ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={trace}"]
    run([*words[:at], *tracing, f"-DEVERYBUILD_SCRIPT={script}", "-P", str(wrapper)], cwd)
    lines = (msgspec.json.decode(line, type=_Traced) for line in trace.read_text(errors="replace").splitlines())
    started = (_listed(line.args) for line in lines if line.cmd.lower() == "execute_process")
    commands = (takewhile(_is_no_keyword, argv[1:]) for argv in started if argv[:1] == ["COMMAND"])
    # FindCUDA also quotes the host's flags into one word, where no macro can take the stand-in's place.
    return [Call(tuple(word.replace(f'"{SWITCHES}"', "") for word in argv), cwd) for argv in commands]


def _listed(args: Sequence[str]) -> list[str]:
    """The trace shows a list as one argument."""
    return [word for arg in args for word in arg.split(";") if word]


def _is_no_keyword(word: str) -> bool:
    return not re.fullmatch(r"(?:RESULT|OUTPUT|ERROR|WORKING)_[A-Z_]+", word)
