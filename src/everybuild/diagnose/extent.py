"""Estimate in which configurations a fault occurs, when not all of them were built."""

from everybuild.space import Cond, Space, format_condition, parse_condition


def simplest_fit(space: Space, fails: Cond, passes: Cond, within: Cond) -> Cond:
    """The simplest condition that is true where the fault was seen, and false where it was seen to be absent.

    `within` is where the source allows it at all. An axis is blamed first if two builds differ in it alone.
    """
    passes &= within & space.universe
    idle = [at for at in range(len(space.axes)) if not (space.forget(fails, [at]) & passes).satisfiable()]
    for axes in (idle, *([at] for at in reversed(idle))):
        if not ((wider := space.forget(fails, axes) & within) & passes).satisfiable():
            fails = wider
    text = format_condition(space, fails, fails | passes)
    return (fails if text.endswith("…") else parse_condition(space, text) & within) & space.universe
