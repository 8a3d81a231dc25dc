"""Edits to a file, and the candidates for a fix that are made of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from everybuild.space import Cond


@dataclass(frozen=True, order=True)
class Edit:
    """A replacement of the lines from `start` up to, but not including, `end`. The first line is 1."""

    file: str
    start: int
    end: int
    lines: tuple[str, ...] = ()

    @classmethod
    def before(cls, file: str, line: int, lines: Iterable[str]) -> "Edit":
        return cls(file, line, line, tuple(lines))

    @classmethod
    def of_line(cls, file: str, line: int, text: str) -> "Edit":
        return cls(file, line, line + 1, (text,))


class EditRank(IntEnum):
    """The order in which candidates are tried. Within a rank, the smallest comes first."""

    CORRECTS = 0
    """It corrects an obvious mistake, such as a wrong constant."""
    KEEPS = 1
    """Every configuration still gets code for all that it does."""
    LEAVES_OUT = 2


@dataclass(frozen=True)
class Candidate:
    """A proposed fix: edits that are tried together."""

    summary: str
    edits: tuple[Edit, ...]
    rank: EditRank = EditRank.KEEPS
    review: tuple[str, ...] = ()
    """What a reviewer must know, because no compiler can check it."""
    is_vetted: bool = False
    """Its module has made sure that the statements which it leaves out are not needed, and names them in `review`."""
    changed: tuple[tuple[str, Cond], ...] = ()
    """Once it is audited: the names of the units whose code it changes, and where."""

    @property
    def size(self) -> int:
        return sum(edit.end - edit.start + len(edit.lines) for edit in self.edits)


def together(candidates: Iterable[Candidate]) -> Candidate:
    """One candidate that makes the edits of several. It has the summary of the first."""
    parts = list({candidate.edits: candidate for candidate in candidates}.values())
    more = f", and do the same in {len(parts) - 1} more" if len(parts) > 1 else ""
    return Candidate(
        parts[0].summary + more,
        tuple(edit for part in parts for edit in part.edits),
        max(part.rank for part in parts),
        tuple(dict.fromkeys(note for part in parts for note in part.review)),
    )
