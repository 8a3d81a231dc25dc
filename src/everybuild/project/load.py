"""The project as its build system describes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from everybuild.buildsystems.backend import Configured
from everybuild.errors import suggestion
from everybuild.model import ConfigureFailure, Events, Project, UncheckedRegion
from everybuild.model.places import SWITCHES, in_project
from everybuild.project.configures import Configures
from everybuild.project.enable_gpu import route_arch, turn_on
from everybuild.project.exhaustive import Part, explored, joined_targets
from everybuild.project.globs import is_ignored
from everybuild.project.matrix import Matrix, by_vendor, likely_bases, linker_gaps
from everybuild.project.requests import Requests
from everybuild.project.sampled.model import Model
from everybuild.settings import Settings
from everybuild.space import Cond, Space
from everybuild.space.language import is_switch, values_that_are_on
from everybuild.space.sample import combinations
from everybuild.toolchains.services import Services

_MOST_CONFIGURES = {False: 64, True: 2048}
"""With more configures than this, the build is learned from samples. The key is whether the depth is `exact`."""


def asked_project(
    services: Services, settings: Settings, matrix: Matrix, configures: Configures, exact: bool, events: Events
) -> Project:
    space, backend, requests = matrix.space, configures.backend, Requests(configures, settings, matrix)
    gaps = [*matrix.gaps, *linker_gaps(matrix, services.toolbox)]
    whole = matrix.usable & ~space.any(gap.when for gap in gaps)
    events.status(f"asking {backend.title} about the default configuration")
    firsts = [_prepared(requests, own) for own in by_vendor(space, whole)]
    gaps += [UncheckedRegion(whole, item.what, item.why, whole=False) for item in dict.fromkeys(configures.unchecked)]
    requests = Requests(configures, settings, replace(matrix, space=(space := _with_defaults(space, firsts))))
    options = [at for at in requests.options if not exact or any(requests.read_axes(first, [at]) for first in firsts)]
    most = _MOST_CONFIGURES[exact]
    model = None
    if next(islice(combinations(space, whole, [*requests.always_read, *options]), most, None), None) is None:
        parts = explored(requests, whole, events)
        targets = joined_targets(requests, parts)
    else:
        model = Model(requests, whole, services.store, events)
        parts, targets = model.parts, model.targets
        if exact:
            why = f"it has more than {most:,} configures, so it was learned from samples: narrow the space"
            gaps.append(UncheckedRegion(whole, backend.file, why, whole=False))
    answers = [configured for _, configured in parts]
    failures = tuple(_failures(parts, configures, gaps, settings.is_open))
    sources = {name: in_project(target.source or "") or "\0" for name, target in targets.items()}
    ignored = {name for name, source in sources.items() if is_ignored(source, settings.build.ignore)}
    return Project(
        services.root,
        _with_defaults(space, answers),
        {name: replace(target, checked=False) if name in ignored else target for name, target in targets.items()},
        matrix.switches,
        requests.script,
        refusals=failures,
        gaps=tuple(gaps),
        notes=(*configures.notes.values(), *_notes(requests, answers)),
        generated=frozenset(path for configured in answers for path in configured.generated),
        build_files=tuple(dict.fromkeys(file for configured in answers for file in configured.build_files)),
        is_inferred=settings.is_open,
        real_job=model.job if model else None,
        surprises=model.surprises if model else [],
    )


def _prepared(requests: Requests, whole: Cond) -> Configured:
    request = requests.request(next(likely_bases(requests.space, whole)))
    turn_on(requests.configures, request)
    route_arch(requests.configures, request)
    return requests.configures.ask(request)


def _failures(
    parts: Sequence[Part], configures: Configures, gaps: list[UncheckedRegion], is_open: bool
) -> Iterator[ConfigureFailure]:
    """The configures that the project itself makes fail. Any other reason not to build is added to `gaps`."""
    some_configure = any(not configured.stop for _, configured in parts)
    for when, configured in parts:
        gaps += [UncheckedRegion(when, what, why, whole=False) for what, why in configured.skipped.items()]
        if not (stop := configured.stop):
            continue
        deliberate = stop.blame != "project"
        is_own = stop.blame in ("project", "requirement") or (stop.blame == "gpu" and is_open)
        if is_own and (some_configure or deliberate):
            yield ConfigureFailure(when, stop.at, configures.backend.title, deliberate)
        else:
            gaps.append(UncheckedRegion(when, configures.backend.file, configures.why_stopped(stop)))


def _notes(requests: Requests, answers: Sequence[Configured]) -> Iterator[str]:
    """Notes on denied writes, and on axes that do not reach the build and so do not check what the user expects."""
    if denied := sorted({path for configured in answers for path in configured.denied}):
        more = f" and {len(denied) - 3} more" if len(denied) > 3 else ""
        yield f"the build scripts went on after the sandbox denied a write to {', '.join(denied[:3])}{more}"
    edges = [edge for configured in answers for edge in configured.edges if edge.source]
    if requests.matrix.switches and (unreached := [edge for edge in edges if SWITCHES not in edge.argv]):
        source = (unreached[0].source or "").rpartition("}/")[2]
        yield f"the macro axes do not reach {source}: the build files overwrite the flags that they are given"
    declared = {option.name for configured in answers for option in configured.options}
    for name in dict.fromkeys(requests.space.axes[at].setting for at in requests.options):
        if edges and name not in declared and not any(configured.has_read(name) for configured in answers):
            hint = f"; {suggestion(name, sorted(declared))}" if declared else ""
            yield f"the build files never read the option {name}{hint}"[:300]


def _with_defaults(space: Space, answers: Sequence[Configured]) -> Space:
    """The space, with each option's default as the project declares it."""
    declared = {option.name: option for configured in reversed(answers) for option in configured.options}
    chosen = {}
    for at in space.with_role("option", "member"):
        axis = space.axes[at]
        if not (option := declared.get(axis.setting)):
            continue
        default = option.chosen if option.is_list else tuple(filter(None, option.values[0].split(";")))
        if axis.role == "member":
            chosen[at] = int(bool(default) and axis.member not in default)
        elif ";".join(default) in axis.keys:
            chosen[at] = axis.keys.index(";".join(default))
        elif is_switch(axis):
            alike = (n for n in range(len(axis.keys)) if (n in values_that_are_on(axis)) == (default == ("ON",)))
            chosen[at] = next(alike, 0)
    return space.with_default(space.changed(space.default, chosen))
