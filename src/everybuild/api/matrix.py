"""`everybuild.matrix`."""

import shlex
from typing import Unpack

from everybuild.api.roots import project_root
from everybuild.engine.options import Options, SpaceOptions
from everybuild.engine.results import axes_of
from everybuild.engine.session import load_project, open_session, within_requirements
from everybuild.ledger.gaps import sorted_out, unchecked_of
from everybuild.model import UncheckedRegion
from everybuild.model.report import Builds
from everybuild.preprocessor.units import preprocess
from everybuild.project.matrix import by_vendor
from everybuild.report.output import StrPath
from everybuild.space import ARCH, Cond, implies, unite
from everybuild.space.names import DEFAULT_ARCH
from everybuild.space.sample import covering


def matrix(path: StrPath = ".", **keywords: Unpack[SpaceOptions]) -> Builds:
    """The space, and few whole builds that between them compile every line. Nothing is compiled."""
    options = Options.of(keywords, SpaceOptions)
    session = open_session(project_root([path], options.config)[0], options)
    session, preprocessed = within_requirements(session, preprocess(session.services, load_project(session)))
    space, unit_sources = preprocessed.space, [unit for unit in preprocessed.unit_sources.values() if unit.unit.checked]
    # A line needs one unit that compiles it, in any pass.
    lines: dict[tuple[str, int], Cond] = {}
    for region in dict.fromkeys(region for unit in unit_sources for region in unit.regions):
        unite(lines, (region.file, region.line), region.when)
    demands = [
        *dict.fromkeys(map(space.in_any_pass, dict.fromkeys(lines.values()))),
        *(r.unit.when for r in unit_sources),
    ]
    shipped = space.universe & space.among(
        ARCH, [n for n, key in enumerate(space.axes[ARCH].keys) if key == DEFAULT_ARCH]
    )
    sample = [space.pick(own) for own in by_vendor(space, shipped)]
    left = [demand for demand in demands if not any(implies(space.point(config), demand) for config in sample)]
    sample += covering(space, sorted(left, key=space.count))
    unread = [UncheckedRegion(r.unit.when, r.unit.label, r.refusal) for r in unit_sources if r.problem]
    items = [*session.unchecked, *unchecked_of(space, [*preprocessed.project.gaps, *unread])]
    return Builds(
        configurations=space.count(space.universe),
        axes=axes_of(space),
        origins=session.origins,
        default=space.describe(space.pick(space.universe)),
        builds=tuple(map(space.describe, sample)),
        flags=tuple(shlex.join(preprocessed.project.arguments(config)) for config in sample),
        unchecked=tuple(sorted_out(space, items, session.settings.build.known_gaps)[0]),
        notes=(*session.notes, *preprocessed.project.notes),
    )
