"""Parse the condition language: `toolkit >= cuda-12.2 and (not LEGACY or fp8 in DTYPES)`."""

import operator
import re
from collections.abc import Callable
from typing import Any, NoReturn

from everybuild.errors import EverybuildError, suggestion
from everybuild.space import names
from everybuild.space.axes import Axis, Space
from everybuild.space.condition import MAX_CONDITION_NODES, Cond

KEYWORDS = frozenset({"and", "or", "not", "in", "always", "never"})
WORD = r"""[^\s()<>=!,"'&|]+"""

_QUOTED = r""""(?:[^"\\]|\\[\s\S])*+"|'[^']*'"""
_TOKEN = re.compile(rf"""[<>=!]=|&&|\|\||{_QUOTED}|["'][\s\S]*|{WORD}|\S""")
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CANONICAL = {"toolkit": names.toolkit_key, "arch": names.arch_key, "std": names.std_key, "host": names.host_key}
_CANONICAL["package"] = names.release_key
_OFF = frozenset({"false", "off", "no", "n", "0", ""})
_ON = frozenset({"true", "on", "yes", "y", "1"})
_HINTS = {"&&": "and", "||": "or", "!": "not", "=": "=="}
_MAX_NESTING = 100
_LONGEST_SHOWN = 400


def values_that_are_on(axis: Axis) -> frozenset[int]:
    """The values for which the bare name of an axis is true: a macro is defined, an option is not off."""
    if axis.role == "macro":
        return frozenset(at for at, value in enumerate(axis.values) if value is not False)
    return frozenset(at for at, key in enumerate(axis.keys) if key.lower() not in _OFF)


def is_switch(axis: Axis) -> bool:
    if axis.role == "macro":
        return all(isinstance(value, bool) for value in axis.values)
    return axis.role == "option" and all(key.lower() in _ON | _OFF for key in axis.keys)


def values_in_order(axis: Axis, comparison: str, bound: names.Rank) -> frozenset[int]:
    """The values for which an order comparison is true. For a list of architectures, any member is enough."""
    holds = _ORDERS[comparison]
    return frozenset(
        at
        for at, key in enumerate(axis.keys)
        if any(family == bound[0] and holds(place, bound[1]) for family, place in axis.ranks(key))
    )


def parse_condition(space: Space, text: str) -> Cond:
    return _Parser(space, text).whole()


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"


class _Parser:
    def __init__(self, space: Space, text: str) -> None:
        self.space, self.text = space, text
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]
        self.depth = 0

    def fail(self, problem: str) -> NoReturn:
        raise EverybuildError(f"in the condition `{_shortened(self.text)}`: {problem}")

    def bounded(self, condition: Cond) -> Cond:
        if condition.node_count() > MAX_CONDITION_NODES:
            self.fail(f"it takes more than {MAX_CONDITION_NODES:,} BDD nodes: put related axes together in [matrix]")
        return condition

    def unexpected(self, wanted: str) -> NoReturn:
        if not self.tokens:
            self.fail(f"expected {wanted} at the end")
        token = _shortened(self.tokens[-1])
        self.fail(f"write `{_HINTS[token]}` for `{token}`" if token in _HINTS else f"expected {wanted}, not `{token}`")

    def take(self, *wanted: str) -> bool:
        if [token.lower() for token in self.tokens[: -len(wanted) - 1 : -1]] != list(wanted):
            return False
        del self.tokens[-len(wanted) :]
        return True

    def word(self, wanted: str) -> str:
        token = self.tokens[-1] if self.tokens else ""
        if re.fullmatch(_QUOTED, token):
            return re.sub(r"\\(.)", r"\1", self.tokens.pop()[1:-1])
        if token.lower() in KEYWORDS or not re.fullmatch(WORD, token):
            self.unexpected(wanted)
        return self.tokens.pop()

    def whole(self) -> Cond:
        condition = self.either()
        if self.tokens:
            self.unexpected("`and` or `or`")
        return condition

    def either(self) -> Cond:
        condition = self.both()
        while self.take("or"):
            condition = self.bounded(condition | self.both())
        return condition

    def both(self) -> Cond:
        condition = self.negation()
        while self.take("and"):
            condition = self.bounded(condition & self.negation())
        return condition

    def negation(self) -> Cond:
        negated = False
        while self.take("not"):
            negated = not negated
        return ~self.atom() if negated else self.atom()

    def atom(self) -> Cond:
        if self.take("always"):
            return self.space.true
        if self.take("never"):
            return self.space.false
        if self.take("("):
            self.depth += 1
            if self.depth > _MAX_NESTING:
                self.fail(f"parentheses nest deeper than {_MAX_NESTING}")
            condition = self.either()
            self.depth -= 1
            if not self.take(")"):
                self.unexpected("`)`")
            return condition
        name = self.word("the name of an axis")
        if self.take("not", "in"):
            return ~self.membership(name)
        if self.take("in"):
            return self.membership(name)
        return self.comparison(self.axis(name))

    def membership(self, name: str) -> Cond:
        if self.take("("):
            at = self.axis(name)
            condition = self.equal(at)
            while self.take(","):
                condition |= self.equal(at)
            if not self.take(")"):
                self.unexpected("`)`")
            return condition
        option = self.word("a subsets option, or values in parentheses")
        members = {self.space.axes[at].member: at for at in self.space.positions(option)}
        if not members or "" in members:
            self.fail(f"`{option}` is not a subsets option of this matrix")
        if name not in members:
            self.fail(f"`{name}` is not a member of {option}; {suggestion(name, members)}")
        return self.space.cells[members[name]][0]

    def axis(self, name: str) -> int:
        if name in self.space.index:
            return self.space.index[name]
        if members := self.space.positions(name):
            self.fail(f"{name} is a subsets option: write `{self.space.axes[members[0]].member} in {name}`")
        return self.fail(f"no axis is named `{name}`; {suggestion(name, (axis.setting for axis in self.space.axes))}")

    def comparison(self, at: int) -> Cond:
        axis = self.space.axes[at]
        if self.take("=="):
            return self.equal(at)
        if self.take("!="):
            return ~self.equal(at)
        for comparison in _ORDERS:
            if self.take(comparison):
                key = self.key(axis, self.word("a value"))
                if len(ranks := axis.ranks(key)) != 1:
                    self.fail(f"`{key}` has no order: compare {axis.name} to it with `==` or `!=`")
                return self.space.among(at, values_in_order(axis, comparison, ranks[0]))
        if axis.role not in ("macro", "option", "member"):
            self.unexpected(f"a comparison after `{axis.name}`")
        return self.space.among(at, values_that_are_on(axis))

    def equal(self, at: int) -> Cond:
        axis = self.space.axes[at]
        key = self.key(axis, self.word("a value"))
        matches = [value for value, known in enumerate(axis.keys) if known == key]
        matches = matches or [value for value, known in enumerate(axis.keys) if known.lower() == key.lower()]
        if not matches and is_switch(axis) and key.lower() in _ON | _OFF:
            on = self.space.among(at, values_that_are_on(axis))
            return on if key.lower() in _ON else ~on
        # A toolkit or architecture may be absent because --toolkit or --arch replaced the list.
        if not matches and axis.role not in _CANONICAL:
            self.fail(f"{axis.name} is never `{key}`; {suggestion(key, axis.keys)}")
        return self.space.among(at, matches)

    def key(self, axis: Axis, word: str) -> str:
        if axis.role not in _CANONICAL or word in axis.keys:
            return word
        if word in axis.values:
            return axis.keys[axis.values.index(word)]
        key = _CANONICAL[axis.role](word)
        return key or self.fail(f"`{word}` is not a valid {axis.name}; {suggestion(word, axis.keys)}")
