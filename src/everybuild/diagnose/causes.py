"""Group errors by cause.

The first error of a stage is the leader of a cause. A later error follows an earlier leader unless it is independent:
it is the first error of another stage, or it is absent where the leader is present and cannot result from it. Leaders
are one cause if they have the same place, or are about the same name, have one known remedy, or are under one guard and
fail together.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from everybuild.diagnose.evidence import Evidence, FailedStage
from everybuild.diagnose.locate import SYMBOL_KINDS, SYNTAX, Error
from everybuild.migrations import migration_for
from everybuild.model.kinds import FAULT_KINDS
from everybuild.preprocessor.guards import Guards
from everybuild.preprocessor.scan import Block
from everybuild.space import Cond, implies
from everybuild.toolchains.kinds import base_name

CauseKey = tuple[object, ...]


@dataclass(eq=False)
class Cause:
    """Errors that have one cause: where its leading errors were seen, and the errors that follow from them."""

    when: Cond
    seen: list[tuple[FailedStage, Error]]
    followers: list[Error] = field(default_factory=list)


def causes_of(evidence: Evidence) -> list[Cause]:
    return _Grouping(evidence).causes()


class _Grouping:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.space = evidence, evidence.space
        order, witness = {t: at for at, t in enumerate(evidence.project.targets.values())}, evidence.classes.witness
        self.failed_stages = sorted(evidence.failed_stages, key=lambda s: (order[s.task.target], witness(s.task)))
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
                owners = (leader for leader in reversed(leaders) if self.follows(error, leader))
                if error.key not in leading and (owner := next(owners, None)):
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
        first, later = FAULT_KINDS[leader.kind], FAULT_KINDS[error.kind]
        if _derails(leader) or _derails(error) or error.foreign or _same_name(error, leader):
            return True
        if "other" in (leader.kind, error.kind):
            return self._may_result_from(error, leader)
        name = "" if later.about_symbol else base_name(error.subject)
        if name and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self.statement(leader)):
            return True  # the leader broke its declaration
        after_undeclared = leader.kind == "undeclared" and error.kind != leader.kind and later.follows_broken_name
        if after_undeclared and self.guard(error) in (None, self.guard(leader)):
            return True
        if first.breaks_name and later.follows_broken_name:
            return self.always_together(error, leader)
        apart = error.kind != leader.kind and self.guard(error) is not self.guard(leader)
        return self.always_together(error, leader) and not apart

    def _may_result_from(self, error: Error, leader: Error) -> bool:
        """For messages of no known kind. They are one cause if they meet in a place, or in a name that is broken."""
        places = [{(note.file, note.line) for note in (each.at, *each.related)} for each in (error, leader)]
        if (
            places[0] & places[1]
            or not leader.placed
            or (error.text == leader.text and self.guard(error) is self.guard(leader))
        ):
            return True
        if FAULT_KINDS[leader.kind].breaks_name or FAULT_KINDS[leader.kind].about_symbol:
            return self.always_together(error, leader)
        name = base_name(error.subject)
        return bool(name) and name in re.findall(r"\w+", self.statement(leader))

    def always_together(self, error: Error, leader: Error) -> bool:
        own = [failed_stage.task for failed_stage, _ in self.seen[error.key]]
        targets = {task.target for task in own}
        # A tool that lost its way may never have come to this error.
        whole = (stage for stage, _ in self.seen[leader.key] if not any(map(_derails, stage.errors)))
        others = [stage.task for stage in whole if stage.task.target in targets]
        linker = self.space.positions("linker")  # ignored, because linkers differ in how many errors they print
        return implies(*(self.space.forget(self.space.any(t.when for t in tasks), linker) for tasks in (others, own)))

    def are_one(self, first: Cause, second: Cause) -> bool:
        a, b = first.seen[0][1], second.seen[0][1]
        if a.placed and b.placed and (a.at.file, a.at.line) == (b.at.file, b.at.line) and first.when == second.when:
            return True
        if a.kind != b.kind:
            return False
        if a.subject and _same_name(a, b) and (first.when & second.when).satisfiable():
            return a.kind not in SYMBOL_KINDS or first.when == second.when
        if (first.when & second.when).satisfiable() and _have_one_remedy(a, b):
            return True
        guard = self.guard(a)
        if a.kind in ("other", "unbalanced") and a.placed and b.placed:  # such messages name nothing to tie them
            return first.when == second.when and a.text == b.text and self._use_one_macro(a, b)
        alike = a.text == b.text or a.kind == "unsupported-arch" or (guard is not None and guard is self.guard(b))
        return alike and first.when == second.when

    def _use_one_macro(self, a: Error, b: Error) -> bool:
        words = set(re.findall(r"\w+", self.statement(a))) & set(re.findall(r"\w+", self.statement(b)))
        files = {file for source in self.evidence.preprocessed.unit_sources.values() for file in source.own_files}
        return any(change.text in words for file in files for block in file.blocks for change in block.changes)

    def statement(self, error: Error) -> str:
        file = self.evidence.source_file(error.at.file) if error.placed else None
        return " ".join(file.lines[error.at.line - 1 : error.at.line + 2]).partition(";")[0] if file else ""

    def guard(self, error: Error) -> Block | None:
        if not error.placed or not (file := self.evidence.source_file(error.at.file)):
            return None
        unit_sources = self.evidence.preprocessed.unit_sources
        own = unit_sources.get(self.seen[error.key][0][0].task.target.name)
        return Guards(self.space, [own] if own else list(unit_sources.values())).innermost(file, error.at.line)


def _derails(error: Error) -> bool:
    """Whether the tool has lost its way in the source, so that whatever it says next may mean nothing."""
    is_syntax = error.kind == "other" and (SYNTAX.search(error.text) is not None or not error.placed)
    return is_syntax or FAULT_KINDS[error.kind].explains_later_errors


def _same_name(a: Error, b: Error) -> bool:
    if a.kind in SYMBOL_KINDS:
        return a.subject == b.subject
    return bool(a.subject) and a.kind == b.kind and base_name(a.subject) == base_name(b.subject)


def _have_one_remedy(a: Error, b: Error) -> bool:
    """Whether one known change took both names from a file. If it has ports, each name needs its own."""
    if a.kind != "undeclared" or a.at.file != b.at.file:
        return False
    change, other = (migration_for(each.kind, each.subject, each.text) for each in (a, b))
    return change is not None and change is other and bool(change.names) and not (change.ports or change.edit)
