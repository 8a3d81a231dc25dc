"""Walk the directives of a translation unit once, for all its configurations and passes.

Every block of text is entered with its presence condition: the configurations in which the real preprocessor would
reach it. In `#ifdef A / #define N 1 / #else / #define N 2 / #endif`, N gets one definition for `A` and one for `not A`,
and a later `#if N > 1` has the condition `not A`. For any one configuration, the walk equals the real preprocessor.

The result of an #include in a project file is kept as a `Summary`, with the macros that it read and wrote. The next
unit that reaches it with those macros unchanged reuses the summary, so toolkit headers are walked only once.
"""

import os
from collections.abc import Callable, Collection
from itertools import zip_longest
from operator import eq
from typing import Any, NamedTuple

from everybuild.preprocessor.arithmetic import ExpressionValues
from everybuild.preprocessor.expand import headers, truth
from everybuild.preprocessor.limits import MAX_STEPS, Allowance, PastLimit, Unmodelled, bounded, cause_of
from everybuild.preprocessor.macros import DEFINED, Macro, MacroEntry, assigned, cases
from everybuild.preprocessor.oracle import Oracle
from everybuild.preprocessor.passes import Passes
from everybuild.preprocessor.scan import WORD, Block, Directive, SourceFile
from everybuild.preprocessor.search import Found, HeaderSearch, SourceFiles
from everybuild.preprocessor.summary import Absence, Inclusion, MacroTable, Summary
from everybuild.preprocessor.walk_cache import KeptWalks
from everybuild.space import Cond, Space
from everybuild.toolchains.preprocessors import KNOWS_ELIFDEF

MAX_INCLUDE_DEPTH = 200
_STEPS_PER_INCLUDE = 16
_FEW_CHANGES = 64
_ELIFDEF = ("elifdef", "elifndef")


class _Test(NamedTuple):
    names: list[str]
    entries: list[MacroEntry[Any] | None]
    holds: Cond
    error: Cond
    undefined: list[tuple[str, Cond]]
    only_in: Found | None
    """Set if the result depends on which file contains the #if."""


class Walker:
    """Walks translation units that have the same search paths and compilers, and shares summaries between them."""

    def __init__(self, space: Space, passes: Passes, library: SourceFiles, oracle: Oracle, kept: bool = False) -> None:
        """`kept`: use the walks of earlier runs."""
        self.space, self.library, self.oracle = space, library, oracle
        self.search = HeaderSearch(passes.paths, library)
        self._oracles = passes.oracles
        self._kept = KeptWalks(oracle.store, space, passes, self.search) if kept else None
        self._summaries: dict[tuple[Found, Cond], list[Summary]] = {}
        self._tests: dict[tuple[str, Cond], list[_Test]] = {}
        self._table: MacroTable = {}
        self._read: MacroTable = {}

    def walk(self, source: str, passes: Passes) -> Summary:
        try:
            return self._walk(source, passes)
        finally:  # a walk that ran out of nodes must release them
            self._table, self._read = {}, {}
            self._top = self._summary = Summary()

    def _walk(self, source: str, passes: Passes) -> Summary:
        self._table = dict(passes.table)
        self._start = passes.table
        self._changed: set[str] | None = set()
        """The names that differ from `_start`, while they are few."""
        self._top = self._summary = Summary()
        most = MAX_STEPS * max(1, len(passes.paths) // 2)  # each search path has headers of its own
        self._steps = Allowance(most, f"brings the unit's includes and macros to more than {most:,} steps")
        self._undefined: list[tuple[str, Cond]] = []
        self._only_in: Found | None = None
        for names, where in passes.forced:
            for name in names:
                self._depth = 1  # as if the source included it
                self._enter_each(self.search.header(name, "", None, True), where, remember=True)
        self._depth = 0
        self._enter_each(self.search.source(source), passes.whole, remember=False)
        self._top.seen, self._top.written = {}, {}
        return self._top

    def keep(self) -> None:
        """Leave the walks for later runs."""
        if self._kept:
            self._kept.keep(self._summaries)

    def borrow(self, other: "Walker", holds: Callable[[Summary], bool]) -> None:
        """Reuse the summaries of another walker that are valid here too. Both must share one `Macros`."""
        self._summaries |= {key: list(filter(holds, known)) for key, known in other._summaries.items()}

    def _enter_each(self, results: dict[Found | None, Cond], within: Cond, remember: bool) -> list[tuple[Found, Cond]]:
        entered = []
        for found, where in results.items():
            if not (where := where & within).satisfiable():
                continue
            if found is None:
                self._summary.verdicts.append(where)
                continue
            entered.append((found, where))
            file = self.library.file(found.path)
            # Most includes reach a guarded header again. Those of the project are entered, since all their lines count.
            if not file.name and file.include_guard:
                where &= ~self._defined(file.include_guard)
            if where.satisfiable() and (where := where & ~self._defined(f"once {file.path}")).satisfiable():
                (self._enter_remembering if remember else self._enter)(found, file, where)
        return entered

    def _enter(self, found: Found, file: SourceFile, where: Cond) -> None:
        if self._depth >= MAX_INCLUDE_DEPTH:
            raise Unmodelled(f"includes nest deeper than {MAX_INCLUDE_DEPTH}, at {file.name or file.path}")
        self._depth += 1
        try:
            self._steps.spend(_STEPS_PER_INCLUDE)
            self._block(file.body, found, where)
        except (PastLimit, RecursionError, MemoryError) as error:
            raise Unmodelled(f"{file.name or file.path} {cause_of(error)}") from None
        self._depth -= 1

    def _enter_remembering(self, found: Found, file: SourceFile, where: Cond) -> None:
        outer, known = self._summary, self._summaries.setdefault((found, where), [])
        if summary := next(filter(self._fits, known), None) or self._recalled(found, where):
            self._table.update(summary.written)
            self._note_changed(summary.written)
        else:
            self._summary = summary = Summary(began=self._beginning())
            self._enter(found, file, where)
            self._summary = outer
            known.append(summary)
        outer.children.append(summary)
        if outer is not self._top:  # nothing is remembered of the unit's own file
            if len(summary.seen) < len(outer.seen):
                outer.seen.update({name: summary.seen[name] for name in summary.seen.keys() - outer.seen.keys()})
            else:
                outer.seen = summary.seen | outer.seen
            outer.written.update(summary.written)

    def _beginning(self) -> tuple[MacroTable, set[str]] | None:
        return None if self._changed is None else (self._start, {*self._changed})

    def _recalled(self, found: Found, where: Cond) -> Summary | None:
        if summary := self._kept.take(found, where, self._table) if self._kept else None:
            summary.began = self._beginning()
            self._summaries[found, where].append(summary)
        return summary

    def _fits(self, summary: Summary) -> bool:
        """Whether a summary's macros are unchanged. Early in a unit, only the few changed names are compared."""
        table, seen = self._table, summary.seen
        if self._changed is not None and summary.began and summary.began[0] is self._start:
            return all(table.get(name) == seen[name] for name in self._changed | summary.began[1] if name in seen)
        return all(map(eq, map(table.get, seen), seen.values()))

    def _note_changed(self, names: Collection[str]) -> None:
        if self._changed is not None and len(self._changed) + len(names) <= _FEW_CHANGES:
            self._changed.update(names)
        else:
            self._changed = None

    def _block(self, block: Block, found: Found, where: Cond) -> None:
        self._summary.blocks.append((block, where))
        self._steps.left -= len(block.items)
        if block.flaws:
            self._summary.verdicts.append(where)
        for item in block.items:
            if isinstance(item, list):
                self._conditional(item, found, where)
            elif item.kind == "define":
                self._define(item.text, item.macro, where)
            elif item.kind == "undef":
                self._set(item.text, where, None)
            elif item.kind == "once":
                self._set(f"once {block.file.path}", where, DEFINED)
            elif item.kind in ("push", "pop"):
                self._stack(item, where)
            else:
                self._include(item, block, found, where)

    def _conditional(self, branches: list[Block], found: Found, rest: Cond) -> None:
        for branch, following in zip_longest(branches, branches[1:]):
            taken = self._test(branch, found, rest)
            if taken.satisfiable():
                self._block(branch, found, taken if taken == rest else bounded(taken))
                if following and following.guard and following.guard.kind in _ELIFDEF:
                    self._summary.verdicts.append(taken & ~self._defined(KNOWS_ELIFDEF))
                if taken == rest:
                    return
                rest &= ~taken

    def _test(self, branch: Block, found: Found, within: Cond) -> Cond:
        guard = branch.guard
        if guard is None or guard.kind == "else":
            return within
        if guard.kind in _ELIFDEF:
            within &= self._defined(KNOWS_ELIFDEF)
        if guard.kind.endswith("def"):
            if not (name := WORD.match(guard.text)):
                self._summary.verdicts.append(within)
                return self.space.false
            return within & (~self._defined(name[0]) if guard.kind.endswith("ndef") else self._defined(name[0]))
        known = self._tests.setdefault((guard.text, within), [])
        test: _Test
        for test in reversed(known):
            if list(map(self._table.get, test.names)) == test.entries and test.only_in in (None, found):
                for read, entry in zip(test.names, test.entries, strict=True):
                    self._summary.seen.setdefault(read, entry)
                break
        else:
            self._begin(guard, branch.file, found)
            values = truth(self, guard.text, within, self._steps)
            holds = self.space.any(where for number, where in values.items() if number and number[0])
            error = values.get(None, self.space.false)
            test = _Test(list(self._read), list(self._read.values()), holds, error, self._undefined, self._only_in)
            known.append(test)
        if test.error.satisfiable():
            self._summary.verdicts.append(test.error)
        if branch.file.name:
            self._summary.undefined += [(branch, name, where) for name, where in test.undefined]
        return test.holds

    def _begin(self, directive: Directive, file: SourceFile, found: Found) -> None:
        self._at = directive, file, found
        self._read, self._undefined, self._only_in = {}, [], None

    def _include(self, directive: Directive, block: Block, found: Found, within: Cond) -> None:
        self._begin(directive, block.file, found)
        for where, header in headers(self, directive.text, within, self._steps):
            results: dict[Found | None, Cond] = {None: where}
            if header:
                results = self._lookup(*header, directive.kind == "include_next", found)
                if None in results and (absent := results[None] & where).satisfiable():
                    elsewhere = tuple(other.path for other in results if other)
                    self._summary.absences.append(Absence(block, directive.line, header[0], absent, elsewhere))
            if directive.kind == "import":
                raise Unmodelled("it uses #import")
            is_own = block.file.name is not None or self._depth == 1  # the build may have generated the source
            for target, part in self._enter_each(results, where, remember=is_own):
                self._summary.inclusions.append(Inclusion(block, directive.line, self.library.file(target.path), part))

    def _lookup(self, name: str, angled: bool, following: bool, found: Found) -> dict[Found | None, Cond]:
        if following and self._depth > 1:
            return self.search.header(name, None, found.folder, quoted=True)
        return self.search.header(name, None if angled else os.path.dirname(found.path), None, not angled)

    def _entry(self, name: str) -> MacroEntry[Any] | None:
        entry = self._table.get(name)
        self._summary.seen.setdefault(name, entry)
        return entry

    def _defined(self, name: str) -> Cond:
        entry = self._entry(name) or ()
        return entry[0][0] if len(entry) == 1 else self.space.any(where for where, _ in entry)

    def _set(self, name: str, where: Cond, value: object) -> None:
        self._table[name] = self._summary.written[name] = assigned(self._entry(name), where, value)
        if self._changed is not None:
            self._note_changed([name])

    def _define(self, name: str, macro: Macro | None, where: Cond) -> None:
        for other, known in self._table.get(name) or ():
            if known is not macro and (clash := other & where).satisfiable():
                self._summary.verdicts.append(clash)
        self._set(name, where, macro)

    def _stack(self, directive: Directive, within: Cond) -> None:
        name, stack_name = directive.text, f"stack {directive.text}"
        for where, stack in cases(self._entry(stack_name), within):
            if directive.kind == "push":
                for part, macro in cases(self._entry(name), where):
                    self._set(stack_name, part, (macro, stack))
            elif stack:
                self._set(name, where, stack[0])
                self._set(stack_name, where, stack[1])

    # The methods below implement `MacroScope`.

    def lookup(self, name: str) -> MacroEntry[Macro] | None:
        self._read[name] = entry = self._entry(name)
        return entry

    def has_include(self, name: str, angled: bool, following: bool) -> Cond:
        if following or not angled:
            self._only_in = self._at[2]
        return ~self._lookup(name, angled, following, self._at[2]).get(None, self.space.false)

    def answers(self, question: str, within: Cond) -> ExpressionValues:
        return self.oracle.answers(question, within, self._oracles, self._at[1])

    def built_in(self, name: str) -> str:
        if name == "__FILE__":
            self._only_in = self._at[2]
            return f'"{self._at[2].path}"'
        raise Unmodelled(f"{self._at[1].name or self._at[1].path}:{self._at[0].line} has {name} in a directive")

    def undefined(self, name: str, where: Cond) -> None:
        self._undefined.append((name, where))
