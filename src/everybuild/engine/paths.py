"""Which of a project's targets the named paths stand for."""

import re
from collections.abc import Sequence
from pathlib import Path

from everybuild.buildsystems.gpu import GPU_SUFFIXES
from everybuild.buildsystems.texts import texts_of
from everybuild.errors import EverybuildError
from everybuild.ledger.files import own_build
from everybuild.model import Target
from everybuild.plan import InputClasses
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
                advice = own_build(project.root, part / "any", project.build_files) or "see `sources` and `ignore`"
                raise EverybuildError(f"nothing that is checked compiles or includes {part}: {advice}")
        units = [unit for unit in units if any(path.is_relative_to(part) for path in reads[unit] for part in parts)]
    chosen = set(units)

    def wanted(link: Target) -> bool:
        taken = [unit in chosen for unit in classes.units_of(link) if unit.checked]
        return bool(taken) and all(taken)

    return [*units, *filter(wanted, project.links)]
