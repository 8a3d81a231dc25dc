"""What could not be checked: as items of a report, and without those that the settings accept."""

import json
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from everybuild.errors import EverybuildError
from everybuild.model import Unchecked, UncheckedRegion
from everybuild.model.report import when_clause
from everybuild.space import Cond, Space, format_condition, implies, parse_condition, unite


def setting(key: str, value: str) -> str:
    """A line for the `[build]` table. JSON spells a string as TOML does."""
    return f"{key} = [{json.dumps(value, ensure_ascii=False)}]"


def unchecked_of(space: Space, gaps: Iterable[UncheckedRegion]) -> tuple[Unchecked, ...]:
    """One item for each thing and reason."""
    merged: dict[tuple[str, str, bool], Cond] = {}
    for gap in gaps:
        unite(merged, (gap.what, gap.why, gap.pending), gap.when)
    present = sorted(key for key, when in merged.items() if (when & space.universe).satisfiable())
    return tuple(Unchecked(*key[:2], format_condition(space, merged[key]), pending=key[2]) for key in present)


def sorted_out(
    space: Space, items: Iterable[Unchecked], known: Sequence[str]
) -> tuple[list[Unchecked], list[Unchecked]]:
    """The items that stay unchecked, each with the line that would accept it; and those that `known` accepts."""
    left, accepted = [], []
    for item in dict.fromkeys(items):
        if item.pending:
            left.append(item)
        elif any(_accepts(space, gap, item) for gap in known):
            accepted.append(item)
        else:
            when = "" if item.condition.endswith("…") else when_clause(item.condition)
            left.append(replace(item, accept=item.accept or setting("known-gaps", item.what + when)))
    return left, accepted


def _accepts(space: Space, gap: str, item: Unchecked) -> bool:
    """A gap that has grown beyond its condition is new."""
    if not gap.startswith(start := f"{item.what} when "):
        return gap == item.what
    try:
        where, allowed = (parse_condition(space, text) for text in (item.condition, gap.removeprefix(start)))
    except EverybuildError:  # this run's space need not have the same axes
        return False
    return implies(where & space.universe, allowed)
