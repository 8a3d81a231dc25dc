"""Keep count of the rounds of a plan, and extend the assembler's round until each region has met a real user."""

from collections import Counter

from everybuild.model import Events, Outcome
from everybuild.model.report import RoundCount
from everybuild.plan import Planner, Task
from everybuild.plan.rounds import Round


class RoundKeeper:
    """A round is finished when it and all before it have a verdict for each task."""

    def __init__(self, planner: Planner, events: Events) -> None:
        self._planner, self._events = planner, events
        self._rounds = dict(planner.rounds) if planner.depth == "cover" else {}
        self._planned, self._ended, self._checked = Counter(self._rounds.values()), Counter[Round](), Counter[Round]()
        self._is_searching = bool(self._rounds) and bool(planner.instances.claims)
        self._verdicts: dict[Task, bool] = {}
        self._announced: set[str] = set()

    def note(self, task: Task, outcome: Outcome, has_verdict: bool) -> None:
        self._planner.instances.note(task, outcome)
        self._verdicts[task] = has_verdict
        self._count(task)

    def _count(self, task: Task) -> None:
        if task in self._verdicts and (in_round := self._rounds.pop(task, None)) is not None:
            self._ended[in_round] += 1
            self._checked[in_round] += self._verdicts[task]

    def substitute(self, task: Task, other: Task) -> None:
        if task in self._rounds:
            self._rounds[other] = self._rounds.pop(task)
            self._count(other)

    def advance(self) -> list[Task]:
        """The further tasks that are due."""
        tasks: list[Task] = []
        if self._is_searching and all(self._ended[r] == self._planned[r] for r in Round if r <= Round.ASSEMBLER):
            tasks = self._planner.instances.further()
            self._is_searching = bool(tasks)
            self._planned.subtract(self._rounds[task] for task in tasks if task in self._rounds)
            self._rounds |= dict.fromkeys(tasks, Round.ASSEMBLER)
            self._planned[Round.ASSEMBLER] += len(tasks)
        for count in self.counts():
            if count.finished and count.name not in self._announced:
                self._announced.add(count.name)
                self._events.round_finished(count.name)
        return tasks

    def counts(self) -> tuple[RoundCount, ...]:
        counts, is_finished = [], True
        for each in Round:
            is_open = self._is_searching and each == Round.ASSEMBLER
            is_finished &= self._checked[each] == self._planned[each] and not is_open
            if self._planned[each] or is_open:
                counts.append(RoundCount(each.name.lower(), self._planned[each], self._checked[each], is_finished))
        return tuple(counts)
