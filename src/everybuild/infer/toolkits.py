"""Choose a few toolkits: the oldest and newest of each major version, and both sides of each tested version."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from itertools import groupby

from everybuild.buildsystems.texts import SOURCE, texts_of
from everybuild.infer.libraries import libraries_wanted
from everybuild.project.tooling import newer_clang_for, single_archs
from everybuild.space import ToolchainId, names
from everybuild.toolchains.libraries import installable
from everybuild.toolchains.services import Services
from everybuild.toolchains.toolbox import FALLBACK_TOOLKIT

_MOST = 8
_PACKED = re.compile(rb"CUDA\w*VERSION\s*([<>=!]=?)\s*\(?(1\d)0(\d)0\b")
_SPLIT = re.compile(rb"CUDACC_VER_MAJOR__\s*[<>=]=\s*(\d+)\W[^\n]{0,60}?CUDACC_VER_MINOR__\s*([<>=!]=?)\s*(\d+)")
_IN_CMAKE = re.compile(rb'(?i)CUDA\w*VERSION\}?"?\s+VERSION_(\w+)\s+"?(\d+)\.(\d+)')
_IN_A_SCRIPT = re.compile(rb"""(?i)(?:cuda|nvcc|version)\w*\W{0,3}\s([<>]=?)\s*[\w.]*[("']+(1\d)(?:\.|, ?)(\d)\b""")
_SPLIT_IN_A_SCRIPT = re.compile(
    rb"(?i)major\W{0,4}(?:==|-eq) ?(1\d)\b[^\n]{0,40}?minor\W{0,4}?([<>]=?|-[gl][te]) ?(\d)\b"
)
_ENDS_AT = (b">", b"<=", b"GREATER", b"LESS_EQUAL", b"-GT", b"-LE")
"""After these comparisons the named version is the last of its side."""


def inferred_toolkits(services: Services, archs: Sequence[str], used: Set[str]) -> tuple[list[str], dict[str, str]]:
    """The toolkits, and why each vendor's were chosen. `used` are the vendors for which the project has code."""
    tested: Counter[tuple[int, ...]] = Counter()
    for name, text in texts_of(services.checkout, vendored=False):
        tested.update(_boundaries(text, is_script=not SOURCE.search(name)))
    families = {names.arch_rank(member)[0] for member in single_archs(archs)} or used or {"cuda"}
    toolkits, origins = [], {}
    if "cuda" in families:
        offered = services.toolbox.offered("cuda") or [FALLBACK_TOOLKIT]
        chosen, sides = _handful(_with_libraries(services, offered), tested)
        toolkits += chosen
        origins["cuda"] = "the oldest and newest of each major version"
        if sides:
            origins["cuda"] += f"; both sides of {', '.join(sides)}, which the project tests"
    if "rocm" in families:
        found = sorted(key for key in services.toolbox.on_machine if key.platform == "rocm")
        found += newer_clang_for(services.toolbox, found, archs)
        toolkits += found or ([] if toolkits else services.toolbox.offered("rocm")[-1:])
        if found:
            origins["rocm"] = "the machine's ROCm"
    return list(map(str, toolkits)), origins


def _with_libraries(services: Services, offered: list[ToolchainId]) -> list[ToolchainId]:
    """Those for which the project's libraries can be had. A library that none can have does not count."""
    able = offered
    for package in installable(libraries_wanted(services.checkout)):
        able = [key for key in able if services.toolbox.has_library(key, package)] or able
    return able


def _boundaries(text: bytes, is_script: bool) -> Iterator[tuple[int, ...]]:
    """For each test of the toolkit's version, the first version above the boundary."""
    if is_script or b"VER" in text:
        whole, split = ((_IN_CMAKE, _IN_A_SCRIPT), _SPLIT_IN_A_SCRIPT) if is_script else ((_PACKED,), _SPLIT)
        tests = [test for pattern in whole for test in pattern.findall(text)]
        tests += [(operator, major, minor) for major, operator, minor in split.findall(text)]
        yield from ((int(major), int(minor) + (operator.upper() in _ENDS_AT)) for operator, major, minor in tests)


def _handful(offered: list[ToolchainId], tested: Counter[tuple[int, ...]]) -> tuple[list[ToolchainId], list[str]]:
    majors = [list(keys) for _, keys in groupby(offered, lambda key: key.version[0])]
    chosen, sides = {key for keys in majors for key in (keys[0], keys[-1])}, set()
    # First each oldest toolkit that is given newer code. Any older one can stand for the other side.
    for step in (0, -1):
        for boundary, _ in tested.most_common():
            below = sum(key.version < boundary for key in offered)
            if 0 < below < len(offered) and len(chosen | {offered[below + step]}) <= _MOST:
                chosen.add(offered[below + step])
                sides.add(boundary)
    return sorted(chosen), [".".join(map(str, side)) for side in sorted(sides)]
