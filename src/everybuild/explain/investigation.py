"""The course of one `explain`: decide whether the log is of this project, replay it there, or else predict."""

import os
import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from dataclasses import replace as replaced
from pathlib import Path

from msgspec.structs import asdict, replace

from everybuild.buildsystems import ROOT_FILES
from everybuild.diagnose import findings_of
from everybuild.engine.cancellation import Cancellation
from everybuild.engine.options import Options
from everybuild.engine.results import Progress, report_of
from everybuild.engine.session import Session, open_session
from everybuild.errors import EverybuildError
from everybuild.explain.logs.lines import SOURCE_SUFFIX
from everybuild.explain.logs.matching import Paths
from everybuild.explain.logs.placing import logged_condition, stand_in, widened, with_more_axes
from everybuild.explain.replay import Replay
from everybuild.explain.without_project import Guesses, guess
from everybuild.model import Report, Unchecked
from everybuild.model.explanation import Explanation, FailedStep, Log, Remedy
from everybuild.model.report import Ending
from everybuild.project.matrix import matrix_of
from everybuild.settings import FILE_NAME, Settings
from everybuild.space import TOOLKIT
from everybuild.store import Files, Store
from everybuild.store.cache import cache_home
from everybuild.store.folders import entries
from everybuild.toolchains import Toolbox


@dataclass
class Investigation:
    """One run of `explain`. It keeps what is known so far, so that it can answer wherever the work stops."""

    log: Log
    options: Options
    cancellation: Cancellation
    notes: list[str] = field(default_factory=list)
    replay: Replay | None = None
    guesses: Guesses | None = None
    earlier_runs: int = 0

    def do(self, root: Path) -> None:
        options = self.options
        with ExitStack() as self._executors:
            if session := self._session(root):
                self._replay(session)
            if not self.replay or not (self.replay.untried_predictions() or self._reproduced()):
                files, processes = Files(Store(forget=not options.cache)), self.cancellation.processes
                toolbox = Toolbox(files, processes, options.events, offline=options.offline, env={})
                self.guesses = guess(self.log.steps, toolbox, self._probing)

    def _probing(self, folder: Path, toolkits: list[str]) -> Session:
        toolkit, only = self.options.toolkit or toolkits, None if self.replay else self.options.only
        options = replaced(self.options, config=None, toolkit=toolkit, only=only, build_system="auto")
        return open_session(folder, options, self.cancellation)

    def _session(self, root: Path) -> Session | None:
        """None if the log is not of a project at `root`."""
        is_told = self.options.config is not None or (root / FILE_NAME).exists()
        if (
            not is_told
            and not any((root / mark).exists() for mark in (".git", *ROOT_FILES))
            and not _has_any(root, self.log)
        ):
            self.notes.append("no project is here: run this in the project's directory to have the error reproduced")
            return None
        sources = [name for name in _files(self.log) if re.search(f"{SOURCE_SUFFIX}$", name)]
        paths = Paths(name for name, is_folder in entries(root, cache_home()) if not is_folder)
        if sources and not any(map(paths.find, _files(self.log))):
            self.notes.append(f"the log is of another project: {root.name} has no {os.path.basename(sources[0])}")
            return None
        try:
            return open_session(root, self.options, self.cancellation)
        except EverybuildError as error:
            if is_told or self.options.build_system != "auto":
                raise
            self.notes.append(f"the error could not be reproduced here: {error}")
            return None

    def _with(self, session: Session, settings: Settings) -> Session:
        if settings == session.settings:
            return session
        matrix = matrix_of(settings, session.services.toolbox, self.options.only)
        before = {axis.name: axis.keys for axis in session.matrix.space.axes}
        added = [axis.name for axis in matrix.space.axes if axis.name not in before]
        added += [
            key if axis.name == axis.role else f"{axis.name}={key}"
            for axis in matrix.space.axes
            for key in axis.keys
            if key not in before.get(axis.name, axis.keys)
        ]
        if added:
            self.notes.append(f"added to the space, for the log: {', '.join(added)}")
        return replaced(session, settings=settings, matrix=matrix)

    def _placed(self, session: Session, step: FailedStep) -> tuple[Session, FailedStep]:
        """The session with the step's configuration in its space, and the step with a toolkit that is available."""
        setup, space, toolbox = step.configuration, session.matrix.space, session.services.toolbox
        fixed = [axis for axis in ("toolkit", "arch") if getattr(self.options, axis) is not None]
        if "toolkit" not in fixed:
            usable = [space.toolkits[at] for at in space.values_in(session.matrix.usable, TOOLKIT)]
            nearest = str(stand_in(toolbox, setup, usable) or "")
            if setup.toolkit and nearest != setup.toolkit:
                instead = f"{nearest} stands in for it" if nearest else "no other can stand in for it"
                self.notes.append(f"the log's {setup.toolkit} is unavailable here, and {instead}")
            setup = replace(setup, toolkit=nearest)
        session = self._with(session, widened(session.settings, space, toolbox, setup, fixed))
        return session, replace(step, configuration=setup)

    def _replay(self, session: Session) -> None:
        steps = []
        for step in self.log.steps:
            session, placed = self._placed(session, step)
            steps.append(placed)
        replay = self._begin(session, steps)
        if missing := [number for number in range(len(steps)) if not replay.is_reproduced(number)]:
            settings = with_more_axes(
                session.settings, replay.preprocessed, steps[missing[0]], replay.named[missing[0]]
            )
            if settings != session.settings:
                self.earlier_runs = replay.executor.scheduler.builder.steps.runs
                replay = self._begin(self._with(session, settings), steps)
        for missed in dict.fromkeys(m for step in steps for m in logged_condition(replay.space, step.configuration)[1]):
            self.notes.append(f"the log's {missed} is outside the space, so the nearest configuration was taken")
        replay.search()
        if any(not (cause.when & replay.logged[number]).satisfiable() for number, cause in replay.causes()):
            self.notes.append("the error came back, but not in the configuration that the log seems to have")
        # A remedy comes first, in case the budget ends. The exact condition may then show a more distant one.
        replay.find_remedies()
        replay.measure()
        replay.find_remedies()

    def _begin(self, session: Session, steps: list[FailedStep]) -> Replay:
        self.replay = Replay(session, steps, self.options)
        self._executors.enter_context(self.replay.executor)
        if self.options.depth != "predict":
            self.replay.reproduce()
        return self.replay

    def _reproduced(self) -> list[int]:
        replay = self.replay
        return [number for number in range(len(self.log.steps)) if replay and replay.is_reproduced(number)]

    def explanation(self, stopped: Ending, seconds: float) -> Explanation:
        report = replace(report_of(Progress(), self.options.depth, stopped, seconds), complete=not stopped, notes=())
        report, remedies = self._of_project(self.replay, stopped, seconds) if self.replay else (report, [])
        notes = [*self.notes, *report.notes]
        if guesses := self.guesses:
            notes += guesses.notes
            # Where the project was seen to build as the log has it, a prediction to the contrary is no finding.
            if not self.replay or (guesses.explain_any and not self._is_refuted(self.replay)):
                report, remedies = _with_guesses(report, guesses), guesses.remedies
            else:
                notes += [finding.label for finding in guesses.findings if finding.label]
                notes += [
                    f"elsewhere this error has a known cause: {f.migration.cause}"
                    for f in guesses.findings
                    if f.migration
                ]
        if not self.log.steps and self.log.last_failure:
            why = f"it shows a failure ({self.log.last_failure}) but no compiler's error: give the lines before that"
            report = replace(report, unchecked=(Unchecked("the log", why),), complete=False)
        if self.log.truncated:
            notes.append("the log has more errors than were read: fix these, and build again")
        work = replace(
            report.work, compiler_runs=report.work.compiler_runs + self.earlier_runs, seconds=round(seconds, 2)
        )
        return Explanation(
            **asdict(replace(report, notes=tuple(dict.fromkeys(notes)), work=work)),
            log=self.log,
            reproduced=0 < len(self._reproduced()) == len(self.log.steps),
            remedies=tuple(remedies),
        )

    def _is_refuted(self, replay: Replay) -> bool:
        setups = [step.configuration for step in self.log.steps]
        as_logged = not any(logged_condition(replay.space, setup)[1] or setup.packages for setup in setups)
        is_of_arch = self.log.steps[0].errors[0].kind == "unsupported-arch"  # such a pair is outside every space
        return as_logged and not is_of_arch and all(map(replay.passed_as_logged, range(len(setups))))

    def _of_project(self, replay: Replay, stopped: Ending, seconds: float) -> tuple[Report, list[Remedy]]:
        report, reproduced = replace(replay.report(stopped, seconds), gathered=()), self._reproduced()
        findings = list(report.findings)
        if self.options.depth != "predict" and (untried := replay.untried_predictions()):
            findings += [
                f
                for f in findings_of(replay.services, replay.evidence, untried, confirming=False)
                if f.proof == "predicted"
            ]
        findings, remedies = replay.logged_only(findings)
        unchecked = list(report.unchecked)
        for number, step in enumerate(self.log.steps):
            if number not in reproduced and not stopped and not (self.options.depth == "predict" and findings):
                unchecked.append(
                    Unchecked(f"the log's error `{step.errors[0].message[:160]}`", self._why_not(replay, number))
                )
        report = replace(report, findings=tuple(findings), unchecked=tuple(dict.fromkeys(unchecked)))
        notes = (*report.notes, "only the log's errors were looked for: `everybuild check` looks for all")
        return replace(report, complete=report.complete and not unchecked, notes=notes), remedies

    def _why_not(self, replay: Replay, number: int) -> str:
        step = self.log.steps[number]
        if self.options.depth == "predict":
            return "reading the source does not predict it: run again with --depth quick"
        if step.action == "link" and not replay.project.links:
            return f"it is a linker's, and nothing is linked here: set `link` under [build] in {FILE_NAME}"
        if replay.passed_as_logged(number):
            tools, differing = replay.built_instead(number, step.configuration)
            if not replay.named[number]:
                return f"it did not come back in any file with {tools}, and the log names no file of the project"
            name = os.path.basename(step.target) or "the project"
            if differing:
                return f"it did not come back in {name} with {tools}. The log differs in: {', '.join(differing)}"
            return (
                f"it did not come back: {name} builds here, with {tools}. The log may be of another revision, "
                "or the cause something that it does not show"
            )
        if others := [error.text for seen in replay.evidence.failed_stages for error in seen.errors[:1]]:
            return f"it did not come back, but another error may hide it ({others[0][:160]}): see `everybuild check`"
        return "it did not come back, and its step could not be built here as the log has it"


def _files(log: Log) -> list[str]:
    places = (place.file for step in log.steps for error in step.errors for place in error.places)
    return [*(step.target for step in log.steps if step.action == "compile" and step.target), *places]


def _has_any(root: Path, log: Log) -> bool:
    """Whether some end of one of the log's paths is a file here. It lists no directory: `root` may be a home."""
    paths = ([part for part in name.split("/") if part.strip(".")] for name in _files(log))
    return any(os.path.isfile(root.joinpath(*parts[at:])) for parts in paths for at in range(len(parts)))


def _with_guesses(report: Report, guesses: Guesses) -> Report:
    space = guesses.space
    axes = {axis.name: list(axis.values) for axis in space.axes} if space else {}
    size = space.count(space.universe) if space else 0
    return replace(report, findings=tuple(guesses.findings), axes=axes, configurations=size)
