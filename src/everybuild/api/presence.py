"""`everybuild.when`."""

from everybuild.api.roots import real_place
from everybuild.api.session import Names, StrPath, quick_session, unchecked_of
from everybuild.errors import EverybuildError
from everybuild.model import Events, Gap, Location, Presence
from everybuild.model.report import BuildSystem
from everybuild.source.arithmetic import Unmodelled
from everybuild.source.guards import Guards
from everybuild.space import boxes, format_condition


def when(
    file: StrPath,
    line: int,
    *,
    config: StrPath | None = None,
    toolkit: Names = None,
    arch: Names = None,
    only: str | None = None,
    build_system: BuildSystem = "auto",
    offline: bool = False,
    sandbox: bool = True,
    events: Events | None = None,
) -> Presence:
    """Say in which configurations a line is compiled. No compiler is given a file of the project's."""
    path, events = real_place(file), events or Events()
    if not path.is_file():
        raise EverybuildError(f"{file} is not a file: give a source file or header of the project's, as FILE:LINE")
    if not 1 <= line <= (count := len(path.read_bytes().splitlines())):
        raise EverybuildError(f"{file} has no line {line}: it has lines 1 to {count}")
    session = quick_session(
        file, events, config=config, toolkit=toolkit, arch=arch, only=only, offline=offline, sandbox=sandbox,
        build_system=build_system,
    )  # fmt: skip
    survey = session.read(events)
    project, space = survey.project, survey.space
    try:
        source = survey.library.file(str(path))
    except Unmodelled as error:
        raise EverybuildError(f"{error}: change that, or ask about another file") from error
    block = source.body.inner(line)
    readings = [reading for reading in survey.readings.values() if source in reading.own_files]
    guards = Guards(space, readings)
    host, device = space.sides(guards.presence(block))
    passes = {"host": host, "device": device} if any(r.has_device_code for r in readings) else {"host": host}
    # Where a unit is built in only part of the space, its build files decide too.
    gated = [note for r in readings if r.unit.when != session.matrix.usable for note in project.mentions(r.unit)]
    unread = [Gap(r.unit.when, r.unit.label, r.refusal) for r in survey.readings.values() if r.problem]
    return Presence(
        location=Location(str(path.relative_to(project.root)), line),
        condition=format_condition(space, host | device),
        compiled_in=tuple(boxes(space, host | device)),
        count=space.count(host | device),
        configurations=space.count(space.universe),
        passes={side: format_condition(space, where) for side, where in passes.items()},
        directives=(*guards.directives(source, line), *dict.fromkeys(gated[:3])),
        units=tuple(dict.fromkeys(reading.unit.label for reading in readings if block in reading.blocks)),
        unchecked=unchecked_of(space, [*project.gaps, *unread]),
    )
