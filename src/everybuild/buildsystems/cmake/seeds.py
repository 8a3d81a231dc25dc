"""Reuse CMake's detection of the compilers, which takes most of a configure's time, for later configures."""

import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from everybuild.buildsystems.backend import Configured
from everybuild.buildsystems.cmake.trace import Trace
from everybuild.store import key_of

_DETECTED = re.compile(
    r"^CMAKE_(?:(?!MAKE_PROGRAM)\w+:FILEPATH|EXECUTABLE_FORMAT:INTERNAL|UNAME:INTERNAL)=.*\n|^OpenMP_\w+:.*\n", re.M
)
_ANSWER = re.compile(r"^(\w+):INTERNAL=.*\n", re.M)
_DEFAULT_ARCHS = re.compile(r"^(CMAKE_\w+_ARCHITECTURES):STRING=.*\n", re.M)


class Detection(NamedTuple):
    """The keys of everything that affects how CMake detects the compilers."""

    host: str
    toolkit: str
    archs_given: bool

    @classmethod
    def of(cls, variables: Mapping[str, str], host: str, toolkit: str) -> "Detection":
        relevant = {name: value for name, value in variables.items() if re.match("CMAKE_(?!BUILD_TYPE)", name)}
        archs = [relevant.pop(name) for name in list(relevant) if name.endswith("ARCHITECTURES")]
        return cls(key_of(variables=sorted(relevant.items()), host=host), toolkit, bool(archs))


@dataclass(frozen=True)
class Seed:
    """A build directory in which CMake finds its compilers detected and tested, and its downloads done."""

    directory: Path
    size: int
    """How many languages and downloads it holds."""
    answered: frozenset[str]
    checks: frozenset[tuple[str, ...]]
    has_no_archs: bool = False
    """It has no default architecture, which detecting the GPU compiler would have chosen."""
    host_only: bool = False
    """It was made with another CUDA toolkit."""

    def copy_to(self, build: Path) -> None:
        left_out = shutil.ignore_patterns("CMakeCUDACompiler.cmake") if self.host_only else None
        shutil.copytree(self.directory, build, symlinks=True, ignore=left_out)
        lines = (build / "CMakeCache.txt").read_text().splitlines(keepends=True)
        if self.host_only:
            lines = [line for line in lines if "CUDA" not in line and line.partition(":")[0] not in self.answered]
        for source in build.glob("_deps/*-src"):
            lines.append(f"FETCHCONTENT_SOURCE_DIR_{source.name.removesuffix('-src').upper()}:PATH={source}\n")
        (build / "CMakeCache.txt").write_text("".join(lines))

    def misleads(self, trace: Trace) -> bool:
        """Whether the configure may have used a result from the seed that does not apply to it."""
        return (
            trace.picks_compilers
            or (self.has_no_archs and trace.leaves_archs_open)
            or any(check not in self.checks and self.answered.intersection(check) for check in trace.checks)
        )


class Seeds:
    """The seeds of one run, each made from a finished configure."""

    def __init__(self, new_directory: Callable[[], Path]) -> None:
        self._new_directory = new_directory
        self._made: dict[Detection, Seed] = {}
        self._leaves_archs_open = False

    def nearest(self, detection: Detection) -> Seed | None:
        if own := self._made.get(detection):
            return own
        sibling = self._made.get(detection._replace(archs_given=not detection.archs_given))
        if sibling and (detection.archs_given or not self._leaves_archs_open):
            return replace(sibling, has_no_archs=not detection.archs_given)
        others = (seed for known, seed in list(self._made.items()) if known.host == detection.host)
        return next((replace(seed, host_only=True, size=0, has_no_archs=False) for seed in others), None)

    def learn(self, detection: Detection, used: Seed | None, build: Path, trace: Trace, configured: Configured) -> None:
        """Keep what a configure has detected beyond its seed. The first one may have had the GPU language off."""
        self._leaves_archs_open |= not detection.archs_given and trace.leaves_archs_open
        is_detected = not (stop := configured.stop) or bool(stop.missing) or stop.blame == "requirement"
        is_fuller = is_detected and _size_of(build) > (used.size if used else 0)
        if is_fuller and (seed := _seed_from(build, self._new_directory(), trace, configured, detection.archs_given)):
            self._made[detection] = seed


def _size_of(build: Path) -> int:
    return len([*build.glob("CMakeFiles/[0-9]*/CMake*Compiler.cmake"), *build.glob("_deps/*-src")])


def _seed_from(build: Path, directory: Path, trace: Trace, configured: Configured, archs_given: bool) -> Seed | None:
    cache = (build / "CMakeCache.txt").read_text(errors="replace")
    # Detection also chooses a default architecture. Code that tests for one can tell when that came too early.
    defaults = [] if archs_given else list(_DEFAULT_ARCHS.finditer(cache))
    if trace.picks_compilers or any((configured.reads or {}).get(found[1]) for found in defaults):
        return None
    for detected in build.glob("CMakeFiles/[0-9]*.[0-9]*"):
        shutil.copytree(
            detected, directory / "CMakeFiles" / detected.name, ignore=shutil.ignore_patterns("CompilerId*")
        )
    declared = {check[0] for check in trace.checks if re.fullmatch(r"[\w.-]+", check[0])}
    fetched = {name for name in declared if (build / f"_deps/{name.lower()}-src").is_dir()}
    for source in {f"_deps/{name.lower()}-src" for name in fetched}:
        shutil.copytree(build / source, directory / source, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    asked = {word for check in trace.checks for word in check}
    answers = {found[1]: found[0] for found in _ANSWER.finditer(cache) if found[1] in asked}
    lines = [*_DETECTED.findall(cache), *answers.values(), *(found[0] for found in defaults)]
    (directory / "CMakeCache.txt").write_text("".join(lines) + "CMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL=1\n")
    checks = frozenset(trace.checks)
    return Seed(directory, _size_of(build), frozenset([*answers, *fetched]), checks, not archs_given and not defaults)
