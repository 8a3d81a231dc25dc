"""All that the page shows, as plain data."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from everybuild.diagnose import Evidence
from everybuild.ledger import Ledger
from everybuild.model import Finding, Note, Phase, Report
from everybuild.project.matrix import by_vendor
from everybuild.report.page.regions import sources_of
from everybuild.report.wording import hazard_line, lines_of, outcome, reach, unchecked_line, varying
from everybuild.space import Cond, Space, spell
from everybuild.space.reading import from_boxes
from everybuild.version import __version__

_MOST_ITEMS = 500
_WIDEST_LINE = 400
_LINES_AROUND = 2
_NOTES_SHOWN = 6
_EXACT_WITNESSES = 500
"""Each witness adds a path to the diagram. With more, only their toolkits and architectures are recorded."""


def contents_of(
    report: Report, root: Path, space: Space, evidence: Evidence | None, ledger: Ledger | None
) -> dict[str, Any]:
    diagram, lines = _Diagram(space), cache(lambda file: lines_of(root / file))
    known = report.baseline.known if report.baseline else ()
    findings = [(finding, from_boxes(space, finding.fails_in)) for finding in (*report.findings, *known)]
    failing = space.any(fails for _, fails in findings)
    settled, touched, built = _coverage(evidence, ledger) if evidence and ledger else (space.false,) * 3
    passing = settled & ~failing
    conditions = {"universe": space.true, "failing": failing, "passing": passing, "touched": touched, "built": built}
    shown = [
        _finding(finding, report, lines) | {"node": diagram.add(fails), "known": number >= len(report.findings)}
        for number, (finding, fails) in enumerate(findings[:_MOST_ITEMS])
    ]
    wanted = [f.location.file for f, _ in findings] + [note.file for f, _ in findings for note in f.related]
    is_clean = report.complete and report.depth in ("cover", "exact") and not known
    return {
        "project": root.name,
        "version": __version__,
        "summary": outcome(report),
        "verdict": "fails" if report.findings else "built" if is_clean else "partly",
        "axes": [
            {
                "name": axis.name,
                "values": list(map(spell, axis.values)),
                "used": space.values_in(space.universe, at),
                "usual": _usual(space, at),
            }
            for at, axis in enumerate(space.axes)
        ],
        **{name: diagram.add(condition) for name, condition in conditions.items()},
        "nodes": diagram.nodes,
        "findings": shown,
        "findingsLeftOut": len(findings) - len(shown),
        "unchecked": _some(list(map(unchecked_line, report.unchecked))),
        "hazards": _some(list(map(hazard_line, report.hazards))),
        "notes": _some(report.notes),
        "sources": sources_of(ledger, space, wanted) if ledger else {"files": [], "leftOut": 0},
    }


def _some(items: Sequence[str]) -> list[str]:
    rest = len(items) - _MOST_ITEMS
    return [*items[:_MOST_ITEMS], f"and {rest:,} more: see --format json"] if rest > 0 else list(items)


def _coverage(evidence: Evidence, ledger: Ledger) -> tuple[Cond, Cond, Cond]:
    """Where all that is checked builds, where some of it has a verdict, and where the tools were run."""
    space, classes, project = evidence.space, evidence.classes, evidence.project
    targets = [unit for unit in project.units if unit.checked]
    targets += [link for link in project.links if any(unit.checked for unit in classes.units_of(link))]
    touched = space.any(evidence.reached(target, Phase.PREPROCESS, Phase.FRONT_END) for target in targets)
    settled = space.all(~t.when | evidence.reached(t, Phase.OBJECT if t.source else Phase.LINK) for t in targets)
    settled &= touched & ~space.any(gap.when for gap in ledger.gaps)
    settled &= ~space.any(seen.task.when for seen in evidence.failed_stages)
    settled &= ~space.any(refusal.when for refusal in project.refusals)
    witnesses = {classes.witness(task) for task in {task.when: task for task in evidence.tasks}.values()}
    told = range(len(space.axes) if len(witnesses) <= _EXACT_WITNESSES else 2)
    return settled, touched, space.any(space.agreeing(witness, told) for witness in witnesses)


def _usual(space: Space, at: int) -> int | None:
    """The value that an option or macro has in the default build of every vendor."""
    is_option = space.axes[at].role in ("option", "member", "macro")
    values = {space.pick(own)[at] for own in by_vendor(space, space.universe)} if is_option else set()
    return values.pop() if len(values) == 1 else None


def _finding(finding: Finding, report: Report, lines: Callable[[str], list[str]]) -> dict[str, Any]:
    main = Note(finding.location.file, finding.location.line, finding.label)
    notes = [main, *finding.related[:_NOTES_SHOWN]]
    excerpts = []
    for file in dict.fromkeys(note.file for note in notes):
        remarks = {note.line: note.note for note in reversed(notes) if note.file == file}
        around = range(main.line - _LINES_AROUND, main.line + _LINES_AROUND + 1) if file == main.file else ()
        numbers = sorted({*remarks, *(number for number in around if 1 <= number < len(lines(file)))})
        rows = [[n, "".join(lines(file)[n - 1 : n])[:_WIDEST_LINE], remarks.get(n, "")] for n in numbers]
        excerpts.append({"file": file, "rows": rows})
    changes = (" and ".join(f"{name} = {spell(v)}" for name, v in change.items()) for change in finding.builds_with)
    return {
        "kind": finding.kind,
        "message": finding.message,
        "file": main.file,
        "line": main.line,
        "condition": finding.condition,
        "reach": reach(finding, report),
        "certain": finding.extent == "proven",
        "witness": ", ".join(f"{name} = {spell(value)}" for name, value in varying(finding, report).items()),
        "buildsWith": ", or ".join(changes),
        "reproduce": finding.reproduce,
        "setup": finding.setup,
        "excerpts": excerpts,
    }


class _Diagram:
    """Conditions as one decision diagram that branches on whole axes, with which the page counts configurations.

    Node 0 is false and node 1 is true. Any other is an axis, then the node for each of its values.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.nodes: list[list[int]] = [[], []]
        self._numbers = {space.false: 0, space.true: 1}

    def add(self, condition: Cond) -> int:
        """The node for those configurations of the space in which a condition holds."""
        return self._node(self.space.in_any_pass(condition) & self.space.universe, 0)

    def _node(self, condition: Cond, first_axis: int) -> int:
        if condition not in self._numbers:
            space = self.space
            at = next(at for at in range(first_axis, len(space.axes)) if space.forget(condition, [at]) != condition)
            self.nodes.append([at, *(self._node(space.forget(condition & c, [at]), at + 1) for c in space.cells[at])])
            self._numbers[condition] = len(self.nodes) - 1
        return self._numbers[condition]
