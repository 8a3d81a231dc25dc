"""The project's files for the page, with each conditional region's condition and whether a compiler saw it."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from everybuild.ledger import Ledger
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.report.wording import lines_of
from everybuild.space import Space, format_condition

_MOST_FILES = 1000
_MOST_BYTES = 3_000_000
_BYTES_A_REGION = 150


def sources_of(ledger: Ledger, space: Space, wanted: Sequence[str]) -> dict[str, Any]:
    """As many files as fit: first those `wanted`, then those with regions that no compiler saw, then the rest."""
    regions = _Regions(ledger, space)
    first = set(wanted)
    files = sorted(regions.files, key=lambda f: (f.name not in first, -regions.unseen(f), -len(f.blocks), f.name))
    shown: list[dict[str, Any]] = []
    room = _MOST_BYTES
    for file in files[:_MOST_FILES]:
        text = "\n".join(lines_of(Path(file.path))).removesuffix("\n")
        if (size := len(text) + _BYTES_A_REGION * len(file.blocks)) <= room:
            room -= size
            shown.append({"name": file.name, "text": text, "regions": list(map(regions.described, file.blocks))})
    return {"files": sorted(shown, key=lambda file: str(file["name"])), "leftOut": len(files) - len(shown)}


class _Regions:
    def __init__(self, ledger: Ledger, space: Space) -> None:
        self.space, self._blocks = space, ledger.blocks
        self._words = cache(lambda where: format_condition(space, where))
        self.files = {block.file for block in ledger.blocks}

    def _state(self, block: Block) -> str:
        entry, reach = self._blocks[block]
        if entry.is_compiled:
            return "seen"
        return "unseen" if reach.present.satisfiable() or entry.state == "unchecked" else "never"

    def unseen(self, file: SourceFile) -> int:
        return sum(self._state(block) == "unseen" for block in file.blocks)

    def described(self, block: Block) -> dict[str, Any]:
        space, (entry, reach) = self.space, self._blocks[block]
        host, device = space.sides(reach.present)
        outer = space.sides(self._blocks[block.parent][1].present) if block.parent else (host, device)
        side = ""
        if all(part.satisfiable() for part in outer) and host.satisfiable() != device.satisfiable():
            side = "host pass" if host.satisfiable() else "device code"
        return {
            "guard": block.guard.line if block.guard else 0,
            "first": block.first,
            "last": block.last,
            "condition": self._words(host | device),
            "side": side,
            "state": self._state(block),
            "why": entry.why,
            "of": space.count(host | device),
            "seen": space.count(space.in_any_pass(reach.seen)),
        }
