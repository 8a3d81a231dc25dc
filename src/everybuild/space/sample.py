"""Partitions and covering samples of a space, computed without listing its configurations."""

from collections.abc import Iterable, Iterator, Sequence

from everybuild.space.axes import Config, Space
from everybuild.space.condition import Cond, implies


def partition(whole: Cond, splitters: Iterable[Cond]) -> Iterator[Cond]:
    """The largest parts of `whole` in which every splitter is constant, one at a time."""
    pending = [(whole, list(splitters))] if whole.satisfiable() else []
    while pending:
        part, candidates = pending.pop()
        live = [s for s in candidates if (inside := part & s) != part and inside.satisfiable()]
        if live:
            pending += [(part & ~live[0], live[1:]), (part & live[0], live[1:])]
        else:
            yield part


def part_holding(point: Cond, whole: Cond, splitters: Iterable[Cond]) -> Cond:
    """The part of `partition(whole, splitters)` that contains the configuration `point`."""
    for splitter in splitters:
        whole &= splitter if implies(point, splitter) else ~splitter
    return whole


def covering(space: Space, demands: Sequence[Cond], near: Config | None = None) -> list[Config]:
    """A few configurations such that each satisfiable demand is true in one. The first meet the most demands."""
    unmet = [demand for demand in dict.fromkeys(demands) if demand.satisfiable()]
    sample = []
    while unmet:
        candidates, rest = unmet[0], []
        for demand in unmet:
            narrowed = candidates & demand
            if narrowed.satisfiable():
                candidates = narrowed
            else:
                rest.append(demand)
        sample.append(space.pick(candidates, near))
        unmet = rest
    return sample


def combinations(space: Space, whole: Cond, axes: Sequence[int]) -> Iterator[Cond]:
    """Split `whole` into one part for each combination of values that it has on `axes`."""
    if not axes:
        yield from [whole] if whole.satisfiable() else []
        return
    for value in space.values_in(whole, axes[0]):
        yield from combinations(space, whole & space.cells[axes[0]][value], axes[1:])
