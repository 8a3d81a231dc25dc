"""What the planner may trade for time: its switches and its thresholds."""

from collections.abc import Container
from dataclasses import dataclass

from everybuild.plan.order import RecentChanges

COUNTED_UP_TO = 20_000
"""Counting a target's input classes stops here: there may be exponentially many, and no run would build them all."""


@dataclass(frozen=True)
class CoverPolicy:
    """How a plan saves time."""

    screens: bool = False
    """At depth `cover`, give most compiles of a large unit cheaper flags and fewer stages."""
    hurried: bool = False
    """The run may be stopped, so let the front ends see each region and toolkit before any code is generated."""
    history: RecentChanges = ()
    """Units that were changed recently are built first, since new faults are most likely there."""
    failing: Container[str] = ()
    """The units that were seen to fail while the plan was made. They go first."""
    all_up_to: int = 12
    """`cover` builds every input class of a target that has at most this many, since a sample would save little."""
    alone_up_to: int = 16
    """So many units with more classes are each covered alone. More are covered together, at less cost for each."""
    all_users_up_to: int = 8
    """Covered together, a region of a template is compiled in every unit that may use it, if those are so few."""
    most_users: int = 3
    """At an end of its condition a region goes to at most so many units, until one is known to use it."""
    isolated_in_full: int = 512
    """A unit that fails is built in all its input classes, up to this many, since only that proves the condition."""
    isolated_sparingly: int = 48
    """The same for a link, where each class is a whole build, in an inferred space, and among many files."""
    first_values: int = 6
    """Past those limits, this many values of each axis are tried first, so that a long axis does not delay the rest."""
    linked_whole_up_to: int = 24
    """A link of more units is first tried with only those that name the suspect's symbol, to spare the others."""
    most_places: int = 3
    """`quick` confirms a predicted cause in at most this many files, since each one costs a compile."""


FULL_COMPILES = CoverPolicy()
