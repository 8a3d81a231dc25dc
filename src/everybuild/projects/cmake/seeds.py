"""What one configure may take from another: detecting and testing the compilers is most of the time."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from everybuild.projects.cmake.records import Trace, Traced

_DETECTED = re.compile(
    r"^CMAKE_(?:(?!MAKE_PROGRAM)\w+:FILEPATH|EXECUTABLE_FORMAT:INTERNAL|UNAME:INTERNAL)=.*\n|^OpenMP_\w+:.*\n", re.M
)
_ANSWER = re.compile(r"^(\w+):INTERNAL=.*\n", re.M)
_DEFAULT_ARCHS = re.compile(r"^(CMAKE_\w+_ARCHITECTURES):STRING=.*\n", re.M)


@dataclass(frozen=True)
class Seed:
    """A build folder in which CMake finds its compilers detected and tested, and its downloads done."""

    folder: Path
    languages: int
    answered: frozenset[str]
    checks: frozenset[tuple[str, ...]]

    def sow(self, build: Path) -> None:
        shutil.copytree(self.folder, build, symlinks=True)
        with open(build / "CMakeCache.txt", "a") as cache:
            for source in build.glob("_deps/*-src"):
                cache.write(f"FETCHCONTENT_SOURCE_DIR_{source.name.removesuffix('-src').upper()}:PATH={source}\n")

    def misleads(self, trace: Trace) -> bool:
        """Whether a kept answer was taken for another question."""
        return trace.picks_compilers or any(
            c not in self.checks and self.answered.intersection(c) for c in trace.checks
        )


def languages_in(build: Path) -> int:
    return len(list(build.glob("CMakeFiles/[0-9]*/CMake*Compiler.cmake")))


def seed_from(build: Path, folder: Path, traced: Traced, archs_given: bool) -> Seed | None:
    cache = (build / "CMakeCache.txt").read_text(errors="replace")
    # Detection also chooses a default architecture. Code that tests for one can tell when that came too early.
    defaults = [] if archs_given else list(_DEFAULT_ARCHS.finditer(cache))
    if traced.trace.picks_compilers or any((traced.configured.reads or {}).get(found[1]) for found in defaults):
        return None
    for detected in build.glob("CMakeFiles/[0-9]*.[0-9]*"):
        shutil.copytree(detected, folder / "CMakeFiles" / detected.name, ignore=shutil.ignore_patterns("CompilerId*"))
    declared = {check[0] for check in traced.trace.checks}
    fetched = {
        name for name in declared if re.fullmatch(r"[\w.-]+", name) and (build / f"_deps/{name.lower()}-src").is_dir()
    }
    for source in (f"_deps/{name.lower()}-src" for name in fetched):
        shutil.copytree(
            build / source, folder / source, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True
        )
    asked = {word for check in traced.trace.checks for word in check}
    answers = {found[1]: found[0] for found in _ANSWER.finditer(cache) if found[1] in asked}
    lines = [*_DETECTED.findall(cache), *answers.values(), *(found[0] for found in defaults)]
    (folder / "CMakeCache.txt").write_text("".join(lines) + "CMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL=1\n")
    return Seed(folder, languages_in(build), frozenset([*answers, *fetched]), frozenset(traced.trace.checks))
