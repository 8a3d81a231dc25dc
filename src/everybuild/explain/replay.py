"""Build what a log's errors need and no more: first their own step, then their extent, then the ways around them."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, takewhile

from msgspec.structs import replace

from everybuild.diagnose.causes import Cause, causes_of
from everybuild.diagnose.locate import Error
from everybuild.engine.estimate import plan_of
from everybuild.engine.executor import Executor
from everybuild.engine.options import Options
from everybuild.engine.planning import PlannedWork
from everybuild.engine.results import Progress, report_of
from everybuild.engine.scope import Scope
from everybuild.engine.session import Session, load_project
from everybuild.explain.logs.matching import Matcher
from everybuild.explain.logs.placing import differences, logged_condition, most_alike
from everybuild.explain.logs.remedies import ConfigChange, changes
from everybuild.model import Events, Finding, Note, Phase, Report, Target
from everybuild.model.explanation import FailedStep, Remedy, Setup
from everybuild.model.report import Depth, Ending
from everybuild.plan import InputClasses, Planner, Task
from everybuild.plan.policy import COUNTED_UP_TO
from everybuild.preprocessor.units import Needs, preprocess
from everybuild.rules.prediction import PredictedCause, Prediction, predict
from everybuild.run import Builder, Scheduler
from everybuild.space import ARCH, Cond, Config, implies
from everybuild.toolchains.services import Services

_ALL_CLASSES_UP_TO = 48
"""At `cover`, a cause gets its exact condition if that takes no more compiles than these."""
_WHOLE_UP_TO = 12
"""A remedy is verified on the whole project if that has no more targets than these, else on those that failed."""


class _ProgressOnly(Events):
    """Passes on only the progress: errors that the log does not show are not announced."""

    def __init__(self, events: Events) -> None:
        self.events = events

    def progress(self, finished: int, planned: int, seconds_left: float | None) -> None:
        self.events.progress(finished, planned, seconds_left)


class Replay:
    """Rebuilds the failed steps of a log in the project."""

    def __init__(self, session: Session, steps: Sequence[FailedStep], options: Options):
        self.steps, self.depth, self.services = steps, options.depth, session.services
        # What an #error forbids stays in the space, since the log may show just that.
        project = load_project(session, exact=self.depth == "exact")
        source, self.space = preprocess(self.services, project, Needs(options.classes)), project.space
        self.matcher = Matcher(source)
        self.logged = [logged_condition(self.space, step.configuration)[0] for step in steps]
        self.named = [self.matcher.targets(step) for step in steps]
        # Each class's witness is then as near to the log's configuration as it can be.
        configs = (config for _, config in self._as_logged(0, self.named[0]))
        self.space = self.space.with_default(next(configs, self.space.pick(self.logged[0])))
        self.project = dataclasses.replace(project, space=self.space)
        self.preprocessed = dataclasses.replace(source, project=self.project)
        self.classes = InputClasses(self.project, self.preprocessed)
        self.session = dataclasses.replace(session, matrix=dataclasses.replace(session.matrix, space=self.space))
        quiet = Services(self.services.root, self.services.toolbox, _ProgressOnly(options.events))
        self.executor = Executor(quiet, self.classes, Scheduler(Builder(self.services)))
        self.planner, self.evidence = Planner(self.classes, [], "quick"), self.executor.evidence
        self._built = Counter[Target]()
        self._predicted: dict[PredictedCause, int] = {}
        """The predictions that resemble an error of the log's, each with the number of its step."""
        self.remedies: list[tuple[Cause, ConfigChange, list[Target], bool]] = []

    def report(self, stopped: Ending, seconds: float) -> Report:
        summary = plan_of(self.services, self.planner, self._built, self.services.processes.jobs)
        prediction, work = Prediction(list(self._predicted), [], [], []), PlannedWork(self.planner, summary, (), ())
        return report_of(Progress(self.session, Scope(), prediction, work, self.executor), self.depth, stopped, seconds)

    def _build(self, tasks: Iterable[Task], count: int) -> None:
        def counted() -> Iterator[Task]:
            for task in tasks:
                self._built[task.target] += 1
                yield task

        self.executor.run(counted(), count)
        self.executor.planned = self.executor.finished

    def _try(self, number: int, tasks: Iterable[Task]) -> None:
        """Build tasks until the step's error appears. The first runs alone, since it is the likeliest."""
        fresh = (task for task in tasks if not implies(task.when, self._settled(task.target, task.until)))
        wanted = takewhile(lambda _: not self.is_reproduced(number), fresh)
        if first := next(wanted, None):
            self._build([first], 1)
            self._build(wanted, 0)

    def _settled(self, target: Target, phase: Phase) -> Cond:
        return self.evidence.reached(target, phase) | self._failed(target)

    def _failed(self, target: Target | None = None) -> Cond:
        return self.space.any(
            seen.task.when for seen in self.evidence.failed_stages if target in (None, seen.task.target)
        )

    def _shows(self, step: FailedStep, error: Error) -> bool:
        return self.matcher.shows(step, error.kind, error.text, error.subject, [error.at, *error.related])

    def is_reproduced(self, number: int) -> bool:
        step = self.steps[number]
        if step.action == "configure":
            return any(self._is_logged_stop(refusal.at) for refusal in self.project.refusals)
        return any(self._shows(step, error) for seen in self.evidence.failed_stages for error in seen.errors)

    def _is_logged_stop(self, at: Note) -> bool:
        places = (place for step in self.steps if step.action == "configure" for place in step.errors[0].places)
        return any(at.line == place.line and at.file in self.matcher.paths.find(place.file) for place in places)

    def _as_logged(self, number: int, targets: Iterable[Target]) -> Iterator[tuple[Target, Config]]:
        """Each target in the log's configuration, once for each of its architectures, the one that it blames first."""
        step, space, keys = self.steps[number], self.space, self.space.axes[ARCH].keys
        blamed = [*(error.arch for error in step.errors), *step.configuration.archs, "+".join(step.configuration.archs)]
        parts = [self.logged[number] & space.cells[ARCH][keys.index(a)] for a in dict.fromkeys(blamed) if a in keys]
        for target in targets:
            for part in [part for part in parts if part.satisfiable()] or [self.logged[number]]:
                if (where := most_alike(space, target, part, step.configuration)).satisfiable():
                    yield target, space.pick(where)

    def _suspects(self, number: int) -> list[Target]:
        step = self.steps[number]
        every = self.project.links if step.action == "link" else [unit for unit in self.project.units if unit.checked]
        return self.named[number] or ([] if step.action == "configure" else every)

    def reproduce(self) -> None:
        """Build the log's own steps, in its own configuration."""
        for number in range(len(self.steps)):
            self._try(number, (self.classes.task_at(*pair) for pair in self._as_logged(number, self._suspects(number))))

    def passed_as_logged(self, number: int) -> bool:
        """Whether what the step may have been building builds here, in the log's configuration."""
        pairs = list(self._as_logged(number, self._suspects(number)))
        return bool(pairs) and all(self._builds(target, config) for target, config in pairs)

    def built_instead(self, number: int, logged: Setup) -> tuple[str, list[str]]:
        """For a step that `passed_as_logged`: the tools that built it here, and what else the log has."""
        target, config = next(self._as_logged(number, self._suspects(number)))
        toolchain, own = self.space.toolchain(config), self.services.toolbox.hosts.own
        host = toolchain.host or (str(own or "") if toolchain.platform == "cuda" else "")
        tools = [str(toolchain), self.space.axes[ARCH].keys[config[ARCH]], host, *map(" ".join, toolchain.releases)]
        differing = differences(self.project, target, config, logged)
        return ", ".join(filter(None, tools)), differing

    def _builds(self, target: Target, config: Config) -> bool:
        return implies(self.space.point(config), self.evidence.reached(target, Phase.LINK) & ~self._failed(target))

    def search(self) -> None:
        """Look for each error that was not reproduced: first where it is predicted, then in all that the depth builds.

        The predictions for the other errors guide the remedies, and give the condition where it is only estimated.
        """
        numbers = [n for n in range(len(self.steps)) if self.depth != "exact" or not self.is_reproduced(n)]
        if not (targets := list(dict.fromkeys(target for number in numbers for target in self._suspects(number)))):
            return
        taken = [unit for target in targets for unit in self.classes.units_of(target)]
        prediction = predict(self.services, self.preprocessed, list(dict.fromkeys([*taken, *targets])))
        for number in numbers:
            step = self.steps[number]
            alike = [f for f in (*prediction.sure, *prediction.unsure) if self._resembles(step, f)]
            self._predicted |= {f: number for f in alike if f in prediction.sure and f not in self._predicted}
            # The flags alone decide on an architecture, so no more than the suspects can show that error.
            is_of_flags = step.errors[0].kind == "unsupported-arch" and self.depth != "predict"
            depth: Depth = "quick" if is_of_flags else self.depth
            if not self.is_reproduced(number):
                self._try(number, Planner(self.classes, self._suspects(number), depth, alike).tasks())

    def untried_predictions(self) -> list[PredictedCause]:
        """The predictions that no build has confirmed or refuted, as when a header of another package is missing."""
        left = ((f, f.first) for f, number in self._predicted.items() if not self.is_reproduced(number))
        return [f for f, first in left if not (f.when & self._settled(first.target, first.phase)).satisfiable()]

    def _resembles(self, step: FailedStep, predicted: PredictedCause) -> bool:
        suspects = ((s.kind, s.message, s.subject, [s.at, *s.related]) for s in predicted.members)
        return any(self.matcher.shows(step, *suspect) for suspect in suspects)

    def causes(self) -> list[tuple[int, Cause]]:
        """The causes that the log shows, each with the first step that shows it."""
        found = []
        for cause in causes_of(self.evidence):
            errors = [*(error for _, error in cause.seen), *cause.followers]
            numbers = (n for n, step in enumerate(self.steps) if any(self._shows(step, error) for error in errors))
            found += [(number, cause) for number in numbers][:1]
        return found

    def measure(self) -> None:
        """Find each cause's condition: build its own target in every class, then the others that it may break."""
        if self.depth not in ("cover", "exact"):
            return
        for _, cause in self.causes():
            first, phase = cause.seen[0][0].task, max(seen.failure.phase for seen, _ in cause.seen)
            near, further = self.planner.isolating(Task(first.target, first.when, phase))
            near = [task for task in (*near, *further) if not implies(task.when, cause.when)]
            self._build(near, len(near))
        for _, cause in self.causes():
            phase, exposed = max(seen.failure.phase for seen, _ in cause.seen), self._exposed(cause)
            count = sum(self.classes.count(target, COUNTED_UP_TO) for target in exposed)
            if self.depth == "exact" or count <= _ALL_CLASSES_UP_TO:
                self._build(chain.from_iterable(self._unknown(target, phase, cause) for target in exposed), count)

    def _unknown(self, target: Target, phase: Phase, cause: Cause) -> Iterator[Task]:
        known = cause.when | self.evidence.reached(target, phase)
        return (Task(target, when, phase) for when in self.classes.of(target) if not implies(when, known))

    def _exposed(self, cause: Cause) -> list[Target]:
        seen, error = cause.seen[0]
        if seen.failure.phase == Phase.LINK:
            return self.project.links
        file = self.preprocessed.library.known(str(self.project.root / error.at.file)) if error.placed else None
        units = [unit for unit in self.project.units if unit.checked]
        return [
            u
            for u in units
            if not file or u is seen.task.target or file in self.preprocessed.unit_sources[u.name].own_files
        ]

    def find_remedies(self) -> None:
        """Find a change of configuration that builds, for each cause that has none yet."""
        hopeless = self.space.any(refusal.when for refusal in self.project.refusals)
        hopeless |= self.space.any(predicted.when for predicted in self._predicted)
        hopeless |= self.space.any(gap.when for gap in self.project.gaps if gap.whole)
        for number, cause in self.causes():
            if any(known.seen[0][1].key == cause.seen[0][1].key for known, *_ in self.remedies):
                continue
            within = cause.when & self.logged[number]
            base = self.space.pick(within if within.satisfiable() else cause.when)
            archs = self.steps[number].configuration.archs
            changes(self.space, base, archs, lambda: hopeless | self._failed(), partial(self._verify, cause))

    def _verify(self, cause: Cause, change: ConfigChange) -> bool:
        """Build with the change: first what failed, since that is the likeliest to fail again."""

        def present(targets: Iterable[Target]) -> list[tuple[Target, Config]]:
            pairs = ((target, config) for target in dict.fromkeys(targets) for config in change.configs)
            return [(target, config) for target, config in pairs if implies(self.space.point(config), target.when)]

        broken = present(seen.task.target for seen, _ in cause.seen)
        every = present(target for target in self.project.targets.values() if target.checked)
        whole = len(dict(every)) <= _WHOLE_UP_TO
        for pairs in (broken, every) if whole else (broken,):
            tasks = list(dict.fromkeys(self.classes.task_at(*pair) for pair in pairs if not self._builds(*pair)))
            self._build(tasks, len(tasks))
            if not all(self._builds(*pair) for pair in pairs):
                return False
        if built := list(dict(every if whole else broken)):
            skipped = self.space.any(gap.when for gap in self.project.gaps)
            whole = whole and not any(implies(self.space.point(config), skipped) for config in change.configs)
            self.remedies.append((cause, change, built, whole))
        return bool(built)

    def logged_only(self, findings: Sequence[Finding]) -> tuple[list[Finding], list[Remedy]]:
        """The findings that the log shows, with the changes that were verified for them."""
        causes = [cause for _, cause in self.causes()]
        kept: list[Finding] = []
        remedies: list[Remedy] = []
        for finding in findings:
            at = Note(finding.location.file, finding.location.line, "")
            if finding.proof == "predicted" or self._is_logged_stop(at) or any(_is_of(finding, c) for c in causes):
                own = [
                    Remedy(finding=len(kept), advice=c.advice, change=c.values, built=_labels(built), whole=whole)
                    for cause, c, built, whole in self.remedies
                    if _is_of(finding, cause)
                ]
                remedies += own
                kept.append(replace(finding, builds_with=tuple(r.change for r in own)) if finding.units else finding)
        return kept, remedies


def _is_of(finding: Finding, cause: Cause) -> bool:
    own = (finding.kind, finding.subject, finding.location.file, finding.location.line)
    return any((error.kind, error.subject, error.at.file, error.at.line) == own for _, error in cause.seen)


def _labels(targets: Iterable[Target]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(target.label for target in targets))
