"""The ledger of a run, as the report shows it."""

from typing import Literal

from msgspec import Struct


class Omission(Struct, frozen=True):
    """Something that was not checked, and why."""

    name: str
    state: Literal["excluded", "unchecked"]
    why: str


class Tally(Struct, frozen=True, kw_only=True):
    """What became of the things of one sort."""

    checked: int = 0
    """The depth's promise was kept for them."""
    excluded: int = 0
    """They are outside the promise, by the user's choice or the project's."""
    unchecked: int = 0
    compiled: int = 0
    """Those of the checked and the unchecked that a compiler has seen at least once."""
    items: tuple[Omission, ...] = ()


class Coverage(Struct, frozen=True, kw_only=True):
    """What became of every GPU file, region, option and architecture."""

    files: Tally = Tally()
    regions: Tally = Tally()
    options: Tally = Tally()
    archs: Tally = Tally()
    toolkits: dict[str, int] = {}
    """For each toolkit, the percentage that it has compiled of the regions that it can reach."""
    compiled_archs: tuple[str, ...] = ()
