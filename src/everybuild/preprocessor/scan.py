"""Split a file into directives and the blocks of text between them. Nothing here depends on a configuration."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from everybuild.preprocessor.flaws import flawed_characters, flawed_tokens, is_flawed
from everybuild.preprocessor.limits import MAX_DIRECTIVES, MAX_NESTING, MAX_WORD, PastLimit, Unmodelled
from everybuild.preprocessor.macros import BLANKS, Macro, Macros
from everybuild.store import digest_of

_FOLDED = "\x01"
"""Stands for a line break that does not end the logical line, so that line numbers can still be counted."""
_SPLICE = re.compile(r"\\[ \t]*\n")
_SPLICED_LINE = re.compile(r"\x01[^\n]*")
_LEXICAL = re.compile(
    r"""//[^\n]*|/\*[^*]*+(?:\*(?!/)[^*]*+)*+(?:\*/)?"""
    r"""|"(?:(?<=\bR")|(?<=\b[uUL]R")|(?<=\bu8R"))([^\s()\\]{0,16})\(.*?(?:\)\1"|(\Z))"""
    r"""|"(?:[^"\\\n]++|\\[^\n])*+"?"""
    r"""|'(?:(?<![0-9a-fA-F]')|(?<=\bu8'))(?:[^'\\\n]++|\\[^\n])*+'?"""
    r"""|\#[ \t]*include[ \t]*<[^<>\n]*+>""",
    re.S,
)
_DIRECTIVE = re.compile(r"\n([ \t\f\v\x01]*)(?:#|%:)[ \t\x01]*(\w*)([^\n]*)")
_MACRO_PRAGMA = re.compile(r'(push|pop)_macro\s*\(\s*"([^"]+)"')
_GUARD = re.compile(r"(?:ifndef |if ! ?defined\b ?(?=\(\w+\)$|\w+$)\(?)([A-Za-z_]\w*)\)?")
WORD = re.compile(r"[\w$\x80-\xff]+")
_ONLY_WORDS = [chr(code) if WORD.match(chr(code)) else " " for code in range(256)]
UNTERMINATED = "#if"
_MAX_NULS = 16
"""Compilers ignore a stray NUL byte."""

CHANGING = ("define", "undef", "push", "pop")
"""The kinds of directive in a block's `changes`."""
_OPENS = ("if", "ifdef", "ifndef")
_CONTINUES = ("elif", "elifdef", "elifndef", "else")


@dataclass(eq=False, slots=True)
class Directive:
    """One directive. `text` is what follows its name, or only the macro's name if it changes a macro."""

    kind: str
    text: str
    line: int
    macro: Macro | None = None


@dataclass(eq=False)
class Block:
    """A whole file, or one branch of a conditional."""

    file: "SourceFile"
    first: int
    guard: Directive | None = None
    parent: "Block | None" = None
    siblings: "list[Block]" = field(default_factory=list)
    """All branches of its conditional."""
    last: int = 0
    items: "list[Directive | list[Block]]" = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """Its own text, and the directives that reach the compiler; not that of the blocks inside it."""
    starts: list[int] = field(default_factory=list)
    """The line on which each of `texts` starts."""
    changes: list[Directive] = field(default_factory=list)
    """Its own directives that change a macro."""
    flaws: list[str] = field(default_factory=list)
    """What a preprocessor may object to when it enters this block. Only looked for in the project's files."""

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(filter(None, " ".join(self.texts).translate(_ONLY_WORDS).split(" ")))

    def add(self, text: str, line: int) -> None:
        self.texts.append(text)
        self.starts.append(line)

    def branch(self, guard: Directive, group: "list[Block]", first: int) -> "Block":
        """Add a branch to one of this block's conditionals."""
        group.append(Block(self.file, first, guard, self, group))
        self.file.blocks.append(group[-1])
        return group[-1]

    def inner(self, line: int) -> "Block":
        """The innermost block that contains a line. A conditional directive is outside its own branch."""
        for item in self.items:
            for branch in item if isinstance(item, list) else ():
                if branch.first <= line <= branch.last:
                    return branch.inner(line)
        return self


class SourceFile:
    """One scanned file, as a tree of blocks."""

    def __init__(self, path: str, name: str | None, data: bytes, macros: Macros) -> None:
        self.path = path
        self.name = name
        """The path relative to the project's root. None for a file outside the project."""
        self.digest = digest_of(data) if name else ""
        self.body = Block(self, 1)
        self.blocks = [self.body]
        try:
            code = _without_comments(text := _decoded(data), tokens := list[str]())
            self._parse(f"\n{code}", macros)
        except PastLimit as error:
            raise Unmodelled(f"{name or path} {error}") from None
        self._code = code if name else ""
        if name:  # these count wherever the file is read, also in a branch that is skipped
            self.body.flaws += [*flawed_characters(text), *flawed_tokens(tokens, _FOLDED)]

    @cached_property
    def lines(self) -> list[str]:
        """A project file's lines without comments. A continued line is joined onto its first line."""
        return self._code.replace(_FOLDED, "\n").split("\n")

    @cached_property
    def first_code(self) -> float:
        """The line of the last directive before any code."""
        return min((block.starts[0] for block in self.blocks if block.starts), default=math.inf)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset().union(*(block.words for block in self.blocks))

    @cached_property
    def include_guard(self) -> str:
        """The macro that, once defined, leaves nothing of the file."""
        match self.body.items:
            case [[Block(guard=Directive() as test)]] if not self.body.texts:
                return found[1] if (found := _GUARD.fullmatch(f"{test.kind} {test.text}")) else ""
        return ""

    def _parse(self, code: str, macros: Macros) -> None:
        block, line, position, depth = self.body, 0, 0, 0
        directives = _DIRECTIVE.finditer(code)
        for found in islice(directives, MAX_DIRECTIVES):
            before, kind, rest = found.groups()
            text = code[position : found.start()]
            if text.strip(" \t\n\f\v\x01"):
                block.add(text, line)
            line += text.count("\n") + text.count(_FOLDED) + 1 + before.count(_FOLDED)
            folded = found[0].count(_FOLDED) - before.count(_FOLDED)
            directive = Directive(kind, (rest.replace(_FOLDED, " ") if folded else rest).strip(BLANKS), line)
            line, position = line + folded, found.end()
            if self.name and is_flawed(kind, directive.text):
                is_outside = kind in _CONTINUES or kind == "endif"
                ((is_outside and block.parent) or block).flaws.append(f"#{kind} {directive.text}")
            if kind in _OPENS:
                if (depth := depth + 1) > MAX_NESTING:
                    raise PastLimit(f"has conditionals that nest deeper than {MAX_NESTING}, at line {directive.line}")
                group: list[Block] = []
                block.items.append(group)
                block = block.branch(directive, group, line + 1)
            elif block.parent and (kind in _CONTINUES or kind == "endif"):
                block.last = directive.line - 1
                depth -= kind == "endif"
                block = block.parent if kind == "endif" else block.parent.branch(directive, block.siblings, line + 1)
            else:
                _add(block, directive, macros)
        if next(directives, None):
            raise PastLimit(f"has more than {MAX_DIRECTIVES:,} directives")
        tail = code[position:]
        last = line + tail.count("\n") + tail.count(_FOLDED)
        if tail.strip(" \t\n\f\v\x01"):
            block.add(tail, line)
        while block.parent:
            block.last = last
            block.parent.add(UNTERMINATED, block.siblings[0].first - 1)  # an error wherever it is reached
            block = block.parent
        block.last = last


def _add(block: Block, directive: Directive, macros: Macros) -> None:
    kind, text = directive.kind, directive.text
    if kind in ("define", "undef") and (name := WORD.match(text)):
        if name.end() > MAX_WORD:
            raise PastLimit(f"has a macro name of more than {MAX_WORD:,} characters, at line {directive.line}")
        directive.text = name[0]
        directive.macro = macros.parsed(text) if kind == "define" else None
        block.changes.append(directive)
    elif kind == "pragma" and (stacked := _MACRO_PRAGMA.match(text)):
        directive.kind, directive.text = stacked.groups()
        block.changes.append(directive)
    elif kind == "pragma" and text == "once":
        directive.kind = "once"
    elif kind not in ("include", "include_next", "import"):
        if kind or text:
            block.add(f"#{kind} {text}", directive.line)
        return
    block.items.append(directive)


def _decoded(data: bytes) -> str:
    if b"\0" in data:
        if data.count(b"\0") > _MAX_NULS:
            raise PastLimit("is binary or UTF-16, and not UTF-8 text")
        data = data.replace(b"\0", b" ")
    text = data.removeprefix(b"\xef\xbb\xbf").decode("latin-1").replace(_FOLDED, " ")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _without_comments(text: str, tokens: list[str]) -> str:
    """The code. Each comment and literal that is met is added to `tokens`."""

    def blanked(found: re.Match[str]) -> str:
        tokens.append(found[0])
        return _blanked(found)

    if "\\" in text:
        text = _SPLICED_LINE.sub(_folds_last, _SPLICE.sub(_FOLDED, text))
    return _LEXICAL.sub(blanked, text)


def _folds_last(line: re.Match[str]) -> str:
    return line[0].replace(_FOLDED, "") + _FOLDED * line[0].count(_FOLDED)


def _blanked(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] != "/":
        if found[1] is None:
            return text
        if found[2] is not None:
            raise PastLimit("has a raw string that never ends")
    return (" " if text[0] == "/" else '""') + _FOLDED * (text.count("\n") + text.count(_FOLDED))
