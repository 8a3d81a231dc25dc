"""The project's files for the page, with each conditional region's condition and whether a compiler saw it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from everybuild.diagnose import Evidence
from everybuild.model import Phase
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.report.wording import lines_of
from everybuild.space import Cond, format_condition, unite

_MOST_FILES = 1000
_MOST_BYTES = 3_000_000
_BYTES_A_REGION = 150


def sources_of(evidence: Evidence, wanted: Sequence[str]) -> dict[str, Any]:
    """As many files as fit: first those `wanted`, then those with regions that no compiler saw, then the rest."""
    regions = _Regions(evidence)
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
    def __init__(self, evidence: Evidence) -> None:
        space = self.space = evidence.space
        self._present: dict[Block, Cond] = {}
        self._seen: defaultdict[Block, Cond] = defaultdict(lambda: space.false)
        self._words = cache(lambda where: format_condition(space, where))
        unit_sources = [source for source in evidence.preprocessed.unit_sources.values() if source.unit.checked]
        self.files = {file for unit_source in unit_sources for file in unit_source.own_files}
        for unit_source in unit_sources:
            compiled = evidence.reached(unit_source.unit, Phase.FRONT_END, Phase.FRONT_END)
            blocks = (block for file in unit_source.own_files for block in file.blocks if block in unit_source.blocks)
            for block in blocks:
                where = unit_source.blocks[block] & unit_source.unit.when & space.universe
                unite(self._present, block, where)
                self._seen[block] |= where & compiled

    def _state(self, block: Block) -> str:
        if self._seen[block].satisfiable():
            return "seen"
        return "unseen" if self._present.get(block, self.space.false).satisfiable() else "never"

    def unseen(self, file: SourceFile) -> int:
        return sum(self._state(block) == "unseen" for block in file.blocks)

    def described(self, block: Block) -> dict[str, Any]:
        space = self.space
        host, device = space.sides(self._present.get(block, space.false))
        outer = space.sides(self._present.get(block.parent, space.false)) if block.parent else (host, device)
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
            "of": space.count(host | device),
            "seen": space.count(space.in_any_pass(self._seen[block])),
        }
