"""One module for each kind of edit. `KINDS` names the findings that it handles, and `candidates` proposes the edits."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import import_module

from everybuild.fix.draft import is_inside, overlap
from everybuild.fix.faults import Fault
from everybuild.fix.records import Candidate
from everybuild.preprocessor.limits import Unmodelled
from everybuild.preprocessor.units import deep_work

_NAMES = (
    "ports",
    "attributes",
    "versions",
    "polyfills",
    "endif",
    "braces",
    "tightening",
    "widening",
    "guarding",
    "includes",
    "linkage",
    "redeclaration",
    "relocation",
    "portability",
    "gating",
    "calls",
    "position_independence",
)
_MODULES = [import_module(f"{__name__}.{name}") for name in _NAMES]


def candidates_for(fault: Fault) -> list[Candidate]:
    """The candidates for a fault, in the order in which to try them. No compiler is run."""
    draft, distinct = fault.draft, dict[object, Candidate]()
    # An edit that also covers other findings may be refused for their sake.
    alone = [replace(fault, places=fault.places[: fault.own_places])] if fault.places[fault.own_places :] else []
    with deep_work():
        proposed = [c for one in (fault, *alone) for c in sorted(_proposed(one), key=lambda c: (c.rank, c.size))]
    for candidate in proposed:
        if all(is_inside(draft.root, edit.file) for edit in candidate.edits) and not overlap(candidate.edits):
            changed = draft.edited(candidate.edits).changed
            if changed != draft.changed:
                distinct.setdefault(frozenset(changed.items()), candidate)
    return list(distinct.values())


def _proposed(fault: Fault) -> Iterator[Candidate]:
    for module in (module for module in _MODULES if fault.kind in module.KINDS):
        # The source may be unreadable, nested too deep, or cut off in mid-statement.
        with suppress(OSError, RecursionError, Unmodelled, LookupError, ValueError):
            yield from module.candidates(fault)
