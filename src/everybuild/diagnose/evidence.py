"""The results of the tools so far: the errors, where each target builds, and what could not be checked."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from everybuild.diagnose.locate import SYMBOL_KINDS, Error, Locator
from everybuild.migrations import is_gone
from everybuild.model import Command, Failure, Location, Outcome, Phase, Target, UncheckedRegion
from everybuild.plan import InputClasses, Task
from everybuild.preprocessor.headers import excuse_for
from everybuild.preprocessor.scan import SourceFile
from everybuild.run.builder import Builder
from everybuild.space import TOOLKIT, Cond, unite
from everybuild.toolchains.kinds import base_name
from everybuild.toolchains.messages import Message, lacking_tool, missing_library, read_messages, rejects_standard
from everybuild.toolchains.pairs import fails_alone
from everybuild.toolchains.services import Services

_ERRORS_KEPT = 40


@dataclass(frozen=True, eq=False)
class FailedStage:
    """The errors of one failed stage, in order."""

    task: Task
    failure: Failure
    errors: list[Error]
    hidden: bool
    """An earlier stage failed too, so the compiler's driver would stop before this one."""


class Evidence:
    """The outcomes of all finished tasks of a run."""

    def __init__(self, classes: InputClasses, gaps: Iterable[UncheckedRegion] = ()) -> None:
        self.classes, self.space = classes, classes.space
        self.project, self.preprocessed = classes.project, classes.preprocessed
        self.failed_stages: list[FailedStage] = []
        self.tasks: list[Task] = []
        """The tasks that gave a verdict."""
        self.gaps: list[UncheckedRegion] = [*classes.project.gaps, *gaps]
        self.passed: set[Task] = set()
        """The tasks in which no tool reported the error that was looked for."""
        self.bounds: dict[tuple[Location, str], str] = {}
        """For a clause of a finding's condition, the one that builds with further releases have shown."""
        self._reached: defaultdict[Target, dict[tuple[int, Phase | None], Cond]] = defaultdict(dict)

    def reached(self, target: Target, phase: Phase, screens_until: Phase | None = None) -> Cond:
        """The configurations in which the target has passed through every stage up to this phase with the real flags.

        With `screens_until`, also with cheaper ones, in a task that went at least so far.
        """
        return self.space.any(
            when
            for (reached, screen), when in self._reached[target].items()
            if reached >= phase and (screen is None or (screens_until is not None and screen >= screens_until))
        )

    def command(self, task: Task) -> Command:
        return task.target.case_at(self.space.point(self.classes.witness(task))).command

    def source_file(self, name: str) -> SourceFile | None:
        """The file at this path from the project's root, if the preprocessor has read it."""
        return self.preprocessed.library.known(str(self.project.root / name))

    def record(self, services: Services, task: Task, outcome: Outcome) -> list[FailedStage]:
        if task.partial_link and outcome.status != "unchecked":
            return self._of_partial_link(services, task, task.partial_link.symbol, outcome)
        gaps_before = len(self.gaps)
        if outcome.status == "unchecked":
            self._gap(task, outcome.why)
        fresh: list[FailedStage] = []
        for failure in outcome.failures:
            if errors := self._errors(services, task, failure):
                fresh.append(FailedStage(task, failure, errors, hidden=bool(fresh)))
        if fresh and not task.target.checked:
            error = fresh[0].errors[0].text
            self._gap(task, f"it is ignored and does not compile, so the links that need it were not run: {error}")
            fresh = []
        if outcome.status == "built":
            self._compare_with_walk(task, outcome)
            self.passed.add(task)
        if len(self.gaps) == gaps_before:
            self.tasks.append(task)
            unite(self._reached[task.target], (outcome.reached, task.until if outcome.screened else None), task.when)
        self.failed_stages += fresh
        return fresh

    def _of_partial_link(self, services: Services, task: Task, symbol: str, outcome: Outcome) -> list[FailedStage]:
        """Record a partial link. It shows that the symbol fails the whole link, or that it does not, or neither."""
        output = "".join(failure.output for failure in outcome.failures)
        messages = read_messages(output)
        own = [message for message in messages if message.kind in SYMBOL_KINDS and base_name(message.subject) == symbol]
        if own:
            locator = Locator(services, self.classes, task, outcome.failures[0])
            errors = list(map(locator.error, own[:_ERRORS_KEPT]))
            self.failed_stages.append(FailedStage(task, outcome.failures[0], errors, hidden=False))
            return self.failed_stages[-1:]
        is_complete = "too many errors" not in output and not any("gc-sections" in w for w in self.command(task).argv)
        resolved = outcome.status == "built" or (messages and all(message.kind in SYMBOL_KINDS for message in messages))
        if resolved and is_complete and not any(symbol in message.text for message in messages):
            self.passed.add(task)
        return []

    def _gap(self, task: Task, why: str) -> None:
        self.gaps.append(UncheckedRegion(task.when, task.target.label, why))

    def _errors(self, services: Services, task: Task, failure: Failure) -> list[Error]:
        if line := lacking_tool(failure.output):
            self._gap(task, f"the toolchain is incomplete ({line}): fix it, or use another toolkit")
            return []
        if (std := self.space.std(self.classes.witness(task))) and rejects_standard(failure.output, std):
            self._gap(task, f"{failure.tool} does not know {std}: exclude that standard with this toolkit")
            return []
        if failure.phase == Phase.LINK and (library := missing_library(failure.output)):
            # Another configuration may build it.
            own = {os.path.basename(link.name).partition(".")[0] for link in self.project.links}
            if f"lib{library.removeprefix('-l')}" not in own and not is_gone(
                failure.output, self.command(task).toolkit
            ):
                self._gap(task, f"{library} was not found: install that library, or add its directory to link-flags")
                return []
        messages = read_messages(failure.output)[:_ERRORS_KEPT]
        if not messages and "PLEASE submit" not in failure.output and "exited with -" not in failure.output:
            messages = [Message(" ".join(failure.output.split())[-300:])]
        if not messages:
            self._gap(task, f"{failure.tool} crashed with no error message: run again, and report it to its vendor")
        if task.target.user and not task.target.source:  # it is linked without the library's compiled part
            is_open = any(message.kind == "undefined-symbol" for message in messages)
            messages = [message for message in messages if message.kind == "duplicate-symbol" or not is_open]
        locator = Locator(services, self.classes, task, failure)
        errors = []
        for message in messages:
            if message.kind == "missing-include" and (why := self._not_the_projects_fault(task, message)):
                self.gaps.append(UncheckedRegion(task.when | self._lacking(task, message), task.target.label, why))
                break
            errors.append(locator.error(message))
        # Headers that fail alone do so before the project's code, and asking them costs a whole compile.
        is_of_headers = errors and errors[0].foreign and not locator.comes_from_code(messages[0])
        if is_of_headers and (clash := self._clash(services, task, messages[0])):
            self.gaps.append(clash)
            return []
        return [] if errors and errors[0].foreign and self._neighbour_fails_alone(services, task) else errors

    def _neighbour_fails_alone(self, services: Services, task: Task) -> bool:
        """Then no user has it in this configuration, and the library is not at fault."""
        if not task.target.user or not task.target.user.control:
            return False
        job = replace(self.classes.job(task), source=task.target.user.control, output="control.o", screen=False)
        return Builder(services).outcome(replace(job, until=Phase.FRONT_END)).status == "failed"

    def _clash(self, services: Services, task: Task, message: Message) -> UncheckedRegion | None:
        space, witness, command = self.space, self.classes.witness(task), self.command(task)
        axes = space.with_role("host", "std", "package", "compiler")
        if not axes or not message.at or not task.target.source or command.toolkit.platform != "cuda":
            return None
        if not fails_alone(services, command, os.path.splitext(task.target.source)[1], message.at):
            return None
        header = os.path.basename(message.at.file)
        why = f"these tools and packages fail together whatever the project is, in {header}:{message.at.line}"
        return UncheckedRegion(space.agreeing(witness, [TOOLKIT, *axes]), "the toolchain", why, outside=True)

    def _lacking(self, task: Task, message: Message) -> Cond:
        """Where this vendor's configurations miss a header that none has. A plan builds only a few of them."""
        unit_source, platform = (
            self.preprocessed.unit_sources.get(task.target.name),
            self.command(task).toolkit.platform,
        )
        absences = (absence for each in (unit_source.summaries if unit_source else ()) for absence in each.absences)
        where = self.space.any(a.when for a in absences if a.header == message.subject and not a.elsewhere)
        own = self.space.among(TOOLKIT, [at for at, key in enumerate(self.space.toolkits) if key.platform == platform])
        return self.space.in_any_pass(where) & own & task.target.when

    def _not_the_projects_fault(self, task: Task, message: Message) -> str | None:
        unit_source = self.preprocessed.unit_sources.get(task.target.name)
        return excuse_for(self.project, unit_source, message.subject, self.command(task).toolkit)

    def _compare_with_walk(self, task: Task, outcome: Outcome) -> None:
        """Compare the symbolic walk, on which the input classes depend, with the files that a real compile read."""
        unit_source = self.preprocessed.unit_sources.get(task.target.name)
        if unit_source is None or unit_source.problem or not self.preprocessed.needs.symbolic:
            return
        point = self.space.point(self.classes.witness(task))
        for name in outcome.read:
            file = self.source_file(name)
            predicted = file and (unit_source.blocks.get(file.body, self.space.false) & point).satisfiable()
            if not predicted and (self.project.root / name).exists():
                self._gap(task, f"the preprocessor read {name}, which was not predicted: run with --no-classes")
                return
