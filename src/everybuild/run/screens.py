"""Cheaper forms of a compile's stages. They may reject valid code, so a failure is tried again with the real flags."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from everybuild.model import Phase
from everybuild.toolchains import Stage
from everybuild.toolchains.flags import without_option
from everybuild.toolchains.stages import CLANG_ACTIONS

_NO_CODE = "--no_code_gen"
_LINE_INFO = "-generate-line-info"
_ASSEMBLED_WHOLE = 1 << 20
"""Above this size, ptxas needs longer for unoptimised PTX than it would for the optimised form."""
_MUCH_SHARED = 32 << 10
_FUNCTION = re.compile(rb"\n(?:\.(?:visible|weak) )?\.(?:entry (\w+)|func)")
_SHARED = re.compile(rb"\.shared \.align \d+ \.b8 \S+\[(\d+)\]")
_LOCATION = re.compile(rb"\.loc\s(\d+ \d+)")
_CALL_SITE = re.compile(rb"inlined_at (\d+ \d+)")
_FILE = re.compile(rb'\.file\s(\d+) "([^"\n]*)"')


def cheaper(stage: Stage, argv: tuple[str, ...], until: Phase, made: Callable[[str], bytes]) -> tuple[str, ...]:
    """The stage's command with cheaper flags. `made` returns the contents of the stage's input files."""
    tool = os.path.basename(argv[0])
    if tool == "cicc":
        traced = () if {"-g", _LINE_INFO}.intersection(argv) else (_LINE_INFO,)
        return (*argv, _NO_CODE) if until <= Phase.FRONT_END else (*argv, "-O0", *traced)
    if tool == "ptxas":
        entries = [name for ptx in stage.needs if ptx.endswith(".ptx") for name in _kernels_to_assemble(made(ptx))]
        kept = (word for word in argv if not re.fullmatch(r"-O\d", word))
        return (*kept, "-O0", *(["--entry", ",".join(entries)] if entries else []))
    if stage.reads == "source" and "-cc1" in argv and until <= Phase.FRONT_END:
        return tuple("-fsyntax-only" if word in CLANG_ACTIONS else word for word in without_option(argv, "-o"))
    # The host compiler's optimisers decide which symbols an object has, and give warnings of their own.
    if stage.reads == "depfile" and until < Phase.LINK and not any(word.startswith("-Werror") for word in argv):
        return (*argv, "-fsyntax-only")
    return argv


def links_device_code(stages: Iterable[Stage]) -> bool:
    """Whether the object's device code is linked too. A link then needs all of it, as the real flags make it."""
    return any({"--device-c", "--compile-only", "-lto", "-gen-lto"}.intersection(stage.argv) for stage in stages)


def lines_with_code(ptx: bytes) -> Iterator[tuple[str, set[int]]]:
    """Each source file in the PTX's line information, with its lines."""
    lines: defaultdict[bytes, set[int]] = defaultdict(set)
    for place in {*_LOCATION.findall(ptx), *_CALL_SITE.findall(ptx)}:
        number, line = place.split()
        lines[number].add(int(line))
    return ((os.fsdecode(path), lines[number]) for number, path in _FILE.findall(ptx))


def has_passed(argv: tuple[str, ...], code: int, output: str) -> bool:
    """Whether a stage succeeded. When told to generate no code, cicc exits with 1 and no error message."""
    return not code or (code == 1 and _NO_CODE in argv and not re.search(r"(?i)\berror\b", output))


def _kernels_to_assemble(ptx: bytes) -> list[str]:
    """The kernels to assemble, or [] for all. ptxas still checks the instructions and calls of the others."""
    if len(ptx) <= _ASSEMBLED_WHOLE:
        return []
    head, *parts = _FUNCTION.split(ptx)
    kernels = {name.decode(): body for name, body in zip(parts[::2], parts[1::2], strict=True) if name}
    common = _shared(head) + sum(_shared(body) for name, body in zip(parts[::2], parts[1::2], strict=True) if not name)
    large = [name for name, body in kernels.items() if common + _shared(body) > _MUCH_SHARED]
    return large or sorted(kernels, key=lambda name: len(kernels[name]))[:1]


def _shared(ptx: bytes) -> int:
    return sum(map(int, _SHARED.findall(ptx)))
