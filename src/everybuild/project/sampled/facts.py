"""Learn under which condition each of some things is there: a source file, a flag, a line of a generated header."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import Generic, TypeVar

from everybuild.space import Cond, implies

T = TypeVar("T", bound=Hashable)


class Facts(Generic[T]):
    def __init__(self, when: dict[T, Cond] | None = None) -> None:
        self.when: dict[T, Cond] = dict(when or {})
        """In the order in which they stand in every sample, as far as the samples agree."""

    def learn(self, seen: Sequence[T], point: Cond, support: Cond) -> None:
        """What differs at `point` from what is known so far is put down to `support`, which holds there."""
        holds, there = cache(lambda when: implies(point, when)), set(seen)
        for thing, when in self.when.items():
            if holds(when) != (thing in there):
                self.when[thing] = when | support if thing in there else when & ~support
        following: defaultdict[T | None, list[T]] = defaultdict(list)
        anchor = None
        for thing in seen:
            if thing in self.when:
                anchor = thing
            else:
                following[anchor].append(thing)
        if following:
            order = [new for old in (None, *self.when) for new in (old, *following.get(old, ())) if new is not None]
            self.when = {thing: self.when.get(thing, support) for thing in order}


def numbered(things: Iterable[T]) -> list[tuple[T, int]]:
    """Equal things told apart by their turn."""
    turns: Counter[T] = Counter()
    pairs = []
    for thing in things:
        pairs.append((thing, turns[thing]))
        turns[thing] += 1
    return pairs
