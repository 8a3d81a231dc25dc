"""Compare two versions of a preprocessed translation unit: where its text differs, and where each macro does."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from everybuild.changes.files import ChangedFiles
from everybuild.changes.sequences import Item, aligned, differences, united
from everybuild.preprocessor import Preprocessed, UnitSource
from everybuild.preprocessor.macros import TOKEN
from everybuild.preprocessor.scan import Block, Directive, SourceFile
from everybuild.preprocessor.summary import Summary
from everybuild.preprocessor.uses import MacroUses
from everybuild.space import Cond, unite

Difference = dict[str, Cond]
"""Where each macro is defined differently, and under the empty name, where anything else differs."""
Visit = Mapping[Block, Cond]
"""The blocks of a file that one #include enters."""

_RAW_STRING = re.compile(r'R"([^\s()\\]{0,16})\(.*?\)\1"', re.S)


class Comparer:
    """Compares two versions of a unit. Each distinct walk through a header gets a number, and is compared once."""

    def __init__(self, files: ChangedFiles, literal: bool) -> None:
        self.files, self.texts = files, _Texts(literal)
        self._numbers: dict[object, int] = {}
        self._examples: dict[int, Summary] = {}
        self._number = cache(self._number_of)
        self._between = cache(self._compare_runs)

    def compare(self, old: UnitSource, new: UnitSource) -> Difference:
        assert old.passes and new.passes
        difference: Difference = {}
        before, after = (tuple(self._in_order(unit_source.summaries[0])) for unit_source in (old, new))
        for equal, old_run, new_run in aligned(before, after):
            if not equal:
                for name, when in self._between(before[old_run], after[new_run], new.passes.strict):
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
            items[name] += self.texts.by_line(file, visit, strict) if name in self.files.names else _by_block(visit)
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


class _TextLine(NamedTuple):
    number: int
    block: Block
    words: tuple[str, ...]
    macro: str = ""


def _by_block(visit: Visit) -> Iterator[Item]:
    """The items of a file that did not change: only which blocks are entered."""
    for block, when in visit.items():
        included = any(not isinstance(item, list) and item not in block.changes for item in block.items)
        if block.texts or block.flaws or included or not block.parent:
            yield Item((f"block {block.first}",), when)
        yield from (Item((f"macro {change.line}",), when, change.text) for change in block.changes)


class _Texts:
    def __init__(self, literal: bool) -> None:
        """If `literal`, comments, spacing and line numbers count too."""
        self.literal = literal
        self._lines = cache(self._lines_of)

    def by_line(self, file: SourceFile, visit: Visit, strict: bool) -> Iterator[Item]:
        """The items of a changed file. If `strict`, the text of an #if counts, since the compiler may warn about it."""
        lines = self._lines(file, strict)
        return (Item(line.words, visit[line.block], line.macro) for line in lines if line.block in visit)

    def _lines_of(self, file: SourceFile, strict: bool) -> list[_TextLine]:
        lines = [line for block in file.blocks for line in _own_lines(block, strict)]
        raw = re.sub(r"\r\n?", "\n", Path(file.path).read_bytes().decode("latin-1"))
        # The scanner empties raw strings, which may hold assembly.
        unseen = [(raw.count("\n", 0, found.start()) + 1, found[0]) for found in _RAW_STRING.finditer(raw)]
        if self.literal:
            unseen += [(number, f"{number} {text}") for number, text in enumerate(raw.split("\n"), 1) if text]
        lines += [_TextLine(number, file.body.inner(number), (text,)) for number, text in unseen]
        return sorted(lines, key=lambda line: line.number)


def _own_lines(block: Block, strict: bool) -> Iterator[_TextLine]:
    if not block.parent:
        yield _TextLine(-1, block, ("the file",))
    yield from (_TextLine(block.first, block, (flaw,)) for flaw in block.flaws)
    for start, text in zip(block.starts, block.texts, strict=True):
        for number, line in enumerate(text.replace("\x01", " ").split("\n"), start):
            if words := tuple(TOKEN.findall(line)):
                yield _TextLine(number, block, (" ".join(words),) if text.startswith("#") else words)
    for item in block.items:
        if not isinstance(item, list):
            yield _TextLine(item.line, block, (_spelled(item),), item.text if item in block.changes else "")
            continue
        for guard in (branch.guard for branch in item if branch.guard):
            if strict or (guard.kind == "else" and guard is not item[-1].guard):  # nothing may follow an #else
                yield _TextLine(guard.line, block, (_spelled(guard),))


def _spelled(directive: Directive) -> str:
    if not (macro := directive.macro):
        return f"#{directive.kind} {directive.text}"
    # The spacing counts: a second definition must have the same, and `#` keeps it.
    return f"#define {macro.name} {macro.takes_arguments and (macro.parameters, macro.variadic)} {macro.text.strip()}"


class Expansions:
    """Where the code of a unit may expand some macros. `pasted` are the macros whose names `##` may also form."""

    def __init__(self, preprocessed: Preprocessed, names: Iterable[str], pasted: Iterable[str] | None = None) -> None:
        if pasted is None:  # all that the project defines
            files = {file for unit_source in preprocessed.unit_sources.values() for file in unit_source.own_files}
            pasted = {change.text for file in files for block in file.blocks for change in block.changes}
        self._uses = MacroUses(preprocessed.library.macros, names, pasted)
        self._in_summary = cache(self._uses_in)

    def of_changed(self, unit_source: UnitSource, difference: Difference) -> Iterator[Cond]:
        used = (self._in_summary(summary) for summary in unit_source.summaries)
        return (uses[name] & difference[name] for uses in used for name in uses.keys() & difference.keys())

    def _uses_in(self, summary: Summary) -> dict[str, Cond]:
        blocks = ((block, when) for block, when in summary.blocks if block.texts)
        return united((name, when) for block, when in blocks for name in self._uses.in_block(block))
