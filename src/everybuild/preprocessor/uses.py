"""Which of some macros a block of code may expand.

Two configurations with the same active blocks still give different tokens if the code expands a macro that they define
differently. The answer may include too many macros, never too few. It ignores the order of definitions. A name counts
as used if it appears in the block or in any definition of a used macro, or can be pasted together from those words.
"""

from collections import defaultdict
from collections.abc import Iterable, Set
from string import digits

from everybuild.preprocessor.macros import Macros
from everybuild.preprocessor.scan import WORD, Block

_PASTE = "##"


class MacroUses:
    """Says which of the `watched` macros a block may expand, directly or through other macros."""

    def __init__(
        self, macros: Macros, watched: Iterable[str], own_macros: Iterable[str], most_pieces: int = 1000
    ) -> None:
        self._most_pieces = most_pieces
        self._mentions: defaultdict[str, set[str]] = defaultdict(set)
        self._mentioned_by: defaultdict[str, set[str]] = defaultdict(set)
        for macro in macros.by_text.values():
            words = set(WORD.findall(macro.text)) - set(macro.parameters if macro.takes_arguments else ())
            for word in (words | {_PASTE}) if _PASTE in macro.text else words:
                self._mentions[macro.name].add(word)
                self._mentioned_by[word].add(macro.name)
        self._leads_to: defaultdict[str, set[str]] = defaultdict(set)
        for name in watched:
            for user in _closure([name], self._mentioned_by):
                self._leads_to[user].add(name)
        self._pasting = _closure([_PASTE], self._mentioned_by)
        self._by_start: defaultdict[str, list[str]] = defaultdict(list)
        self._by_end: defaultdict[str, list[str]] = defaultdict(list)
        for name in {*self._leads_to, *own_macros}:
            for size in range(1, len(name)):
                self._by_start[name[:size]].append(name)
                self._by_end[name[size:]].append(name)
        self._in_block: dict[Block, frozenset[str]] = {}

    def in_block(self, block: Block) -> frozenset[str]:
        if block not in self._in_block:
            words = block.words if self._pasting.isdisjoint(block.words) else self._with_pasted(block.words)
            leads = (self._leads_to[word] for word in self._leads_to.keys() & words)
            self._in_block[block] = frozenset().union(*leads)
        return self._in_block[block]

    def spelled_in(self, block: Block) -> set[str]:
        """Like `in_block`, but ignores pasting, which can form nearly any short name in a large header."""
        return set().union(*(self._leads_to[word] for word in self._leads_to.keys() & block.words))

    def _with_pasted(self, words: Set[str]) -> set[str]:
        known = _closure([*words, *digits], self._mentions)  # __LINE__ and __COUNTER__ give any number
        while True:
            starts = set().union(*(self._by_start[word] for word in self._by_start.keys() & known))
            ends = set().union(*(self._by_end[word] for word in self._by_end.keys() & known))
            pasted = [name for name in (starts & ends) - known if _is_made_of(name, known, self._most_pieces)]
            if not pasted:
                return known
            known |= _closure(pasted, self._mentions)


def _closure(start: Iterable[str], edges: dict[str, set[str]]) -> set[str]:
    reached = set(start)
    frontier = reached
    while frontier:
        frontier = set().union(*(edges[word] for word in edges.keys() & frontier)) - reached
        reached |= frontier
    return reached


def _is_made_of(name: str, pieces: Set[str], most: int) -> bool:
    rests = {name}
    for _ in range(most):
        if not rests or not pieces.isdisjoint(rests):
            return bool(rests)
        rests = {rest[size:] for rest in rests for size in range(1, len(rest)) if rest[:size] in pieces}
    return False
