"""Compare two readings of a unit: where its text differs, and where each macro does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from everybuild.changes.files import ChangedFiles
from everybuild.changes.sequences import Item, aligned, differences
from everybuild.changes.texts import Texts, by_block
from everybuild.preprocessor import Preprocessed, UnitSource
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.preprocessor.summary import Summary
from everybuild.preprocessor.uses import MacroUses
from everybuild.space import Cond, unite

Difference = dict[str, Cond]
"""Where each macro is defined differently, and under the empty name, where anything else differs."""


class Comparer:
    """Units share most of their headers, so each walk through a header gets a number, and is compared only once."""

    def __init__(self, files: ChangedFiles, literal: bool) -> None:
        self.files, self.texts = files, Texts(literal)
        self._numbers: dict[object, int] = {}
        self._examples: dict[int, Summary] = {}
        self._number = cache(self._number_of)
        self._between = cache(self._compare_runs)

    def compare(self, old: UnitSource, new: UnitSource) -> Difference:
        assert old.passes and new.passes
        difference: Difference = {}
        before, after = (tuple(self._in_order(unit_source.summaries[0])) for unit_source in (old, new))
        for equal, old_run, new_run in aligned(before, after):
            for name, when in () if equal else self._between(before[old_run], after[new_run], new.passes.strict):
                unite(difference, "" if new.passes.strict else name, when)
        for when in {*old.passes.clashes} ^ {*new.passes.clashes}:
            unite(difference, "", when)
        return difference

    def _in_order(self, summary: Summary) -> Iterator[int]:
        yield self._number(summary)
        for child in summary.children:
            yield from self._in_order(child)

    def _number_of(self, summary: Summary) -> int:
        blocks = tuple((self.files.version(block.file), block.first, when) for block, when in summary.blocks)
        number = self._numbers.setdefault((blocks, frozenset(summary.verdicts)), len(self._numbers))
        self._examples.setdefault(number, summary)
        return number

    def _compare_runs(self, old: Sequence[int], new: Sequence[int], strict: bool) -> list[tuple[str, Cond]]:
        before, after = (self._items([self._examples[number] for number in run], strict) for run in (old, new))
        found = [change for name in {*before, *after} for change in differences(before[name], after[name])]
        faulty = [{when for number in run for when in self._examples[number].verdicts} for run in (old, new)]
        return [*dict.fromkeys(found), *(("", when) for when in faulty[0] ^ faulty[1])]

    def _items(self, summaries: Iterable[Summary], strict: bool) -> defaultdict[str, list[Item]]:
        items: defaultdict[str, list[Item]] = defaultdict(list)
        for file, visit in (found for summary in summaries for found in _visits(summary)):
            name = self.files.name(file)
            items[name] += self.texts.by_line(file, visit, strict) if name in self.files.names else by_block(visit)
        return items


def _visits(summary: Summary) -> list[tuple[SourceFile, dict[Block, Cond]]]:
    visits = []
    latest: dict[SourceFile, dict[Block, Cond]] = {}
    for block, when in summary.blocks:
        if not block.parent:
            latest[block.file] = {}
            visits.append((block.file, latest[block.file]))
        unite(latest[block.file], block, when)
    return visits


class Expansions:
    """Where the code of a unit may expand some macros."""

    def __init__(self, preprocessed: Preprocessed, names: Iterable[str]) -> None:
        files = {file for unit_source in preprocessed.unit_sources.values() for file in unit_source.own_files}
        own = {change.text for file in files for block in file.blocks for change in block.changes}
        self._uses = MacroUses(preprocessed.library.macros, names, own)
        self._in_summary = cache(self._uses_in)

    def of_changed(self, unit_source: UnitSource, difference: Difference) -> Iterator[Cond]:
        used = (self._in_summary(summary) for summary in unit_source.summaries)
        return (uses[name] & difference[name] for uses in used for name in uses.keys() & difference.keys())

    def _uses_in(self, summary: Summary) -> dict[str, Cond]:
        used: dict[str, Cond] = {}
        for block, when in summary.blocks:
            for name in self._uses.in_block(block) if block.texts else ():
                unite(used, name, when)
        return used
