"""Hold a report against a baseline, and write the next one."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from everybuild.baseline import file
from everybuild.baseline.extent import boxes_of, excused, grown, values_of
from everybuild.baseline.faults import Faults, ObservedFault
from everybuild.baseline.file import Baseline, BaselineEntry, StoredBox
from everybuild.baseline.scope import DEPTHS, BaselineScope, CheckedExtent
from everybuild.diagnose import Evidence
from everybuild.errors import EverybuildError
from everybuild.model import Report
from everybuild.model.report import Comparison, Mended
from everybuild.report.output import StrPath, require_writable
from everybuild.report.style import counted
from everybuild.rules.prediction import PredictedCause
from everybuild.space import Cond, format_condition
from everybuild.space.reading import from_boxes


class Baselines:
    """Reads the files at once, so that a bad one is met before the work."""

    def __init__(self, given: StrPath | None, target: StrPath | None, dry_run: bool) -> None:
        if target is not None and dry_run:
            raise EverybuildError("--dry-run finds nothing that --write-baseline could record: leave out one of them")
        require_writable(target, "--write-baseline")
        self.given = None if given is None else file.read(Path(given))
        self.target = None if target is None else Path(target)
        self._is_wanted = bool(self.given or self.target) and not dry_run
        self.name = str(target if given is None else given)
        self.previous = self.given or file.EMPTY
        if self.target and self.target.exists():
            if not self.target.is_file():
                raise EverybuildError(f"{target} is not a plain file: give --write-baseline one")
            self.previous = file.read(self.target) if self.target.stat().st_size else self.previous

    def unapplied(self, report: Report) -> Report:
        """For a run that stopped before it had a plan."""
        if not self._is_wanted:
            return report
        notes = [f"{self.target} was not written: the run stopped before it checked anything"] * bool(self.target)
        comparison = Comparison(known=(), mended=(), not_checked=len((self.given or self.previous).findings))
        return replace(report, notes=(*report.notes, *notes), baseline=comparison)

    def applied(
        self, report: Report, evidence: Evidence, predicted_causes: Sequence[PredictedCause], scope: BaselineScope
    ) -> Report:
        if not self._is_wanted:
            return report
        faults, reach = Faults(report, evidence, predicted_causes), CheckedExtent(scope, evidence, report.depth)
        tally = _Tally(self.given or self.previous, faults, reach)
        objections = {fault: tally.objection(fault, tally.entries) if self.given else None for fault in faults.all}
        known = tuple(fault.finding for fault, objection in objections.items() if objection is None)
        mended = tuple(Mended(entry.kind, entry.message, entry.file) for entry in tally.mended)
        notes = [objection for objection in objections.values() if objection]
        hedge = f", as far as depth {report.depth} can tell" * (report.depth in ("predict", "quick"))
        notes += [f"mended{hedge}: {entry.file}: {entry.message}" for entry in mended]
        not_checked = len(tally.unmet) - len(mended)
        if self.given:
            counts = f"{len(known):,} known, {len(mended):,} mended, {not_checked:,} not checked by this run"
            advice = "; --write-baseline drops what is mended" * (bool(mended) and not self.target)
            notes.append(f"against the baseline {self.name}: {counts}{advice}")
        if self.target:
            notes += _rewrite(self.target, _Tally(self.previous, faults, reach), report)
        new = [at for at, objection in enumerate(objections.values()) if objection is not None]
        comparison = Comparison(known=known, mended=mended, not_checked=not_checked)
        return replace(_with_only(report, new), notes=(*report.notes, *notes), baseline=comparison)


def _with_only(report: Report, positions: Sequence[int]) -> Report:
    moved = {old: new for new, old in enumerate(positions)}
    groups = (replace(g, findings=tuple(moved[at] for at in g.findings if at in moved)) for g in report.gathered)
    findings = tuple(report.findings[at] for at in positions)
    return replace(report, findings=findings, gathered=tuple(group for group in groups if group.findings))


class _Tally:
    """What a run says about each entry of one baseline."""

    def __init__(self, baseline: Baseline, faults: Faults, reach: CheckedExtent) -> None:
        self.faults, self.reach, self.space = faults, reach, reach.space
        self._old_space = from_boxes(self.space, [baseline.axes])
        self.baseline = grown(baseline, self.space)
        self.entries = self.baseline.findings
        self.unmet: list[BaselineEntry] = []
        self.mended: list[BaselineEntry] = []
        self.retired: list[BaselineEntry] = []
        self.open: list[BaselineEntry] = []
        """Those that this run has no full verdict on."""
        for entry in self.entries:
            self._sort(entry)

    def _sort(self, entry: BaselineEntry) -> None:
        where = from_boxes(self.space, entry.fails_in) & self.space.universe
        same = [fault for fault in self.faults.all if self._is_of(entry, fault) and (fault.fails & where).satisfiable()]
        others = [fault for fault in self.faults.all if fault not in same]
        rest = where & ~self.space.any(fault.fails for fault in same)
        if not same:
            self.unmet.append(entry)
        if not self.reach.spans(entry, self.baseline.axes):
            self.open.append(entry)
        elif not where.satisfiable() and self.reach.scope.targets:
            self.retired.append(entry)
        elif (same and not self._is_as_thorough(entry)) or not self.reach.would_show(entry, rest, others):
            self.open.append(entry)
        elif not same:
            self.mended.append(entry)

    def _is_as_thorough(self, entry: BaselineEntry) -> bool:
        return self.reach.scope.whole_plan and DEPTHS.index(self.reach.depth) >= DEPTHS.index(entry.depth)

    def _is_of(self, entry: BaselineEntry, fault: ObservedFault) -> bool:
        return any(self.faults.records(entry, mark) for mark in (fault.mark, *fault.also))

    def entries_of(self, fault: ObservedFault, entries: Sequence[BaselineEntry]) -> list[BaselineEntry]:
        return [entry for entry in entries if self._is_of(entry, fault)]

    def objection(self, fault: ObservedFault, entries: Sequence[BaselineEntry]) -> str | None:
        """None if these entries know the fault; else what is new about it, or "" if all of it is."""
        own = self.entries_of(fault, entries)
        if not any(self.faults.records(entry, fault.mark) for entry in own):
            return ""
        known = f"{fault.finding.location.file}:{fault.finding.location.line} is in the baseline"
        beyond = fault.judged & ~self.space.any(excused(self.space, self.baseline, entry) for entry in own)
        if beyond.satisfiable():
            return f"{known}, but has spread: it now also fails when {format_condition(self.space, beyond)}"
        # One cause gathers all the errors that come together, so a new one could hide behind a known one.
        for mark, where in fault.also.items() if any(map(self._would_list, own)) else ():
            if self._is_old_ground(where) and not any(self.faults.records(entry, mark) for entry in own):
                return f"{known}, but now comes with another error: {mark.kind} in {mark.file}, at `{mark.code}`"
        return None

    def _would_list(self, entry: BaselineEntry) -> bool:
        """Whether the run that wrote the entry would have met each error that this one meets."""
        depth = self.reach.depth
        return entry.depth == depth or (depth != "predict" and DEPTHS.index(entry.depth) > DEPTHS.index(depth))

    def _is_old_ground(self, where: Cond) -> bool:
        return (where & self._old_space).satisfiable()


def _rewrite(path: Path, tally: _Tally, report: Report) -> list[str]:
    """Entries that the run has a full verdict on are replaced or dropped. The others stay."""
    axes = _axes(tally)
    fresh = [fault for fault in tally.faults.all if tally.objection(fault, tally.open) is not None]
    entries = [*tally.open, *(_entry(fault, tally, axes) for fault in fresh)]
    try:
        file.write(path, Baseline(axes=axes, findings=entries))
    except OSError as error:
        raise EverybuildError(
            f"cannot write the baseline {path} ({error.strerror}), which is as it was: mend that, and run again"
        ) from error
    notes = [f"dropped, since its configurations have left the matrix: {e.file}: {e.message}" for e in tally.retired]
    kept = f", {len(tally.open):,} of them kept since this run did not check them in full" * bool(tally.open)
    partial = "; the run was not complete, so it may have missed some" * (not report.complete)
    return [*notes, f"wrote {counted(len(entries), 'finding')} to {path}{kept}{partial}"]


def _axes(tally: _Tally) -> StoredBox:
    now, kept = values_of(tally.space), [box for entry in tally.open for box in entry.fails_in]
    return {
        name: [key for key in keys if not tally.reach.is_retired(name, key)]
        for name, keys in tally.baseline.axes.items()
        if name in now or any(name in box for box in kept)
    }


def _entry(fault: ObservedFault, tally: _Tally, axes: StoredBox) -> BaselineEntry:
    remarks = (entry.note for entry in tally.entries_of(fault, tally.entries) if entry.note)
    return BaselineEntry(
        **asdict(fault.mark),
        message=fault.finding.message,
        condition=fault.finding.condition,
        fails_in=boxes_of(tally.space, fault.fails, axes),
        also=sorted(fault.also, key=lambda mark: (mark.file, mark.kind, mark.name, mark.code)),
        stage=fault.stage,
        depth=tally.reach.depth,
        note=next(remarks, ""),
    )
