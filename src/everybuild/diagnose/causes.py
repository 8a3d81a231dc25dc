"""Group errors by cause.

The first error of a stage leads a cause. A later one belongs to the error before it unless it shows a life of its own:
it also leads somewhere, or is absent where the other is present, and cannot be the other's aftermath. Leading errors
are one cause when they have one place, or are about one name, or lie under one guard and fail together.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from everybuild.diagnose.evidence import Evidence, FailedStage
from everybuild.diagnose.locate import SYMBOL_KINDS, Error
from everybuild.plan import Task
from everybuild.preprocessor.guards import Guards
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.space import Cond, implies
from everybuild.toolchains.kinds import base_name

CauseKey = tuple[object, ...]

_DERAILING = ("unbalanced", "other", "missing-include")
"""After these, what else the compiler says means little."""
_SPOILING = ("undeclared", "redefinition", "conflicting-declaration")
_AFTERMATH = ("undeclared", "no-matching-overload", "unused")


@dataclass(eq=False)
class Cause:
    when: Cond
    seen: list[tuple[FailedStage, Error]]
    followers: list[Error] = field(default_factory=list)


def causes_of(evidence: Evidence) -> list[Cause]:
    return _Grouping(evidence).causes()


class _Grouping:
    def __init__(self, evidence: Evidence) -> None:
        self.space, self.preprocessed = evidence.space, evidence.classes.preprocessed
        targets = {target: number for number, target in enumerate(evidence.classes.project.targets.values())}
        self.failed_stages = sorted(
            evidence.failed_stages, key=lambda s: (targets[s.task.target], evidence.classes.witness(s.task))
        )
        self.seen: defaultdict[CauseKey, list[tuple[FailedStage, Error]]] = defaultdict(list)
        for failed_stage in self.failed_stages:
            for key, error in {error.key: error for error in reversed(failed_stage.errors)}.items():
                self.seen[key].append((failed_stage, error))

    def causes(self) -> list[Cause]:
        leading = dict.fromkeys(failed_stage.errors[0].key for failed_stage in self.failed_stages)
        followers: defaultdict[CauseKey, dict[CauseKey, Error]] = defaultdict(dict)
        for failed_stage in self.failed_stages:
            leaders: list[Error] = []
            for error in failed_stage.errors:
                owner = (
                    None if error.key in leading else next((e for e in leaders[::-1] if self.follows(error, e)), None)
                )
                if owner:
                    followers[owner.key].setdefault(error.key, error)
                else:
                    leading[error.key] = None
                    leaders.append(error)
        causes: list[Cause] = []
        for key in leading:
            when = self.space.any(failed_stage.task.when for failed_stage, _ in self.seen[key])
            cause = Cause(when, list(self.seen[key]), list(followers[key].values()))
            if same := next((known for known in causes if self.are_one(known, cause)), None):
                same.when |= cause.when
                same.followers += [cause.seen[0][1], *cause.followers]
                same.seen += cause.seen
            else:
                causes.append(cause)
        return causes

    def follows(self, error: Error, leader: Error) -> bool:
        if leader.kind in _DERAILING or error.kind in _DERAILING or error.foreign or _same_name(error, leader):
            return True
        if error.kind not in SYMBOL_KINDS and word_in(base_name(error.subject), self.statement(leader)):
            return True  # the leader spoiled its declaration
        if (
            leader.kind == "undeclared"
            and error.kind in _AFTERMATH[1:]
            and self.guard(error) in (None, self.guard(leader))
        ):
            return True
        if leader.kind in _SPOILING and error.kind in _AFTERMATH:
            return self.always_together(error, leader)
        apart = error.kind != leader.kind and self.guard(error) is not self.guard(leader)
        return self.always_together(error, leader) and not apart

    def always_together(self, error: Error, leader: Error) -> bool:
        own = {failed_stage.task for failed_stage, _ in self.seen[error.key]}
        targets = {task.target for task in own}
        others = [failed_stage.task for failed_stage, _ in self.seen[leader.key] if failed_stage.task.target in targets]
        # Linkers differ in how many errors they print.
        return implies(self.but_for_linker(others), self.but_for_linker(list(own)))

    def but_for_linker(self, tasks: Sequence[Task]) -> Cond:
        return self.space.forget(self.space.any(task.when for task in tasks), self.space.with_role("linker"))

    def are_one(self, first: Cause, second: Cause) -> bool:
        a, b = first.seen[0][1], second.seen[0][1]
        if a.placed and b.placed and (a.at.file, a.at.line) == (b.at.file, b.at.line) and first.when == second.when:
            return True
        if a.kind != b.kind:
            return False
        if a.subject and _same_name(a, b) and (first.when & second.when).satisfiable():
            return a.kind not in SYMBOL_KINDS or first.when == second.when
        guard = self.guard(a)
        alike = a.text == b.text or a.kind == "unsupported-arch" or (guard is not None and guard is self.guard(b))
        return alike and first.when == second.when

    def file(self, error: Error) -> SourceFile | None:
        return (
            self.preprocessed.library.known(str(self.preprocessed.project.root / error.at.file))
            if error.placed
            else None
        )

    def statement(self, error: Error) -> str:
        file = self.file(error)
        return " ".join(file.lines[error.at.line - 1 : error.at.line + 2]).partition(";")[0] if file else ""

    def guard(self, error: Error) -> Block | None:
        file = self.file(error)
        unit_sources = {
            self.preprocessed.unit_sources.get(failed_stage.task.target.name): None
            for failed_stage, _ in self.seen[error.key][:1]
        }
        own = [unit_source for unit_source in unit_sources if unit_source] or list(
            self.preprocessed.unit_sources.values()
        )
        return Guards(self.space, own).innermost(file, error.at.line) if file else None


def word_in(word: str, text: str) -> bool:
    return bool(word) and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def _same_name(a: Error, b: Error) -> bool:
    if a.kind in SYMBOL_KINDS:
        return a.subject == b.subject
    return bool(a.subject) and a.kind == b.kind and base_name(a.subject) == base_name(b.subject)
