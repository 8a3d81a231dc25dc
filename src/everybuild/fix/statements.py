"""Find and edit the statement or declaration around a line, as one configuration sees the file."""

import re
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from everybuild.fix.draft import Draft
from everybuild.fix.effects import expanded
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Edit
from everybuild.outline import UnitSymbols
from everybuild.outline.tokens import ATTRIBUTES, Origin, Tokens
from everybuild.preprocessor.macros import TOKEN
from everybuild.preprocessor.scan import SourceFile
from everybuild.space import Cond, Space

_SCOPES = frozenset({"namespace", "class", "struct", "union"})
_SPACES = re.compile(r"__(host|device|global)__|\( \( (host|device|global) \) \)")
_BEFORE_AN_INITIALISER = ("=", ",", "(", "return", "]")
_GOES_ON = (";", ",", ")", "(", ".", ">")
_COMMENT = re.compile(r"\s*(//|/\*|\*)")


class Span(NamedTuple):
    """A run of tokens in a `Code`, with both ends included."""

    start: int
    end: int


class Braced(NamedTuple):
    """A function, or with no name an initialiser or an enumeration: its first token, and its braces."""

    name: str
    start: int
    opener: int
    end: int


class Code(Tokens):
    """A file's own tokens, not expanded, in one pass of one configuration."""

    def __init__(self, view: UnitSymbols, file: SourceFile, point: Cond, draft: Draft) -> None:
        self.view, self.file, self.point, self.draft = view, file, point, draft
        active = {block for block, when in view.blocks(file).items() if (when & point).satisfiable()}
        found = [
            (token, Origin(number, point))
            for number, text in enumerate(file.lines, 1)
            if text.strip() and not text.lstrip().startswith("#") and file.body.inner(number) in active
            for token in TOKEN.findall(text)
        ]
        super().__init__([token for token, _ in found], [origin for _, origin in found])

    @cached_property
    def bodies(self) -> list[Braced]:
        """The outermost bodies, also inside namespaces and classes."""
        found, at, start = [], 0, 0
        while at < self.size:
            if self.texts[at] == "{":
                level = [self.texts[n] for n in self.level(start, at)]
                calls = [word for word, after in pairwise(level) if after == "(" and word not in ATTRIBUTES]
                last = calls[-1:] if _SCOPES.isdisjoint(level) else []
                calls = [word for word in calls if not word.isupper()] or last
                is_scope = not _SCOPES.isdisjoint(level) or (level[:1] == ["extern"] and len(level) == 2)
                if calls or not is_scope or "=" in level or "enum" in level:
                    found.append(Braced(calls[0] if calls else "", start, at, self.partner[at]))
                    at = self.partner[at]
            if self.texts[at] in ("{", "}", ";"):
                start = at + 1
            at = self.after(at) if self.texts[at] in ("(", "[") else at + 1
        return found

    def sides(self, body: Braced) -> set[str]:
        """Where a body runs: `host`, `device` or both."""
        site, words = EditSite(self.file, self.line_of(body.start)), self.texts[body.start : body.opener]
        head = " ".join(expanded(self.view, site, words, self.point))
        said = {word for found in _SPACES.findall(head) for word in found}
        if not body.name or "constexpr" in words or "__device__" in self.texts[body.opener : body.end]:
            return {"device"} if "global" in said else {"host", "device"}
        return {"device" if word == "global" else word for word in said if word} or {"host"}

    def is_generated(self, body: Braced) -> bool:
        """Whether this pass generates the body's code."""
        return ("host" if (self.point & self.view.space.passes[0]).satisfiable() else "device") in self.sides(body)

    def line_of(self, at: int) -> int:
        return self.origins[at].line if 0 <= at < self.size else 0

    def words(self, span: Span) -> list[str]:
        return self.texts[span.start : span.end + 1]

    def find(self, site: EditSite) -> int | None:
        """The subject on its line, or else that line's first token."""
        on_line = [at for at in range(self.size) if self.origins[at].line == site.line]
        return next((at for at in on_line if self.texts[at] == site.subject), on_line[0] if on_line else None)

    def statement(self, site: EditSite) -> Span | None:
        return None if (at := self.find(site)) is None else self.around(at)

    def around(self, at: int) -> Span | None:
        start = self._start(at)
        end = start
        while end < self.size and self.texts[end] not in (";", "}"):
            last, end = end, self.after(end)
            if self.texts[last] == "{" and self.texts[end] not in _GOES_ON and end > at:
                return Span(start, end - 1)
            if self._is_lone_macro(start, end - 1) and end > at:
                return Span(start, end - 1)
        return Span(start, end) if self.texts[end] == ";" and end >= at else None

    def _start(self, at: int) -> int:
        while at > 0:
            before = self.texts[at - 1]
            opener = self.partner.get(at - 1, at - 1) if before in (")", "]", "}") else at - 1
            is_brace = before in ("{", "}") and self.texts[opener - 1] not in _BEFORE_AN_INITIALISER
            if before == ";" or is_brace or self._is_lone_macro(opener - 1, at - 1):
                break
            if before == ":" and self.texts[at - 2] in ("public", "private", "protected"):
                break
            at = opener
        return at

    def _is_lone_macro(self, start: int, end: int) -> bool:
        """`NAME(…)` on lines of its own, with no semicolon: before a blank line, a directive, or another like it."""
        if start < 0 or not self.texts[start].isupper() or self.texts[start + 1] != "(":
            return False
        if self.partner.get(start + 1) != end or self.line_of(start - 1) == self.line_of(start):
            return False
        gap = self.line_of(end + 1) - self.line_of(end)
        return gap != 0 and self.texts[end + 1] != "{" and (gap != 1 or self.texts[end + 1] == self.texts[start])

    def enclosing(self, at: int) -> int | None:
        """The brace that opens the block in which a position lies."""
        return max((o for o, close in self.partner.items() if self.texts[o] == "{" and o < at < close), default=None)

    def lines(self, span: Span | None) -> range | None:
        """The lines of a span. None if it shares one with other code, or begins and ends in different branches."""
        if span is None:
            return None
        first, last = self.line_of(span.start), self.line_of(span.end)
        if first == self.line_of(span.start - 1) or last == self.line_of(span.end + 1) or not last:
            return None
        return range(first, last + 1) if self.file.body.inner(first) is self.file.body.inner(last) else None

    def with_comment(self, lines: range) -> range:
        """The lines, with the comment directly above them."""
        name, first = self.file.name or "", lines.start
        while first > 1 and not self.file.lines[first - 2].strip() and _COMMENT.match(self.draft.line(name, first - 1)):
            first -= 1
        whole = not self.draft.line(name, first).lstrip().startswith("*")
        return range(first, lines.stop) if whole else lines


def one_pass_of(space: Space, where: Cond) -> Cond:
    point = where & space.point(space.pick(where))
    return next(part for one in space.passes if (part := point & one).satisfiable())


def code_at(fault: Fault, site: EditSite, where: Cond | None = None) -> Code:
    """The site's file in a pass that compiles the site, and if possible, in which `where` holds."""
    view = fault.view(site)
    present = fault.within(view, site.block)
    point = both if (both := present & (fault.surely if where is None else where)).satisfiable() else present
    return Code(view, site.file, one_pass_of(fault.space, point) if point.satisfiable() else point, fault.draft)


def lines_at(fault: Fault, site: EditSite) -> range | None:
    """The lines of the directive, statement or declaration at a site, with its comment."""
    if site.code.lstrip().startswith("#"):
        return continued(fault, site)
    code = code_at(fault, site)
    lines = code.lines(code.statement(site))
    return lines and code.with_comment(lines)


def continued(fault: Fault, site: EditSite) -> range:
    last = site.line
    while fault.draft.line(site.name, last).rstrip().endswith("\\"):
        last += 1
    return range(site.line, last + 1)


def with_specifier(fault: Fault, site: EditSite, word: str, instead_of: str = "") -> Edit | None:
    """Add a specifier after any template head, attributes and linkage. `inline` goes where the file has it."""
    code = code_at(fault, site, fault.fails)
    if not (span := code.statement(site)):
        return None
    at = span.start
    if code.texts[at] == "template":
        at = code.after_angles(at + 1, span.end) or at
    if code.texts[at] == "extern" and code.texts[at + 1].startswith('"'):
        at += 2
    while code.texts[at] == "[":
        at = code.after(at)
    if word == "inline" and not any(re.search(r"\binline\s+__(host|device)__", line) for line in site.file.lines):
        while code.texts[at] in ("__host__", "__device__"):
            at += 1
    return before_token(code, at, f"{word} ", drop=code.texts[at] == instead_of)


def before_token(code: Code, at: int, text: str, drop: bool = False) -> Edit | None:
    """Insert text before a token. None if a comment on the line hides where the token is."""
    name, number, token = code.file.name or "", code.line_of(at), code.texts[at]
    line, first = code.draft.line(name, number), at
    while code.line_of(first - 1) == number:
        first -= 1
    leading = re.match(r"\s*" + "".join(rf"{re.escape(word)}\s*" for word in code.texts[first:at]), line)
    if not leading or not (rest := line[leading.end() :]).startswith(token):
        return None
    return Edit.of_line(name, number, leading[0] + text + (rest[len(token) :].lstrip() if drop else rest))
