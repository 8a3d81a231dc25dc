"""The project as its build system describes it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from everybuild.errors import suggestion
from everybuild.model import Events, Gap, Project, Refusal
from everybuild.model.places import SWITCHES, in_project
from everybuild.projects.backend import Backend, Configured
from everybuild.projects.explore import Part, explored, joined_targets
from everybuild.projects.globs import is_ignored
from everybuild.projects.inquiry import Inquiry, why_stopped
from everybuild.projects.learned import Model
from everybuild.projects.matrix import Matrix, by_vendor, likely_bases, linker_gaps
from everybuild.projects.questions import Questions
from everybuild.settings import Settings
from everybuild.space import Cond, Space
from everybuild.space.language import is_switch, values_that_are_on
from everybuild.space.sample import combinations
from everybuild.toolchains.site import Site

_MOST_CONFIGURES = {False: 64, True: 2048}
"""Beyond so many the build is learned from samples; at depth `exact`, only beyond the second."""
_PERHAPS_LACKING = re.compile(r"(?i)unable to|install|missing")


def asked_project(
    site: Site, settings: Settings, matrix: Matrix, inquiry: Inquiry, exact: bool, events: Events
) -> Project:
    space, backend, questions = matrix.space, inquiry.backend, Questions(inquiry, settings, matrix)
    gaps = [*matrix.gaps, *linker_gaps(matrix, site.toolbox)]
    whole = matrix.usable & ~space.any(gap.when for gap in gaps)
    events.status(f"asking {backend.title} about the default configuration")
    firsts = [_prepared(questions, own) for own in by_vendor(space, whole)]
    gaps += [Gap(whole, item.what, item.why, whole=False) for item in dict.fromkeys(inquiry.unchecked)]
    _adopt_defaults(space, firsts)
    options = [at for at in questions.options if not exact or any(questions.read_axes(first, [at]) for first in firsts)]
    most = _MOST_CONFIGURES[exact]
    model = None
    if next(islice(combinations(space, whole, [*questions.always_read, *options]), most, None), None) is None:
        parts = explored(questions, whole, events)
        targets = joined_targets(questions, parts)
    else:
        model = Model(questions, whole, site.toolbox.files.store, events)
        parts, targets = model.parts, model.targets
        if exact:
            why = f"it has more than {most:,} configures, so it was learned from samples: narrow the space"
            gaps.append(Gap(whole, backend.file, why, whole=False))
    answers = [configured for _, configured in parts]
    _adopt_defaults(space, answers)
    refusals = list(_refusals(parts, backend, gaps, settings.is_open))
    ignored = {
        name for name, t in targets.items() if is_ignored(in_project(t.source or "") or "\0", settings.build.ignore)
    }
    return Project(
        site.root,
        space,
        {name: replace(target, checked=False) if name in ignored else target for name, target in targets.items()},
        matrix.switches,
        questions.script,
        refusals=tuple(refusals),
        gaps=tuple(gaps),
        notes=(*inquiry.notes, *_notes(questions, answers)),
        generated=frozenset(path for configured in answers for path in configured.generated),
        build_files=tuple(dict.fromkeys(file for configured in answers for file in configured.build_files)),
        is_inferred=settings.is_open,
        real_job=model.job if model else None,
        surprises=model.surprises if model else [],
    )


def _prepared(questions: Questions, whole: Cond) -> Configured:
    request = questions.request(next(likely_bases(questions.space, whole)))
    questions.inquiry.turn_on(request)
    questions.inquiry.route_arch(request)
    return questions.inquiry.ask(request)


def _refusals(parts: Sequence[Part], backend: Backend, gaps: list[Gap], is_open: bool) -> Iterator[Refusal]:
    """Where the build files stop by their own doing. What else keeps something from being built goes to `gaps`."""
    some_configure = any(not configured.stop for _, configured in parts)
    for when, configured in parts:
        gaps += [Gap(when, what, why, whole=False) for what, why in configured.skipped.items()]
        if not (stop := configured.stop):
            continue
        deliberate = stop.blame != "project"
        is_own = stop.blame in ("project", "requirement") or (stop.blame == "gpu" and is_open)
        if is_own and (some_configure or (deliberate and not _PERHAPS_LACKING.search(stop.at.note))):
            yield Refusal(when, stop.at, backend.title, deliberate)
        else:
            gaps.append(Gap(when, backend.file, why_stopped(backend, stop)))


def _notes(questions: Questions, answers: Sequence[Configured]) -> Iterator[str]:
    """An axis that does not reach the build is checked, but not in the way that the user thinks."""
    if denied := sorted({path for configured in answers for path in configured.denied}):
        more = f" and {len(denied) - 3} more" if len(denied) > 3 else ""
        yield f"the build scripts went on after the sandbox denied a write to {', '.join(denied[:3])}{more}"
    edges = [edge for configured in answers for edge in configured.edges if edge.source]
    if questions.matrix.switches and (deaf := [edge for edge in edges if SWITCHES not in edge.argv]):
        source = (deaf[0].source or "").rpartition("}/")[2]
        yield f"the macro axes do not reach {source}: the build files overwrite the flags that they are given"
    declared = {option.name for configured in answers for option in configured.options}
    for name in dict.fromkeys(questions.space.axes[at].setting for at in questions.options):
        if edges and name not in declared and not any(configured.has_read(name) for configured in answers):
            hint = f"; {suggestion(name, sorted(declared))}" if declared else ""
            yield f"the build files never read the option {name}{hint}"[:300]


def _adopt_defaults(space: Space, answers: Sequence[Configured]) -> None:
    """The default configuration has the options as the project declares them."""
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
    space.default = space.changed(space.default, chosen)
