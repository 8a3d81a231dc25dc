"""`everybuild.when`."""

from typing import Unpack

from everybuild.api.roots import project_root, real_place
from everybuild.engine.options import Options, SpaceOptions
from everybuild.engine.session import load_project, open_session, read_project, within_requirements
from everybuild.errors import EverybuildError
from everybuild.ledger.gaps import sorted_out, unchecked_of
from everybuild.model import Location, Presence, UncheckedRegion
from everybuild.preprocessor.guards import Guards
from everybuild.preprocessor.limits import Unmodelled
from everybuild.report.output import StrPath
from everybuild.space import boxes, format_condition


def when(file: StrPath, line: int, **keywords: Unpack[SpaceOptions]) -> Presence:
    """Say in which configurations a line is compiled. No compiler is given a file of the project's."""
    path = real_place(file)
    if not path.is_file():
        raise EverybuildError(f"{file} is not a file: give a source file or header of the project's, as FILE:LINE")
    if not 1 <= line <= (count := len(path.read_bytes().splitlines())):
        raise EverybuildError(f"{file} has no line {line}: it has lines 1 to {count}")
    options = Options.of(keywords, SpaceOptions)
    session = open_session(project_root([file], options.config)[0], options)
    session, preprocessed = within_requirements(session, read_project(session, load_project(session)))
    project, space = preprocessed.project, preprocessed.space
    try:
        source = preprocessed.library.file(str(path))
    except Unmodelled as error:
        raise EverybuildError(f"{error}: change that, or ask about another file") from error
    block = source.body.inner(line)
    unit_sources = [
        unit_source for unit_source in preprocessed.unit_sources.values() if source in unit_source.own_files
    ]
    guards = Guards(space, unit_sources)
    host, device = space.sides(guards.presence(block))
    passes = {"host": host, "device": device} if any(r.has_device_code for r in unit_sources) else {"host": host}
    # Where a unit is built in only part of the space, its build files decide too.
    gated = [
        note
        for r in unit_sources
        if not r.unit.user and r.unit.when != session.matrix.usable
        for note in project.mentions(r.unit)
    ]
    unread = [
        UncheckedRegion(r.unit.when, r.unit.label, r.refusal) for r in preprocessed.unit_sources.values() if r.problem
    ]
    known_gaps = session.settings.build.known_gaps
    return Presence(
        location=Location(str(path.relative_to(project.root)), line),
        condition=format_condition(space, host | device),
        compiled_in=tuple(boxes(space, host | device)),
        count=space.count(host | device),
        configurations=space.count(space.universe),
        passes={side: format_condition(space, where) for side, where in passes.items()},
        directives=(*guards.directives(source, line), *dict.fromkeys(gated[:3])),
        units=tuple(
            dict.fromkeys(unit_source.unit.label for unit_source in unit_sources if block in unit_source.blocks)
        ),
        unchecked=tuple(sorted_out(space, unchecked_of(space, [*project.gaps, *unread]), known_gaps)[0]),
    )
