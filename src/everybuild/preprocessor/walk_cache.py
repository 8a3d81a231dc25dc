"""Keep the walks through toolkit and system headers between runs. They are most of the work, and no edit alters them.

One entry has those of one walker. It holds while every #include finds what it found, also nothing, and no header that
was found has changed. As within a run, a walk is then used only where the macros that it read are the same.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from msgspec import Struct

from everybuild.preprocessor.macros import BUILT_IN, DEFINED, Macro, MacroEntry
from everybuild.preprocessor.passes import Passes
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.preprocessor.scan_cache import is_settled
from everybuild.preprocessor.search import Found, HeaderSearch, Lookup
from everybuild.preprocessor.summary import Absence, Inclusion, MacroTable, Summary
from everybuild.space import Cond, Space
from everybuild.space.portable import Fingerprints, Node, Numbering, conditions_of
from everybuild.store import Store, key_of
from everybuild.store.files import signature

_FIXED_VALUES = (None, BUILT_IN, DEFINED)
_Place = tuple[int, int]
"""The numbers of a file and of a block in it."""


class _Walk(Struct, array_like=True, gc=False):
    """A summary. Conditions, files and macro entries are numbers."""

    found: Found
    where: int
    blocks: list[tuple[_Place, int]]
    inclusions: list[tuple[_Place, int, int, int]]
    absences: list[tuple[_Place, int, str, int, tuple[str, ...]]]
    verdicts: list[int]
    seen: dict[str, int]
    written: dict[str, int]


class _Entry(Struct, array_like=True):
    lookups: list[Lookup]
    state: str
    nodes: list[Node] = []
    paths: list[str] = []
    values: list[str | tuple[int, int]] = []
    """After `_FIXED_VALUES`: the definition of a macro, or the top and the rest of a `push_macro` stack."""
    macro_entries: list[list[tuple[int, int]]] = []
    walks: list[_Walk] = []


class KeptWalks:
    """The walks that earlier runs have made with these search paths and compilers."""

    def __init__(self, store: Store, space: Space, passes: Passes, search: HeaderSearch) -> None:
        mark = Fingerprints(space)
        self._store, self._space, self._search, self._mark = store, space, search, mark
        self._library, self._began = search.library, time.time_ns()
        self._key = key_of(
            walks=[(path, mark(where)) for path, where in passes.paths],
            oracles=[(asked.answers_key, mark(where)) for asked, where in passes.oracles],
            space=mark.of_space,
            root=self._library.root,
        )
        entry = store.get("results", self._key, _Entry)
        self._entry = entry if entry and entry.state == self._state(entry.lookups) else _Entry([], "")
        self._conditions = conditions_of(space, self._entry.nodes)
        self._waiting: defaultdict[tuple[Found, Cond], list[_Walk]] = defaultdict(list)
        for walk in self._entry.walks:
            self._waiting[walk.found, self._conditions[walk.where]].append(walk)
        self._taken: set[Summary] = set()
        self._macro_entries: dict[int, MacroEntry[Any] | None] = {}
        self._file = cache(lambda number: self._library.file(self._entry.paths[number]))

    def _state(self, lookups: Iterable[Lookup]) -> str:
        """Empty if a header is so new that it may change again unnoticed."""
        results = [
            [(found, self._mark(when)) for found, when in self._search.header(*each).items()] for each in lookups
        ]
        paths = dict.fromkeys(found.path for result in results for found, _ in result if found)
        signatures = [signature(path) for path in paths if self._library.is_foreign(path)]
        is_sure = all(each and is_settled(each, self._began) for each in signatures)
        return key_of(results=results, signatures=signatures) if is_sure else ""

    def take(self, found: Found, where: Cond, table: MacroTable) -> Summary | None:
        """The walk of this header, if one has started from the same macros."""
        for walk in self._waiting.get((found, where), ()):
            try:
                seen = self._table(walk.seen)
            except KeyError:  # it started from a definition that this run has not met
                continue
            if list(map(table.get, seen)) == list(seen.values()):
                self._taken.add(summary := self._summary(walk, seen))
                return summary
        return None

    def _summary(self, walk: _Walk, seen: MacroTable) -> Summary:
        when, file = self._conditions, self._file
        return Summary(
            blocks=[(file(number).blocks[at], when[where]) for (number, at), where in walk.blocks],
            inclusions=[
                Inclusion(file(n).blocks[at], line, file(to), when[w]) for (n, at), line, to, w in walk.inclusions
            ],
            verdicts=[when[where] for where in walk.verdicts],
            absences=[
                Absence(file(n).blocks[at], line, name, when[w], others)
                for (n, at), line, name, w, others in walk.absences
            ],
            seen=seen,
            written=self._table(walk.written),  # after the files, which have its macros
        )

    def _table(self, numbers: Mapping[str, int]) -> MacroTable:
        known = self._macro_entries
        for number in set(numbers.values()).difference(known):
            pairs = self._entry.macro_entries[number]
            known[number] = tuple([(self._conditions[where], self._value(value)) for where, value in pairs]) or None
        return dict(zip(numbers, map(known.__getitem__, numbers.values()), strict=True))

    def _value(self, number: int) -> object:
        if number < len(_FIXED_VALUES):
            return _FIXED_VALUES[number]
        value = self._entry.values[number - len(_FIXED_VALUES)]
        return self._library.macros.by_text[value] if isinstance(value, str) else tuple(map(self._value, value))

    def keep(self, summaries: Mapping[tuple[Found, Cond], Sequence[Summary]]) -> None:
        """Replace the entry with the walks of this run, if any is new."""
        foreign = [
            (key, each) for key, own in summaries.items() for each in own if each in self._taken or _is_foreign(each)
        ]
        lookups = self._search.lookups
        if any(summary not in self._taken for _, summary in foreign) and (state := self._state(lookups)):
            writer = _Writer(self._space)
            walks = [writer.walk(found, where, summary) for (found, where), summary in foreign]
            self._store.put("results", self._key, _Entry(lookups, state, *writer.tables(), walks))


def _is_foreign(summary: Summary) -> bool:
    return not any(file.name for file in _files_of(summary))


def _files_of(summary: Summary) -> Iterator[SourceFile]:
    yield from (block.file for block, _ in summary.blocks)
    yield from (inclusion.file for inclusion in summary.inclusions)


class _Numbers(dict[Any, int]):
    """Numbers its keys as they are asked for, and collects the stored form of each."""

    def __init__(self, stored: Callable[[Any], Any], fixed: Sequence[object] = ()) -> None:
        super().__init__((key, at) for at, key in enumerate(fixed))
        self._stored, self.forms = stored, list[Any]()

    def __missing__(self, key: object) -> int:
        self.forms.append(self._stored(key))
        return self.setdefault(key, len(self))


class _Writer:
    def __init__(self, space: Space) -> None:
        self._condition = Numbering(space)
        self._files = _Numbers(lambda file: file.path)
        self._values = _Numbers(self._value, _FIXED_VALUES)
        self._entries = _Numbers(lambda entry: [(self._condition(w), self._values[v]) for w, v in entry or ()])
        self._blocks = cache(lambda file: {block: (self._files[file], at) for at, block in enumerate(file.blocks)})

    def _value(self, value: Macro | tuple[object, object]) -> object:
        return value.definition if isinstance(value, Macro) else [self._values[each] for each in value]

    def _place(self, block: Block) -> _Place:
        place: _Place = self._blocks(block.file)[block]
        return place

    def walk(self, found: Found, where: Cond, summary: Summary) -> _Walk:
        number, place = self._condition, self._place
        return _Walk(
            found,
            number(where),
            [(place(block), number(when)) for block, when in summary.blocks],
            [(place(each.block), each.line, self._files[each.file], number(each.when)) for each in summary.inclusions],
            [(place(a.block), a.line, a.header, number(a.when), a.elsewhere) for a in summary.absences],
            list(map(number, summary.verdicts)),
            {name: self._entries[entry] for name, entry in summary.seen.items()},
            {name: self._entries[entry] for name, entry in summary.written.items()},
        )

    def tables(self) -> tuple[list[Node], list[str], list[str | tuple[int, int]], list[list[tuple[int, int]]]]:
        return self._condition.nodes, self._files.forms, self._values.forms, self._entries.forms
