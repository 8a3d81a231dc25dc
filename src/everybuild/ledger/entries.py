"""What a ledger is made from, and one line of it."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from everybuild.diagnose import Evidence
from everybuild.infer import Inference
from everybuild.model import Finding, Target
from everybuild.model.coverage import Omission, Tally
from everybuild.model.report import Depth
from everybuild.preprocessor.scan import Block
from everybuild.space import Cond

NO_TIME = "the run was stopped before it was done"
IN_A_GAP = "one of the unchecked items covers it"
NOT_ASKED = "it is outside the part that was asked for"


class Entry(NamedTuple):
    """What became of one thing."""

    state: Literal["checked", "excluded", "unchecked"]
    why: str = ""
    is_compiled: bool = False
    """A compiler has seen it."""


@dataclass(frozen=True)
class Asked:
    """The part of the project that a run is to check."""

    scopes: Mapping[Target, Cond]
    paths: Sequence[Path] = ()
    changed: Container[str] | None = None
    """With `--since`: the absolute paths of the changed files."""
    is_shard: bool = False
    is_narrowed: bool = False
    """The user or a requirement has taken configurations out of the space."""


@dataclass(frozen=True)
class Run:
    """What a run was asked to do, and what it has done."""

    inference: Inference
    asked: Asked
    depth: Depth
    evidence: Evidence
    findings: Sequence[Finding]
    unfinished: Container[Target]
    """The targets that a stop has left with planned work."""
    uninstantiated: Container[Block] = ()

    @property
    def compiles_all(self) -> bool:
        """Whether the depth promises a compile of each file and region. The others promise to read them."""
        return self.depth in ("cover", "exact")


def tally_of(entries: Iterable[tuple[str, Entry]]) -> Tally:
    every = list(entries)
    states = [entry.state for _, entry in every]
    return Tally(
        checked=states.count("checked"),
        excluded=states.count("excluded"),
        unchecked=states.count("unchecked"),
        compiled=sum(entry.is_compiled and entry.state != "excluded" for _, entry in every),
        items=tuple(Omission(name, entry.state, entry.why) for name, entry in every if entry.state != "checked"),
    )
