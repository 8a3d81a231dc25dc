"""`everybuild.matrix`."""

from everybuild.api.session import Names, StrPath, axes_of, quick_session, unchecked_of
from everybuild.model import Events, Gap
from everybuild.model.report import Builds, BuildSystem
from everybuild.source.scan import Block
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
    survey = session.read(events)
    space, readings = survey.space, [reading for reading in survey.readings.values() if reading.unit.checked]
    # A line needs one unit that compiles it, in any pass.
    lines: dict[Block, Cond] = {}
    for summary in dict.fromkeys(summary for reading in readings for summary in reading.summaries):
        for block, where in summary.blocks:
            if block.file.name and block.texts:
                unite(lines, block, where)
    demands = [*dict.fromkeys(map(space.in_any_pass, dict.fromkeys(lines.values()))), *(r.unit.when for r in readings)]
    sample = covering(space, sorted(demands, key=space.count))
    unread = [Gap(r.unit.when, r.unit.label, r.refusal) for r in readings if r.problem]
    return Builds(
        configurations=space.count(space.universe),
        axes=axes_of(space),
        origins=session.origins,
        default=space.describe(space.pick(space.universe)),
        builds=tuple(map(space.describe, sample)),
        unchecked=(*session.unchecked, *unchecked_of(space, [*survey.project.gaps, *unread])),
        notes=(*session.notes, *survey.project.notes),
    )
