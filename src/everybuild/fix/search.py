"""Try candidates until each finding is fixed, or no candidate is left.

If something new fails only where the finding did, the finding may have hidden it. Then that must be fixed too.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from everybuild.changes.tokens import where_changed
from everybuild.errors import Stopped, Unavailable
from everybuild.fix.edits import candidates_for
from everybuild.fix.edits.polyfills import arrival_in_space, first_toolkit, is_exact
from everybuild.fix.faults import Fault
from everybuild.fix.judge import Aims, Identity, Judge, Rejected, UnitConfig, disagreements, identity, uncovered
from everybuild.fix.meaning import audited, passes_disagree
from everybuild.fix.records import Candidate
from everybuild.fix.trials import Trial, TrialState, Verifier, WitnessBuild
from everybuild.model import Finding, Phase, UncheckedRegion
from everybuild.model.repair import Attempt, Fix, Unfixed, decision_for
from everybuild.space import format_condition

_MAX_TRIALS = 16
"""Edits that are compiled for one finding, including the findings that it hides."""
_MAX_HIDDEN = 8
_MAX_WITNESSES = 64
_MAX_SAMPLES = 16
_GAPS_NAMED = 3
_NO_TIME = "the work was stopped before any edit was verified: run again to continue from here"


@dataclass(frozen=True)
class _Chain:
    """Edits that hold together, and the states before and after them."""

    candidates: list[Candidate]
    hidden: list[Finding]
    start: TrialState
    end: TrialState
    builds: int


class FixSearch:
    """The search for a patch, with the fixes that it has found so far."""

    def __init__(self, verifier: Verifier, state: TrialState) -> None:
        self.verifier = verifier
        self.state = state
        self.fixes: list[Fix] = []
        self._open = [(identity(state.draft, finding), finding) for finding in state.report.findings]
        self._tried: dict[Identity, tuple[Attempt, ...]] = {}
        self._trials_left = 0

    @property
    def unfixed(self) -> list[Unfixed]:
        return [
            Unfixed(finding, decision_for(finding), self._tried[key])
            if key in self._tried
            else Unfixed(finding, _NO_TIME)
            for key, finding in self._open
        ]

    def run(self) -> None:
        """Try to fix each finding. Raises `Stopped` when the time is over; the fixes so far are kept."""
        while self._open and not self.state.report.stopped:
            due = {key for key, _ in self._open} - self._tried.keys()
            if not (fault := next((f for f in self.state.faults if identity(f.draft, f.finding) in due), None)):
                return
            key, tried = identity(fault.draft, fault.finding), list[Attempt]()
            self._trials_left = _MAX_TRIALS
            if chain := self._fix(self.state, self.state, fault, frozenset(), tried):
                self._accept(chain, key)
            self._tried[key] = tuple(tried)

    def _fix(
        self, start: TrialState, state: TrialState, fault: Fault, aims: Aims, tried: list[Attempt]
    ) -> _Chain | None:
        """Try every candidate alone; then those that uncover another fault, together with an edit for that."""
        self._date_polyfill(state, fault)
        pending = [(candidate, False) for candidate in candidates_for(fault)]
        aims |= {identity(fault.draft, fault.finding)}
        while pending:
            candidate, going_on = pending.pop(0)
            if not going_on and not self._trials_left:
                continue
            try:
                candidate = candidate if going_on else audited(fault, candidate)
                self._trials_left -= not going_on
                return self._attempt(start, state, fault, aims, candidate, going_on)
            except Rejected as rejection:
                if rejection.uncovers and not going_on and len(aims) <= _MAX_HIDDEN:
                    pending.append((candidate, True))
                else:
                    tried.append(Attempt(candidate.summary, rejection.why))
            except Unavailable as error:
                tried.append(Attempt(candidate.summary, str(error)))
        return None

    def _date_polyfill(self, state: TrialState, fault: Fault) -> None:
        if (known := arrival_in_space(fault)) and not is_exact(known):
            with suppress(Unavailable), self.verifier.trial(state.draft, state, "find a polyfill's bound") as trial:
                fault.arrival = first_toolkit(trial, fault, known)

    def _attempt(
        self, start: TrialState, state: TrialState, fault: Fault, aims: Aims, edit: Candidate, going_on: bool
    ) -> _Chain:
        draft = state.draft.edited(edit.edits)
        judge = Judge(self.verifier.comparable(start, draft), aims, draft)
        samples = _samples(state, fault, edit)
        with self.verifier.trial(draft, state, edit.summary) as trial:
            judge.require_no_predicted_error(fault, state.prediction, trial.prediction)
            if not going_on:
                _screen(trial, judge, _witnesses(state, fault)[:1])
            at_issue = {sample: found for sample, found in disagreements(trial, samples).items() if found}
            after = trial.finish() if going_on else _built(trial, judge, _witnesses(state, fault)[1:])
        if at_issue:
            self._require_known(state, fault, at_issue)
        fresh = judge.fresh(after.report.findings)
        judge.require_no_harm(after)
        if not fresh:
            if going_on and after.report.stopped:  # it has not come as far as what it uncovers
                raise Stopped
            return _Chain([edit], [], judge.start, after, trial.builds)
        hidden = next(other for other in after.faults if other.finding is fresh[0])
        tried: list[Attempt] = []
        if going_on and (rest := self._fix(start, after, hidden, aims, tried)):
            return _Chain([edit, *rest.candidates], [fresh[0], *rest.hidden], rest.start, rest.end, rest.builds)
        raise uncovered(fresh[0], tried)

    def _require_known(self, state: TrialState, fault: Fault, found: dict[UnitConfig, set[str]]) -> None:
        """Reject the edit if the passes disagree on something that they agreed on before."""
        with self.verifier.trial(state.draft, state, "compare the passes") as trial:
            known = disagreements(trial, found)
        for sample, before in known.items():
            if new := found[sample] - before:
                raise passes_disagree(fault, min(new), fault.space.point(sample[1]))

    def _accept(self, chain: _Chain, aim: Identity) -> None:
        start, end = chain.start, chain.end
        files = sorted(name for name in end.draft.changed if end.draft.data(name) != start.draft.data(name))
        left = {identity(end.draft, finding) for finding in end.report.findings}
        gone = {aim} if end.report.stopped else {key for key, _ in self._open} - left
        fixed = [finding for key, finding in self._open if key in gone]
        self.state, self._open = end, [(key, finding) for key, finding in self._open if key not in gone]
        change, gaps = _change_of_tokens(start, end, files), _gaps_under(end, files)
        review = [change, *(note for candidate in chain.candidates for note in candidate.review)]
        review += [f"{gap.what} is unchecked: {gap.why}" for gap in gaps[:_GAPS_NAMED]]
        self.fixes.append(
            Fix(
                findings=(*fixed, *chain.hidden),
                edits=tuple(candidate.summary for candidate in chain.candidates),
                files=tuple(files),
                verified="partly" if end.report.stopped or gaps else "fully",
                builds=chain.builds,
                same_tokens=not change,
                review=tuple(dict.fromkeys(filter(None, review))),
            )
        )


def _witnesses(state: TrialState, fault: Fault) -> list[WitnessBuild]:
    """The builds that showed the fault: the first only up to the stage that failed, and then all of them in full."""
    steps = [(stage.task, stage.failure.phase) for stage in fault.failed_stages[:1]]
    steps += dict.fromkeys((stage.task, Phase.LINK) for stage in fault.failed_stages)
    return [(task.target.name, state.evidence.classes.witness(task), until) for task, until in steps[:_MAX_WITNESSES]]


def _samples(state: TrialState, fault: Fault, edit: Candidate) -> list[UnitConfig]:
    """Where to compare the passes: in each way that the edit changes a unit, and where the finding was seen."""
    samples = [(name, fault.space.pick(where)) for name, where in edit.changed]
    samples += [(name, config) for name, config, _ in _witnesses(state, fault)]
    return list(dict.fromkeys(samples))[:_MAX_SAMPLES]


def _screen(trial: Trial, judge: Judge, witnesses: Sequence[WitnessBuild]) -> None:
    if fresh := judge.fresh(trial.screen(witnesses)):
        raise uncovered(fresh[0])


def _built(trial: Trial, judge: Judge, witnesses: Sequence[WitnessBuild]) -> TrialState:
    """Finish the trial. An edit that has passed its first witness is worth showing even if the time runs out."""
    with suppress(Stopped):
        _screen(trial, judge, witnesses)
    return trial.finish()


def _change_of_tokens(start: TrialState, end: TrialState, files: Sequence[str]) -> str:
    space = start.evidence.space
    built = space.universe & ~start.failing
    changed = where_changed(start.evidence.classes.preprocessed, end.evidence.classes.preprocessed, files, built)
    if not changed.satisfiable():
        return ""
    where = "" if changed == built else f", when {format_condition(space, changed, built)}"
    return f"the compiler gets different code or flags in configurations that built before{where}"


def _gaps_under(state: TrialState, files: Sequence[str]) -> list[UncheckedRegion]:
    """What is unchecked, except in the units that read none of the files."""
    preprocessed = state.evidence.classes.preprocessed
    sources = preprocessed.unit_sources.values() if set(files).isdisjoint(preprocessed.project.build_files) else ()
    untouched = {s.unit.label for s in sources if s.passes and {file.name for file in s.own_files}.isdisjoint(files)}
    gaps = [*state.evidence.gaps, *preprocessed.project.surprises]
    return [gap for gap in gaps if gap.what not in untouched and (gap.when & preprocessed.space.universe).satisfiable()]
