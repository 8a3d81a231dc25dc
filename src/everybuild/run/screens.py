"""Cheaper forms of a compile's stages. They may reject valid code, so a failure is tried again with the real flags."""

import os
import re
from collections.abc import Callable

from everybuild.model import Phase
from everybuild.toolchains import Stage
from everybuild.toolchains.flags import without_option
from everybuild.toolchains.stages import CLANG_ACTIONS

_NO_CODE = "--no_code_gen"
_ASSEMBLED_WHOLE = 1 << 20
"""Above this size, ptxas needs longer for unoptimised PTX than it would for the optimised form."""
_MUCH_SHARED = 32 << 10
_FUNCTION = re.compile(rb"\n(?:\.(?:visible|weak) )?\.(?:entry (\w+)|func)")
_SHARED = re.compile(rb"\.shared \.align \d+ \.b8 \S+\[(\d+)\]")


def cheaper(stage: Stage, argv: tuple[str, ...], until: Phase, made: Callable[[str], bytes]) -> tuple[str, ...]:
    """The stage's command with cheaper flags. `made` returns the contents of the stage's input files."""
    tool = os.path.basename(argv[0])
    if tool == "cicc":
        return (*argv, _NO_CODE if until <= Phase.FRONT_END else "-O0")
    if tool == "ptxas":
        entries = [name for ptx in stage.needs if ptx.endswith(".ptx") for name in _kernels_to_assemble(made(ptx))]
        kept = (word for word in argv if not re.fullmatch(r"-O\d", word))
        return (*kept, "-O0", *(["--entry", ",".join(entries)] if entries else []))
    if stage.reads == "source" and "-cc1" in argv and until <= Phase.FRONT_END:
        return tuple("-fsyntax-only" if word in CLANG_ACTIONS else word for word in without_option(argv, "-o"))
    return argv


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
