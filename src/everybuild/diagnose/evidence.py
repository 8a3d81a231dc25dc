"""All that the tools have said so far: which errors, where each target builds, and what could not be checked."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from everybuild.diagnose.locate import SYMBOL_KINDS, Error, Locator
from everybuild.model import Failure, Outcome, Phase, Target, UncheckedRegion
from everybuild.plan import InputClasses, Task
from everybuild.preprocessor.headers import excuse_for
from everybuild.space import Cond, unite
from everybuild.toolchains.kinds import base_name
from everybuild.toolchains.messages import Message, lacking_tool, missing_library, read_messages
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
    def __init__(self, classes: InputClasses, gaps: Iterable[UncheckedRegion] = ()) -> None:
        self.classes, self.space = classes, classes.space
        self.failed_stages: list[FailedStage] = []
        self.tasks: list[Task] = []
        """Those that gave a verdict."""
        self.gaps: list[UncheckedRegion] = [*classes.project.gaps, *gaps]
        self.passed: set[Task] = set()
        """Those in which no tool found what it was asked about."""
        self._reached: defaultdict[Target, dict[tuple[int, Phase | None], Cond]] = defaultdict(dict)

    def reached(self, target: Target, phase: Phase, screens_until: Phase | None = None) -> Cond:
        """Where the target has been through every stage up to this phase with the real flags.

        With `screens_until`, also with cheaper ones, in a task that went at least so far.
        """
        return self.space.any(
            when
            for (reached, screen), when in self._reached[target].items()
            if reached >= phase and (screen is None or (screens_until is not None and screen >= screens_until))
        )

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
            self._gap(
                task, f"it is ignored and does not compile, so what links it was not linked: {fresh[0].errors[0].text}"
            )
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
        """It shows that the whole link fails, or that it does not for this symbol, or nothing."""
        said = "".join(failure.output for failure in outcome.failures)
        messages = read_messages(said)
        own = [message for message in messages if message.kind in SYMBOL_KINDS and base_name(message.subject) == symbol]
        if own:
            locator = Locator(services, self.classes, task, outcome.failures[0])
            self.failed_stages.append(
                FailedStage(task, outcome.failures[0], list(map(locator.error, own[:_ERRORS_KEPT])), False)
            )
            return self.failed_stages[-1:]
        flags = task.target.case_at(self.space.point(self.classes.witness(task))).command.argv
        is_all_said = "too many errors" not in said and not any("gc-sections" in flag for flag in flags)
        resolved = outcome.status == "built" or (messages and all(message.kind in SYMBOL_KINDS for message in messages))
        if resolved and is_all_said and not any(symbol in message.text for message in messages):
            self.passed.add(task)
        return []

    def _gap(self, task: Task, why: str) -> None:
        self.gaps.append(UncheckedRegion(task.when, task.target.label, why))

    def _errors(self, services: Services, task: Task, failure: Failure) -> list[Error]:
        if line := lacking_tool(failure.output):
            self._gap(task, f"the toolchain is incomplete ({line}): mend it, or give another toolkit")
            return []
        if failure.phase == Phase.LINK and (library := missing_library(failure.output)):
            own = {os.path.basename(link.name).partition(".")[0] for link in self.classes.project.links}
            if f"lib{library.removeprefix('-l')}" not in own:  # else some other configuration builds it
                self._gap(task, f"{library} was not found: install that library, or add its folder to link-flags")
                return []
        messages = read_messages(failure.output)[:_ERRORS_KEPT]
        if not messages and "PLEASE submit" not in failure.output and "exited with -" not in failure.output:
            messages = [Message(" ".join(failure.output.split())[-300:])]
        if not messages:
            self._gap(task, f"{failure.tool} crashed without naming an error: run again, and report it to its makers")
        locator = Locator(services, self.classes, task, failure)
        errors = []
        for message in messages:
            if message.kind == "missing-include" and (why := self._not_the_projects_fault(task, message)):
                self._gap(task, why)
                break
            errors.append(locator.error(message))
        return errors

    def _not_the_projects_fault(self, task: Task, message: Message) -> str | None:
        command = task.target.case_at(self.space.point(self.classes.witness(task))).command
        unit_source = self.classes.preprocessed.unit_sources.get(task.target.name)
        return excuse_for(self.classes.project, unit_source, message.subject, command.toolkit)

    def _compare_with_walk(self, task: Task, outcome: Outcome) -> None:
        """The classes rest on the symbolic walk, so hold it against each real run of the preprocessor."""
        unit_source = self.classes.preprocessed.unit_sources.get(task.target.name)
        if unit_source is None or unit_source.problem or not self.classes.preprocessed.needs.symbolic:
            return
        point = self.space.point(self.classes.witness(task))
        for name in outcome.read:
            path = self.classes.project.root / name
            file = self.classes.preprocessed.library.known(str(path))
            if path.exists() and not (
                file and (unit_source.blocks.get(file.body, self.space.false) & point).satisfiable()
            ):
                self._gap(task, f"the preprocessor read {name}, which was not foreseen: run with --no-classes")
                return
