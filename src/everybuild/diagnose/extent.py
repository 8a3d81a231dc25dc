"""Estimate in which configurations a fault occurs, when not all of them were built."""

from contextlib import suppress

from everybuild.errors import EverybuildError
from everybuild.space import Cond, Space, format_condition, implies, parse_condition


def simplest_fit(space: Space, fails: Cond, passes: Cond, within: Cond, usual: str = "") -> Cond:
    """The simplest condition that is true where the fault was seen, and false where it was seen to be absent.

    `within` is where the source allows it at all. An axis is blamed first if two builds differ in it alone.
    The `usual` condition of such a fault goes first if it fits: a few builds differ in many axes, and cannot choose.
    """
    passes &= within & space.universe
    with suppress(EverybuildError):  # this space may lack that axis
        guess = parse_condition(space, usual) & within & space.universe if usual else space.false
        if implies(fails & space.universe, guess) and not (guess & passes).satisfiable():
            return guess
    idle = [at for at in range(len(space.axes)) if not (space.forget(fails, [at]) & passes).satisfiable()]
    for axes in (idle, *([at] for at in reversed(idle))):
        if not ((wider := space.forget(fails, axes) & within) & passes).satisfiable():
            fails = wider
    text = format_condition(space, fails, fails | passes)
    return (fails if text.endswith("…") else parse_condition(space, text) & within) & space.universe


def extended(space: Space, fails: Cond, waiting: Cond) -> Cond:
    """Carry an estimate over to what there was no time to configure. Its values would otherwise seem to be a cure."""
    if not waiting.satisfiable() or (text := format_condition(space, fails, fails | ~waiting)).endswith("…"):
        return fails
    return fails | (parse_condition(space, text) & waiting & space.universe)
