"""Compare a report with a baseline, and write the next baseline.

The run's space may be larger or smaller than the baseline's, so the stored configurations are mapped to it first.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from everybuild.baseline import file
from everybuild.baseline.faults import Faults, ObservedFault
from everybuild.baseline.file import Baseline, BaselineEntry, StoredBox
from everybuild.baseline.scope import DEPTHS, BaselineScope, CheckedExtent
from everybuild.diagnose import Evidence
from everybuild.errors import EverybuildError
from everybuild.model import Report
from everybuild.model.report import Comparison, Mended
from everybuild.report.output import StrPath, require_writable
from everybuild.rules.prediction import PredictedCause
from everybuild.space import Axis, Cond, Space, boxes, format_condition, spell
from everybuild.space.names import Rank
from everybuild.space.reading import from_boxes
from everybuild.words import counted


class Baselines:
    """The files of `--baseline` and `--write-baseline`. They are read first, so that a bad one fails early."""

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
                raise EverybuildError(f"{target} is not a regular file: give --write-baseline another path")
            self.previous = file.read(self.target) if self.target.stat().st_size else self.previous

    def unapplied(self, report: Report) -> Report:
        """The report of a run that stopped before it had a plan, with no entry checked."""
        if not self._is_wanted:
            return report
        notes = [f"{self.target} was not written: the run stopped before it checked anything"] if self.target else []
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
        fixed = tuple(Mended(entry.kind, entry.message, entry.file) for entry in tally.fixed)
        notes = [objection for objection in objections.values() if objection]
        hedge = f", as far as depth {report.depth} can tell" if report.depth in ("predict", "quick") else ""
        notes += [f"fixed{hedge}: {entry.file}: {entry.message}" for entry in fixed]
        not_checked = len(tally.not_found) - len(fixed)
        if self.given:
            counts = f"{len(known):,} known, {len(fixed):,} fixed, {not_checked:,} not checked by this run"
            advice = "; --write-baseline removes the fixed entries" if fixed and not self.target else ""
            notes.append(f"compared with the baseline {self.name}: {counts}{advice}")
        if self.target:
            notes += _rewrite(self.target, _Tally(self.previous, faults, reach), report)
        new = [at for at, objection in enumerate(objections.values()) if objection is not None]
        comparison = Comparison(known=known, mended=fixed, not_checked=not_checked)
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
        self.baseline = _grown(baseline, self.space)
        self.entries = self.baseline.findings
        self.not_found: list[BaselineEntry] = []
        self.fixed: list[BaselineEntry] = []
        self.retired: list[BaselineEntry] = []
        self.open: list[BaselineEntry] = []
        """The entries that this run did not check in full."""
        for entry in self.entries:
            self._sort(entry)

    def _sort(self, entry: BaselineEntry) -> None:
        where = from_boxes(self.space, entry.fails_in) & self.space.universe
        same = [fault for fault in self.faults.all if self._is_of(entry, fault) and (fault.fails & where).satisfiable()]
        others = [fault for fault in self.faults.all if fault not in same]
        rest = where & ~self.space.any(fault.fails for fault in same)
        if not same:
            self.not_found.append(entry)
        if not self.reach.spans(entry, self.baseline.axes):
            self.open.append(entry)
        elif not where.satisfiable() and self.reach.scope.targets:
            self.retired.append(entry)
        elif (same and not self.reach.is_as_thorough(entry)) or not self.reach.would_show(entry, rest, others):
            self.open.append(entry)
        elif not same:
            self.fixed.append(entry)

    def _is_of(self, entry: BaselineEntry, fault: ObservedFault) -> bool:
        return any(self.faults.records(entry, mark) for mark in (fault.mark, *fault.also))

    def entries_of(self, fault: ObservedFault, entries: Sequence[BaselineEntry]) -> list[BaselineEntry]:
        return [entry for entry in entries if self._is_of(entry, fault)]

    def objection(self, fault: ObservedFault, entries: Sequence[BaselineEntry]) -> str | None:
        """What is new about a fault: None if these entries cover it, "" if it is entirely new, else a note."""
        own = self.entries_of(fault, entries)
        if not any(self.faults.records(entry, fault.mark) for entry in own):
            return ""
        known = f"{fault.finding.location.file}:{fault.finding.location.line} is in the baseline"
        beyond = fault.judged & ~self.space.any(_excused(self.space, self.baseline, entry) for entry in own)
        if beyond.satisfiable():
            return f"{known}, but has spread: it now also fails when {format_condition(self.space, beyond)}"
        # One cause gathers all the errors that come together, so a new one could hide behind a known one.
        if not any(map(self._would_list, own)):
            return None
        for mark, where in fault.also.items():
            if (where & self._old_space).satisfiable() and not any(self.faults.records(entry, mark) for entry in own):
                return f"{known}, but now comes with another error: {mark.kind} in {mark.file}, at `{mark.code}`"
        return None

    def _would_list(self, entry: BaselineEntry) -> bool:
        """Whether the run that wrote the entry would have found each error that this one finds."""
        depth = self.reach.depth
        return entry.depth == depth or (depth != "predict" and DEPTHS.index(entry.depth) > DEPTHS.index(depth))


def _rewrite(path: Path, tally: _Tally, report: Report) -> list[str]:
    """Write the next baseline. Entries that the run checked in full are replaced or removed, and the others stay."""
    axes = _axes(tally)
    fresh = [fault for fault in tally.faults.all if tally.objection(fault, tally.open) is not None]
    entries = [*tally.open, *(_entry(fault, tally, axes) for fault in fresh)]
    try:
        file.write(path, Baseline(axes=axes, findings=entries))
    except OSError as error:
        problem = f"cannot write the baseline {path} ({error.strerror})"
        raise EverybuildError(f"{problem}, so it is unchanged: fix that, and run again") from error
    notes = [f"removed, since its configurations have left the matrix: {e.file}: {e.message}" for e in tally.retired]
    kept = f", {len(tally.open):,} of them kept since this run did not check them in full" if tally.open else ""
    partial = "" if report.complete else "; the run was not complete, so it may have missed some"
    return [*notes, f"wrote {counted(len(entries), 'finding')} to {path}{kept}{partial}"]


def _axes(tally: _Tally) -> StoredBox:
    now, kept = _values_of(tally.space), [box for entry in tally.open for box in entry.fails_in]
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
        fails_in=_boxes_of(tally.space, fault.fails, axes),
        also=sorted(fault.also, key=lambda mark: (mark.file, mark.kind, mark.name, mark.code)),
        stage=fault.stage,
        depth=tally.reach.depth,
        note=next(remarks, ""),
    )


def _values_of(space: Space) -> StoredBox:
    return {a.name: [a.keys[v] for v in space.values_in(space.universe, at)] for at, a in enumerate(space.axes)}


def _boxes_of(space: Space, fails: Cond, axes: StoredBox) -> list[StoredBox]:
    """A condition as boxes to store. They list only the values of `axes` that this run tried."""
    tried = {name: keys for name, keys in _values_of(space).items() if set(axes[name]) - set(keys)}
    keys = {axis.name: dict(zip(map(spell, axis.values), axis.keys, strict=True)) for axis in space.axes}
    return [
        tried | {name: [keys[name][spell(value)] for value in values] for name, values in box.items()}
        for box in boxes(space, fails)
    ]


def _excused(space: Space, baseline: Baseline, entry: BaselineEntry) -> Cond:
    """The configurations in which an entry's fault is known. An axis that has left the space has its default value."""
    gone = {name: keys for name, keys in baseline.axes.items() if name not in space.index}
    defaults = {name: "false" if "false" in keys else keys[0] for name, keys in gone.items()}
    left = (box for box in entry.fails_in if all(key in box.get(name, [key]) for name, key in defaults.items()))
    return from_boxes(space, left)


def _grown(baseline: Baseline, space: Space) -> Baseline:
    """The baseline with this run's values added. A new value is assumed to fail where a neighbouring one did."""
    now = _values_of(space)
    fresh = {name: [key for key in now[name] if key not in baseline.axes.get(name, ())] for name in now}

    def wider(name: str, keys: list[str]) -> list[str]:
        axis = space.axes[space.index[name]]
        return keys + [key for key in fresh[name] if _neighbours(axis, key, baseline.axes[name]) & set(keys)]

    def widened(box: StoredBox) -> StoredBox:
        return {name: wider(name, keys) if name in now else keys for name, keys in box.items()}

    axes = {name: baseline.axes.get(name, []) + fresh.get(name, []) for name in baseline.axes | now}
    entries = [replace(entry, fails_in=list(map(widened, entry.fails_in))) for entry in baseline.findings]
    return Baseline(axes=axes, findings=entries)


def _neighbours(axis: Axis, key: str, known: list[str]) -> set[str]:
    """The next known value below and above it; or all of them, if the axis has no order."""
    ranked = sorted((ranks[0], other) for other in known if len(ranks := _ranks(axis, other)) == 1)
    near: set[str] = set()
    for family, place in _ranks(axis, key):
        near.update([other for rank, other in ranked if rank[0] == family and rank[1] <= place][-1:])
        near.update([other for rank, other in ranked if rank[0] == family and rank[1] >= place][:1])
    return near or set(known)


def _ranks(axis: Axis, key: str) -> list[Rank]:
    try:
        return axis.ranks(key)
    except ValueError:  # the file was edited, or a later version knows more names
        return []
