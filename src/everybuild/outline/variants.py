"""Turn a file into a few plain token lists that, together, hold all its code.

A conditional may cut a declaration anywhere, so the skimmer is not given conditionals. It is given the file as a few
chosen passes of chosen configurations see it. Each token carries the condition of its block and of the macro
definitions that made it, so what is learned from one list holds for every configuration that has those tokens.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from everybuild.outline.records import Outline, Use
from everybuild.outline.tokens import INCLUDE, UNEXPANDED, Origin, Tokens
from everybuild.preprocessor.arithmetic import Malformed
from everybuild.preprocessor.expand import ScopeWithoutCompiler, expansion
from everybuild.preprocessor.limits import MAX_STEPS, Allowance, PastLimit, Unmodelled, bounded, cause_of, widen
from everybuild.preprocessor.macros import TOKEN, Macro, MacroEntry, assigned
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.space import Cond, Space, implies

MAX_TOKENS = 2_000_000
_TOO_LARGE = f"has more than {MAX_TOKENS:,} tokens of code"
_CHANGES_A_STEP = 8
_MAX_VARIANTS = 24
_MAX_FOR_MACROS = 3
"""Variants that are added only for other definitions of the macros in code that has been seen."""
_LITERAL = re.compile(r"""[\s()+-]*(?:\.?\d[\w.'+-]*|"[^"]*")[\s()]*""")
_LINE_OR_TOKEN = re.compile(rf"[\n\x01]|{TOKEN.pattern}")


class MacroChange(NamedTuple):
    """A #define, or with no macro an #undef."""

    macro: Macro | None
    when: Cond
    file: SourceFile | None
    line: int


class _Piece(NamedTuple):
    holds: Cond
    texts: list[str]
    origins: list[Origin]


class _Segment:
    """The code between two directives."""

    def __init__(self, text: str, line: int, when: Cond, room: Allowance) -> None:
        if len(text) > room.left and next(islice(_LINE_OR_TOKEN.finditer(text), room.left, None), None):
            raise PastLimit(_TOO_LARGE)
        self.when, self.pieces = when, list[_Piece]()
        self.made: set[str] = set()
        """The words that came out of macros."""
        self.texts: list[str] = []
        self.origins: list[Origin] = []
        origin = Origin(line, when)
        for token in _LINE_OR_TOKEN.findall(text) if text != INCLUDE else [text]:
            if token in "\n\x01":
                origin = Origin(origin.line + 1, when)
            else:
                self.texts.append(token)
                self.origins.append(origin)
        room.spend(len(self.texts))


class TokenVariants(ScopeWithoutCompiler):
    """The token lists of one file. Iterating yields them, and records in the outline what none of them covers."""

    def __init__(
        self,
        space: Space,
        outline: Outline,
        blocks: Mapping[Block, Cond],
        changes: Callable[[str], Sequence[MacroChange]],
        macro_names: frozenset[str],
    ) -> None:
        self.space, self.outline, self.changes, self.macro_names = space, outline, changes, macro_names
        self.asked: set[str] = set()
        """The names that were looked up as macros."""
        texts = [
            (line + 0.5, text, when)
            for block, when in blocks.items()
            for line, text in zip(block.starts, block.texts, strict=True)
            if not text.startswith("#")
        ]
        items = ((item, when) for block, when in blocks.items() for item in block.items if not isinstance(item, list))
        texts += [(item.line, INCLUDE, when) for item, when in items if item.kind.startswith("include")]
        texts.sort(key=lambda item: item[0])
        self._room = Allowance(MAX_TOKENS, _TOO_LARGE)
        self._steps = Allowance(MAX_STEPS, f"has macros that take more than {MAX_STEPS:,} steps in all to expand")
        self.segments = [_Segment(text, int(line), when, self._room) for line, text, when in texts]
        # A block that stops in mid-declaration gives that declaration another form wherever it is left out.
        self.without = [
            blocks[block.parent] & ~when
            for block, when in blocks.items()
            if block.parent and block.texts and block.texts[-1][0] != "#"
            if block.texts[-1].rstrip(" \t\n\x01")[-1] not in ";{})"
        ]
        self._entries: dict[tuple[str, int], MacroEntry[Macro] | None] = {}
        self._expansions: dict[tuple[object, ...], list[tuple[Cond, list[str]]]] = {}
        self._line, self._point, self._holds = 0, space.true, space.true
        self._pastes = self._with_literals = False

    def __iter__(self) -> Iterator[Tokens]:
        yield from self._chosen()
        for segment in self.segments:
            if (unseen := segment.when & ~self.space.any(piece.holds for piece in segment.pieces)).satisfiable():
                for word in segment.made if segment.pieces else set(segment.texts):
                    widen(self.outline.doubtful, word, unseen)

    def _chosen(self) -> Iterator[Tokens]:
        spare = _MAX_FOR_MACROS
        for _ in range(_MAX_VARIANTS):
            unseen = [segment.when for segment in self.segments if not segment.pieces]
            unseen += self.without
            partly = [s.when & ~self.space.any(piece.holds for piece in s.pieces) for s in self.segments if s.pieces]
            wanted = [where for where in dict.fromkeys([*unseen, *partly]) if where.satisfiable()]
            spare -= not any(where.satisfiable() for where in unseen)
            if not wanted or spare < 0:
                return
            chosen = wanted[0]
            for where in wanted:
                both = chosen & where
                chosen = bounded(both) if both != chosen and both.satisfiable() else chosen
            chosen &= self.space.point(self.space.pick(chosen))
            self._point = next(point for one in self.space.passes if (point := chosen & one).satisfiable())
            self.without = [where for where in self.without if not implies(self._point, where)]
            self._room.left = MAX_TOKENS
            pieces = [self._piece(segment) for segment in self.segments if implies(self._point, segment.when)]
            yield Tokens([t for piece in pieces for t in piece.texts], [o for piece in pieces for o in piece.origins])

    def _piece(self, segment: _Segment) -> _Piece:
        for piece in segment.pieces:
            if implies(self._point, piece.holds):
                self._room.spend(len(piece.texts))
                return piece
        texts: list[str] = []
        origins: list[Origin] = []
        holds, done = segment.when, 0
        self._room.spend(len(segment.texts))
        for at in [at for at, text in enumerate(segment.texts) if text in self.macro_names]:
            name, self._line = segment.texts[at], segment.origins[at].line
            if at < done or not self._entry(name):
                continue
            end = _end_of_call(segment.texts, at + 1, self._steps)
            where, expanded = self._expanded(segment.texts[at:end])
            self._room.spend(len(expanded) - (end - at))
            holds &= where
            segment.made.update(expanded)
            texts += [*segment.texts[done:at], *expanded]
            origins += segment.origins[done:at] + [Origin(self._line, segment.when & where)] * len(expanded)
            done = end
            if expanded[:1] != [name]:
                self.outline.macros_used.setdefault((name, segment.when), Use(name, self._line, segment.when))
        segment.pieces.append(_Piece(holds, *respelled(texts + segment.texts[done:], origins + segment.origins[done:])))
        return segment.pieces[-1]

    def _expanded(self, call: list[str]) -> tuple[Cond, list[str]]:
        known = self._expansions.setdefault((self._entry(call[0]), *call), [])
        for where, tokens in known:
            if implies(self._point, where):
                return where, tokens
        self._holds = self.space.true
        try:
            tokens = self._expansion(call)
        except (PastLimit, RecursionError) as error:  # the rest of the file can still be parsed
            self.outline.problem = self.outline.problem or f"{cause_of(error)}, at line {self._line}"
            tokens = call
        except (Malformed, Unmodelled):
            tokens = call
        self._steps.spend(1)
        known.append((self._holds, tokens))
        return known[-1]

    def _expansion(self, call: list[str]) -> list[str]:
        """A literal that is pasted into a name may choose which arguments are kept, as in `NV_IF_TARGET`."""
        self._pastes = False
        tokens = expansion(self, call, self._point, self._steps)
        if not self._pastes or not self.outline.file.name:  # of other files only the declarations are needed
            return tokens
        holds, self._with_literals = self._holds, True
        try:
            in_full = expansion(self, call, self._point, self._steps)
        finally:
            self._with_literals = False
        self.asked |= (differing := {*tokens} ^ {*in_full})
        if any(token.isidentifier() and token not in self.macro_names for token in differing):
            return in_full
        self._holds = holds  # the literals made no difference, so the result does not depend on their values
        return tokens

    def _entry(self, name: str) -> MacroEntry[Macro] | None:
        """The definitions that matter to the skimmer. Those that are only literals do not."""
        entry = self._definitions(name)
        if self._with_literals or any(m.takes_arguments or not _LITERAL.fullmatch(m.text) for _, m in entry or ()):
            return entry
        return None

    def _definitions(self, name: str) -> MacroEntry[Macro] | None:
        """The definitions in force at the current line."""
        self.asked.add(name)
        if name not in self.macro_names or name in UNEXPANDED:
            return None
        changes, file = self.changes(name), self.outline.file
        if len(changes) > _CHANGES_A_STEP:
            self._steps.spend(len(changes) // _CHANGES_A_STEP)
        own = [change for change in changes if change.file is file and change.line < self._line]
        if (name, len(own)) not in self._entries:
            self._steps.spend(len(changes))
            entry: MacroEntry[Macro] | None = None
            for change in (*(change for change in changes if change.file is not file), *own):
                entry = assigned(entry, change.when, change.macro)
            self._entries[name, len(own)] = entry
        return self._entries[name, len(own)]

    # What follows is the `Scope` in which code is expanded. It has no built-in macros.

    def lookup(self, name: str) -> MacroEntry[Macro] | None:
        if entry := self._entry(name):
            self._pastes |= any("##" in macro.text for _, macro in entry)
            held = [where for where, _ in entry if implies(self._point, where)]
            self._holds &= held[0] if held else ~self.space.any(where for where, _ in entry)
        return entry

    def built_in(self, name: str) -> str:
        return name

    def undefined(self, name: str, where: Cond) -> None:
        """Does nothing: only an #if treats an undefined name as 0."""


def _end_of_call(texts: list[str], at: int, steps: Allowance) -> int:
    depth = 0
    for end in range(at, len(texts)):
        depth += (texts[end] == "(") - (texts[end] == ")")
        if depth <= 0:
            return end + 1 if end > at else at
    steps.spend(len(texts) - at)
    return at


def respelled(texts: list[str], origins: list[Origin]) -> tuple[list[str], list[Origin]]:
    """Splits `>>`, which may close two templates, and joins `<<<`, which opens a kernel launch."""
    new_texts: list[str] = []
    new_origins: list[Origin] = []
    done = 0
    for at in [at for at, text in enumerate(texts) if text in ("<<", ">>")]:
        if texts[at] == ">>":
            new_texts += [*texts[done:at], ">", ">"]
            new_origins += [*origins[done : at + 1], origins[at]]
            done = at + 1
        elif texts[at + 1 : at + 2] == ["<"] and texts[at - 1] != "operator":
            new_texts += [*texts[done:at], "<<<"]
            new_origins += [*origins[done:at], origins[at + 1]]
            done = at + 2
    return (new_texts + texts[done:], new_origins + origins[done:]) if done else (texts, origins)
