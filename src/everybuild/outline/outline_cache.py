"""Keep the outlines of the project's files between runs, so that an edit costs the skimming of what it touched.

An outline depends on its file's text, on where each block is active, and on the definitions of the macros that the
text or an expansion names.
"""

import io
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from everybuild.outline import records
from everybuild.outline.records import Outline
from everybuild.outline.variants import MacroChange
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.preprocessor.stream import Painted
from everybuild.space import Cond, Space
from everybuild.space.portable import Fingerprints, Node, Numbering, conditions_of
from everybuild.store import Store, key_of

Changes = Callable[[str], Sequence[MacroChange]]
_VERSIONS_KEPT = 4
_RECORDS = ("Outline", "Declaration", "Body", "Use", "Assembly", "Expression", "NameScope")


class _Entry(Struct, array_like=True):
    asked: list[str]
    """The names that it looked up as macros, besides the file's own words."""
    state: str
    nodes: list[Node]
    pickled: bytes


class KeptOutlines:
    """The outlines that earlier runs have made."""

    def __init__(self, store: Store, space: Space, macro_names: frozenset[str]) -> None:
        self._store, self._space, self._macro_names, self._mark = store, space, macro_names, Fingerprints(space)
        self._of_space = key_of(axes=self._mark.of_space, default=space.default)

    def _key(self, file: SourceFile, blocks: Mapping[Block, Cond]) -> str:
        active = [(block.first, block.last, self._mark(when)) for block, when in blocks.items()]
        return key_of(outline=file.digest, blocks=active, space=self._of_space)

    def _state(self, file: SourceFile, asked: Iterable[str], changes: Changes) -> str:
        def form(change: MacroChange) -> object:
            return (
                change.macro and change.macro.definition,
                self._mark(change.when),
                change.file is file and change.line,
            )

        names = sorted(self._macro_names.intersection(file.words.union(asked)))
        return key_of(macros=[(name, *map(form, changes(name))) for name in names])

    def get(self, file: SourceFile, blocks: Mapping[Block, Cond], changes: Changes) -> Outline | None:
        for entry in self._store.get("results", self._key(file, blocks), list[_Entry]) or ():
            if entry.state == self._state(file, entry.asked, changes):
                with suppress(pickle.UnpicklingError):
                    outline: Outline = _Reader(entry.pickled, file, conditions_of(self._space, entry.nodes)).load()
                    return outline
        return None

    def put(self, outline: Outline, blocks: Mapping[Block, Cond], changes: Changes, asked: set[str]) -> None:
        file, number, written = outline.file, Numbering(self._space), io.BytesIO()
        writer = pickle.Pickler(written, pickle.HIGHEST_PROTOCOL)
        writer.dispatch_table = {
            type(self._space.true): lambda condition: (_condition, (number(condition),)),
            SourceFile: lambda _: (_file, ()),
        }
        writer.dump(outline)
        entry = _Entry(sorted(asked - file.words), self._state(file, asked, changes), number.nodes, written.getvalue())
        known = self._store.get("results", key := self._key(file, blocks), list[_Entry]) or []
        self._store.put("results", key, [entry, *known[: _VERSIONS_KEPT - 1]])


def _condition() -> None:
    """Stands in a pickle for a condition of the space."""


def _file() -> None:
    """Stands in a pickle for the outline's file."""


class _Reader(pickle.Unpickler):
    """Makes only the records of an outline, so that no entry in the cache can run code."""

    def __init__(self, pickled: bytes, file: SourceFile, conditions: Sequence[Cond]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._makers = {name: getattr(records, name) for name in _RECORDS}
        self._makers[Painted.__name__] = str
        self._makers |= {_condition.__name__: conditions.__getitem__, _file.__name__: lambda: file}

    def find_class(self, module: str, name: str) -> Any:
        if name not in self._makers:
            raise pickle.UnpicklingError(name)
        return self._makers[name]
