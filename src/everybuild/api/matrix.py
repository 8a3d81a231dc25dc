"""`everybuild.matrix`."""

from everybuild.engine.session import Names, StrPath, axes_of, quick_session, unchecked_of
from everybuild.model import Events, UncheckedRegion
from everybuild.model.report import Builds, BuildSystem
from everybuild.preprocessor.scan import Block
from everybuild.space import Cond, unite
from everybuild.space.sample import covering


def matrix(
    path: StrPath = ".",
    *,
    config: StrPath | None = None,
    toolkit: Names = None,
    arch: Names = None,
    only: str | None = None,
    build_system: BuildSystem = "auto",
    offline: bool = False,
    sandbox: bool = True,
    events: Events | None = None,
) -> Builds:
    """The space, and few whole builds that between them compile every line. Nothing is compiled."""
    events = events or Events()
    session = quick_session(
        path, events, config=config, toolkit=toolkit, arch=arch, only=only, offline=offline, sandbox=sandbox,
        build_system=build_system,
    )  # fmt: skip
    preprocessed = session.read(events)
    space, unit_sources = (
        preprocessed.space,
        [unit_source for unit_source in preprocessed.unit_sources.values() if unit_source.unit.checked],
    )
    # A line needs one unit that compiles it, in any pass.
    lines: dict[Block, Cond] = {}
    for summary in dict.fromkeys(summary for unit_source in unit_sources for summary in unit_source.summaries):
        for block, where in summary.blocks:
            if block.file.name and block.texts:
                unite(lines, block, where)
    demands = [
        *dict.fromkeys(map(space.in_any_pass, dict.fromkeys(lines.values()))),
        *(r.unit.when for r in unit_sources),
    ]
    sample = covering(space, sorted(demands, key=space.count))
    unread = [UncheckedRegion(r.unit.when, r.unit.label, r.refusal) for r in unit_sources if r.problem]
    return Builds(
        configurations=space.count(space.universe),
        axes=axes_of(space),
        origins=session.origins,
        default=space.describe(space.pick(space.universe)),
        builds=tuple(map(space.describe, sample)),
        unchecked=(*session.unchecked, *unchecked_of(space, [*preprocessed.project.gaps, *unread])),
        notes=(*session.notes, *preprocessed.project.notes),
    )
