"""`everybuild.explain`."""

import io
import os
import re
import time
from dataclasses import dataclass, field
from dataclasses import replace as replaced
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec.structs import asdict, replace

from everybuild.api.inquiry import Inquiry
from everybuild.api.outside import Guesses, guess
from everybuild.api.running import stopping_after
from everybuild.api.session import Names, Session, StrPath, open_session, project_root
from everybuild.diagnose import findings_of
from everybuild.diagnose.logs import read_log
from everybuild.diagnose.logs.lines import SOURCE_SUFFIX
from everybuild.diagnose.logs.matching import Paths
from everybuild.diagnose.logs.placing import logged_condition, stand_in, widened, with_more_axes
from everybuild.errors import EverybuildError, Stopped, suggestion
from everybuild.model import Events, Plan, Report, Unchecked, Work
from everybuild.model.explanation import Explanation, FailedStep, Log, Remedy
from everybuild.model.report import BuildSystem, Depth
from everybuild.projects import matrix_of
from everybuild.projects.matrix import TOOLKIT
from everybuild.settings import FILE_NAME, Settings
from everybuild.store import Files, Processes, Store
from everybuild.store.process import DEFAULT_TIMEOUT
from everybuild.store.trees import entries
from everybuild.toolchains import Toolbox

_MARKS = (".git", "CMakeLists.txt", "Makefile", "GNUmakefile", "setup.py", "compile_commands.json")
Stop = Literal["budget", "interrupt", "dry-run"] | None


def explain(
    log: StrPath | io.BufferedReader,
    path: StrPath = ".",
    *,
    depth: Depth = "cover",
    config: StrPath | None = None,
    toolkit: Names = None,
    arch: Names = None,
    only: str | None = None,
    build_system: BuildSystem = "auto",
    budget: float | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    cache: bool = True,
    classes: bool = True,
    offline: bool = False,
    events: Events | None = None,
) -> Explanation:
    """Say why a build failed, which other configurations fail alike, and which small change makes it build.

    `log` is a file's name, or a file that is open for reading bytes. `path` is the project; if the log is not of that
    project, the answer is predicted from the log and the toolkits alone. The other arguments are those of `check`, but
    a dry run only reads the log.
    """
    if depth not in get_args(Depth):
        raise EverybuildError(f"there is no depth `{depth}`; {suggestion(str(depth), get_args(Depth))}")
    if jobs is not None and jobs < 1:
        raise EverybuildError("--jobs must be at least 1")
    started, (root, _) = time.monotonic(), project_root([path], config)
    options = {"config": config, "toolkit": toolkit, "arch": arch, "only": only, "offline": offline}
    processes = Processes(jobs or len(os.sched_getaffinity(0)), timeout)
    work = _Work(_read(log), depth, Store(forget=not cache), processes, events or Events(), options, classes)
    stopped: Stop = "dry-run" if dry_run else None
    try:
        with stopping_after(budget, processes):
            if work.log.steps and not dry_run:
                work.do(root, build_system)
    except Stopped:
        stopped = "budget"
    except KeyboardInterrupt:
        stopped = "interrupt"
    return work.explanation(stopped, time.monotonic() - started)


def _read(log: StrPath | io.BufferedReader) -> Log:
    if not isinstance(log, str | os.PathLike):
        return read_log(log)
    try:
        with open(log, "rb") as stream:
            return read_log(stream)
    except OSError as error:
        way_out = "give the file with the build's output, or `-` for standard input"
        raise EverybuildError(f"cannot read the log {os.fspath(log)} ({error.strerror}): {way_out}") from error


@dataclass
class _Work:
    """Holds what is known so far, so that an answer can be given wherever the work stops."""

    log: Log
    depth: Depth
    store: Store
    processes: Processes
    events: Events
    options: dict[str, Any]
    symbolic: bool
    notes: list[str] = field(default_factory=list)
    inquiry: Inquiry | None = None
    guesses: Guesses | None = None
    earlier_runs: int = 0

    def do(self, root: Path, build_system: BuildSystem) -> None:
        try:
            if session := self._session(root, build_system):
                self._inquire(session)
            if not self.inquiry or not (self.inquiry.untried_forecasts() or self._reproduced()):
                offline = self.options["offline"]
                toolbox = Toolbox(Files(self.store), self.processes, self.events, offline=offline, env={})
                self.guesses = guess(self.log.steps, toolbox, self.events, self._probing)
        finally:
            if self.inquiry:
                self.inquiry.close()

    def _probing(self, folder: Path, toolkits: list[str]) -> Session:
        options = dict(self.options, config=None, toolkit=self.options["toolkit"] or toolkits)
        options["only"] = None if self.inquiry else options["only"]  # it may name the project's own axes
        return open_session(folder, self.store, self.processes, self.events, **options)

    def _session(self, root: Path, build_system: BuildSystem) -> Session | None:
        """None if the log is not of a project at `root`."""
        is_told = self.options["config"] is not None or (root / FILE_NAME).exists()
        if not is_told and not any((root / mark).exists() for mark in _MARKS) and not _has_any(root, self.log):
            self.notes.append("no project is here: run this in the project's folder to have the error reproduced")
            return None
        sources = [name for name in _files(self.log) if re.search(f"{SOURCE_SUFFIX}$", name)]
        paths = Paths(name for name, is_folder in entries(root, self.store.home) if not is_folder)
        if sources and not any(map(paths.find, _files(self.log))):
            self.notes.append(f"the log is of another project: {root.name} has no {os.path.basename(sources[0])}")
            return None
        try:
            return open_session(
                root, self.store, self.processes, self.events, **self.options, build_system=build_system
            )
        except EverybuildError as error:
            if is_told or build_system != "auto":
                raise
            self.notes.append(f"the error could not be reproduced here: {error}")
            return None

    def _with(self, session: Session, settings: Settings) -> Session:
        if settings == session.settings:
            return session
        matrix = matrix_of(settings, session.site.toolbox, self.options["only"])
        before = {axis.name: axis.keys for axis in session.matrix.space.axes}
        added = [axis.name for axis in matrix.space.axes if axis.name not in before]
        added += [
            key if axis.name == axis.role else f"{axis.name}={key}"
            for axis in matrix.space.axes
            for key in axis.keys
            if key not in before.get(axis.name, axis.keys)
        ]
        self.notes += [f"added to the space, for the log: {', '.join(added)}"] * bool(added)
        return replaced(session, settings=settings, matrix=matrix)

    def _placed(self, session: Session, step: FailedStep) -> tuple[Session, FailedStep]:
        """The session with the step's configuration in its space, and the step with a toolkit that is to be had."""
        setup, space, toolbox = step.configuration, session.matrix.space, session.site.toolbox
        fixed = [axis for axis in ("toolkit", "arch") if self.options[axis] is not None]
        if "toolkit" not in fixed:
            usable = [space.axes[TOOLKIT].keys[at] for at in space.values_in(session.matrix.usable, TOOLKIT)]
            nearest = stand_in(toolbox, setup, usable)
            if setup.toolkit and nearest != setup.toolkit:
                instead = f"{nearest} stands in for it" if nearest else "no other can stand in for it"
                self.notes.append(f"the log's {setup.toolkit} is not to be had here, and {instead}")
            setup = replace(setup, toolkit=nearest)
        session = self._with(session, widened(session.settings, space, toolbox, setup, fixed))
        return session, replace(step, configuration=setup)

    def _inquire(self, session: Session) -> None:
        steps = []
        for step in self.log.steps:
            session, placed = self._placed(session, step)
            steps.append(placed)
        inquiry = self._begin(session, steps)
        if missing := [number for number in range(len(steps)) if not inquiry.is_reproduced(number)]:
            settings = with_more_axes(session.settings, inquiry.survey, steps[missing[0]], inquiry.named[missing[0]])
            if settings != session.settings:
                self.earlier_runs = inquiry.run.builder.steps.runs
                inquiry = self._begin(self._with(session, settings), steps)
        for missed in dict.fromkeys(
            m for step in steps for m in logged_condition(inquiry.space, step.configuration)[1]
        ):
            self.notes.append(f"the log's {missed} is outside the space, so the nearest configuration was taken")
        inquiry.search()
        inquiry.measure()
        for number, cause in inquiry.causes():
            if not (cause.when & inquiry.logged[number]).satisfiable():
                self.notes.append("the error came back, but not in the configuration that the log seems to have")
        inquiry.find_remedies()

    def _begin(self, session: Session, steps: list[FailedStep]) -> Inquiry:
        self.inquiry = Inquiry(session, steps, self.depth, self.events, self.symbolic)
        if self.depth != "predict":
            self.inquiry.reproduce()
        return self.inquiry

    def _reproduced(self) -> list[int]:
        inquiry = self.inquiry
        return [number for number in range(len(self.log.steps)) if inquiry and inquiry.is_reproduced(number)]

    def explanation(self, stopped: Stop, seconds: float) -> Explanation:
        report, remedies = self._of_project(stopped, seconds) if self.inquiry else (_blank(self.depth, stopped), [])
        notes = [*self.notes, *report.notes]
        if guesses := self.guesses:
            notes += guesses.notes
            # Where the project was seen to build as the log has it, a prediction to the contrary is no finding.
            if not self.inquiry or (guesses.explain_any and not self._is_refuted(self.inquiry)):
                report, remedies = _with_guesses(report, guesses), guesses.remedies
            else:
                notes += [finding.label for finding in guesses.findings if finding.label]
        if not self.log.steps and self.log.last_failure:
            why = f"it shows a failure ({self.log.last_failure}) but no compiler's error: give the lines before that"
            report = replace(report, unchecked=(Unchecked("the log", why),), complete=False)
        notes += ["the log has more errors than were read: mend these, and build again"] * self.log.truncated
        work = replace(
            report.work, compiler_runs=report.work.compiler_runs + self.earlier_runs, seconds=round(seconds, 2)
        )
        return Explanation(
            **asdict(replace(report, notes=tuple(dict.fromkeys(notes)), work=work)),
            log=self.log,
            reproduced=0 < len(self._reproduced()) == len(self.log.steps),
            remedies=tuple(remedies),
        )

    def _is_refuted(self, inquiry: Inquiry) -> bool:
        setups = [step.configuration for step in self.log.steps]
        as_logged = not any(logged_condition(inquiry.space, setup)[1] for setup in setups)
        is_of_arch = self.log.steps[0].errors[0].kind == "unsupported-arch"  # such a pair is outside every space
        return as_logged and not is_of_arch and all(map(inquiry.passed_as_logged, range(len(setups))))

    def _of_project(self, stopped: Stop, seconds: float) -> tuple[Report, list[Remedy]]:
        assert self.inquiry
        inquiry, reproduced = self.inquiry, self._reproduced()
        report = inquiry.run.report(stopped, seconds)
        findings = list(report.findings)
        if self.depth != "predict" and (untried := inquiry.untried_forecasts()):
            findings += [f for f in findings_of(inquiry.evidence, untried, confirming=False) if f.proof == "predicted"]
        findings, remedies = inquiry.logged_only(findings)
        unchecked = list(report.unchecked)
        for number, step in enumerate(self.log.steps):
            if number not in reproduced and not stopped and not (self.depth == "predict" and findings):
                unchecked.append(
                    Unchecked(f"the log's error `{step.errors[0].message[:160]}`", self._why_not(inquiry, number))
                )
        complete = report.complete and not unchecked
        return replace(
            report, findings=tuple(findings), unchecked=tuple(dict.fromkeys(unchecked)), complete=complete
        ), remedies

    def _why_not(self, inquiry: Inquiry, number: int) -> str:
        step = self.log.steps[number]
        if self.depth == "predict":
            return "reading the source does not foresee it: run again with --depth quick"
        if step.action == "link" and not inquiry.project.links:
            return f"it is a linker's, and nothing is linked here: set `link` under [build] in {FILE_NAME}"
        if inquiry.passed_as_logged(number):
            return (
                f"it did not come back: {step.target or 'the project'} builds here. The log may be of another "
                "revision, or the cause may be in a host compiler, a library or a flag that is not taken from a log"
            )
        if others := [error.text for seen in inquiry.evidence.sightings for error in seen.errors[:1]]:
            return f"it did not come back, but another error may hide it ({others[0][:160]}): see `everybuild check`"
        return "it did not come back, and its step could not be built here as the log has it"


def _files(log: Log) -> list[str]:
    places = (place.file for step in log.steps for error in step.errors for place in error.places)
    return [*(step.target for step in log.steps if step.action == "compile" and step.target), *places]


def _has_any(root: Path, log: Log) -> bool:
    """Whether some end of one of the log's paths is a file here. It lists no folder: `root` may be a home."""
    paths = ([part for part in name.split("/") if part.strip(".")] for name in _files(log))
    return any(os.path.isfile(root.joinpath(*parts[at:])) for parts in paths for at in range(len(parts)))


def _blank(depth: Depth, stopped: Stop) -> Report:
    return Report(
        depth=depth,
        configurations=0,
        axes={},
        complete=not stopped,
        stopped=stopped,
        findings=(),
        unchecked=(),
        notes=(),
        plan=Plan(units=0, matrix_compiles=0, compiles=0, links=0, truncated=False, estimated_seconds=0, runs={}),
        work=Work(compiler_runs=0, cache_hits=0, planned_runs=0, finished_runs=0, seconds=0),
    )


def _with_guesses(report: Report, guesses: Guesses) -> Report:
    space = guesses.space
    axes = {axis.name: list(axis.values) for axis in space.axes} if space else {}
    size = space.count(space.universe) if space else 0
    return replace(report, findings=tuple(guesses.findings), axes=axes, configurations=size)
