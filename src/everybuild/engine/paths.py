"""Which of a project's targets the named paths stand for, and which of its GPU sources no target reads."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from everybuild.buildsystems import ROOT_FILES
from everybuild.buildsystems.conventions import VENDORED
from everybuild.errors import EverybuildError
from everybuild.infer.files import GPU_SUFFIXES, texts_of
from everybuild.infer.tree import Tree
from everybuild.model import Target
from everybuild.plan import InputClasses
from everybuild.preprocessor import Preprocessed
from everybuild.report.style import counted, listed
from everybuild.store.cache import cache_home
from everybuild.store.checkout import Checkout

_UNIT_SUFFIXES = (*GPU_SUFFIXES, ".c", ".cc", ".cpp", ".cxx")


def lone_sources(root: Path, parts: Sequence[Path]) -> frozenset[str]:
    """The named paths, if they are source files that nothing includes. No other translation unit need then be read."""
    if not parts or not all(part.is_file() and part.suffix in _UNIT_SUFFIXES for part in parts):
        return frozenset()
    names = b"|".join(re.escape(part.name.encode(errors="replace")) for part in parts)
    included = re.compile(rb"#[ \t]*(?:include|define)[^\n]*(?:%b)\b" % names)
    if any(included.search(text) for _, text in texts_of(Checkout(root, cache_home()))):
        return frozenset()
    return frozenset(str(part.relative_to(root)) for part in parts if part.is_relative_to(root))


def chosen_targets(classes: InputClasses, parts: Sequence[Path]) -> list[Target]:
    """The units that read any of the named files and directories, and the links that take only such units."""
    project = classes.project
    units = [unit for unit in project.units if unit.checked]
    if parts:
        reads = {
            u: [project.root / (f.name or "") for f in classes.preprocessed.unit_sources[u.name].own_files]
            for u in units
        }
        for unit in units:
            reads[unit].append(project.root / unit.label)
        for part in parts if project.units else ():
            if not any(path.is_relative_to(part) for paths in reads.values() for path in paths):
                advice = _own_build(project.root, part / "any", project.build_files) or "see `sources` and `ignore`"
                raise EverybuildError(f"nothing that is checked compiles or includes {part}: {advice}")
        units = [unit for unit in units if any(path.is_relative_to(part) for path in reads[unit] for part in parts)]
    chosen = set(units)

    def wanted(link: Target) -> bool:
        taken = [unit in chosen for unit in classes.units_of(link) if unit.checked]
        return bool(taken) and all(taken)

    return [*units, *filter(wanted, project.links)]


def notes_on_the_rest(preprocessed: Preprocessed, tree: Tree) -> list[str]:
    project, by_advice = preprocessed.project, defaultdict[str, list[str]](list)
    read = {unit.label for unit in project.units} | {
        f.name for r in preprocessed.unit_sources.values() for f in r.own_files
    }
    for name in sorted(tree.names - read) if project.units else ():
        if name.endswith(GPU_SUFFIXES) and not VENDORED.search(name):
            by_advice[_own_build(project.root, project.root / name, project.build_files)].append(name)
    return [
        f"no configuration compiles {counted(len(names), 'GPU source')} ({listed(names)})"
        + (f"; {advice}" if advice else "")
        for advice, names in by_advice.items()
    ]


def _own_build(root: Path, path: Path, used: Sequence[str]) -> str:
    """Advice for the user, if the path lies below a build file that the project's build does not use."""
    for folder in (
        parent.relative_to(root) for parent in path.parents if parent != root and parent.is_relative_to(root)
    ):
        files = [folder / name for name in ROOT_FILES if (root / folder / name).is_file()]
        if files and not any(str(file) in used for file in files) and _stands_alone(root / files[0]):
            return f"{folder} has a {files[0].name} of its own: run `everybuild check` in that directory"
    return ""


def _stands_alone(file: Path) -> bool:
    return file.name != "CMakeLists.txt" or re.search(rb"(?im)^\s*project\s*\(", file.read_bytes()) is not None
