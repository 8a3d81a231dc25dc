"""The arithmetic of `#if`, on values that depend on the configuration.

A value maps each result to the condition under which it is the result. Equal results merge after every operator, so
`A && B && …` over forty switches has two results and never 2**40.
"""

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial

from everybuild.preprocessor.limits import MAX_NESTING, MAX_WORD, Allowance, PastLimit, Unmodelled, bounded
from everybuild.space import Cond, unite

Number = tuple[int, bool] | None
"""A 64-bit integer and whether it is unsigned. None is an error, such as a division by zero."""
ExpressionValues = dict[Number, Cond]

ZERO: Number = (0, False)
ONE: Number = (1, False)


class Malformed(Exception):
    """An invalid expression or macro call, which the real preprocessor rejects too."""


_PRECEDENCE = {
    **dict.fromkeys(("*", "/", "%"), 10), "+": 9, "-": 9, "<<": 8, ">>": 8, **dict.fromkeys(("<", ">", "<=", ">="), 7),
    "==": 6, "!=": 6, "&": 5, "^": 4, "|": 3, "&&": 2, "||": 1, "?": 0, ",": -1,
}  # fmt: skip
UNARY = ("!", "-", "+", "~")
_COMPARISONS = {
    "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_PLAIN = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_, "|": operator.or_, "^": operator.xor,
}  # fmt: skip
_INTEGER = re.compile(r"(?i)(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d*)(u?(?:ll?|z)?|(?:ll?|z)u)")
_ESCAPES = dict(zip("abfnrtv\\'\"?", b"\a\b\f\n\r\t\v\\'\"?", strict=True))
_NODES_PER_STEP = 16


def _wrapped(value: int, unsigned: bool) -> tuple[int, bool]:
    value &= (1 << 64) - 1
    return (value if unsigned or value < 1 << 63 else value - (1 << 64)), unsigned


def _literal(token: str) -> Number:
    if len(token) > MAX_WORD:
        raise PastLimit(f"has an #if with a literal of more than {MAX_WORD:,} characters")
    if found := _INTEGER.fullmatch(token.replace("'", "") if token[0].isdigit() else ""):
        digits = found[1]
        value = int(digits, 8) if digits[0] == "0" and digits.isdigit() else int(digits, 0)
        return _wrapped(value, "u" in found[2].lower() or value >= 1 << 63)
    if found := re.fullmatch(r"(u8|[uUL])?'(?:([ -~])|\\(\D)|\\([0-7]{1,3})|\\x([\da-fA-F]+))'", token):
        code = ord(found[2]) if found[2] else _ESCAPES.get(found[3], 128) if found[3] else None
        code = code if code is not None else int(found[4], 8) if found[4] else int(found[5], 16)
        if code < 128:
            return code, found[1] in ("u", "U")
    if token.endswith("'") and len(token) > 2:
        raise Unmodelled(f"the value of {token} depends on the target")
    raise Malformed


def _unary(symbol: str, number: Number) -> Number:
    if number is None or symbol == "+":
        return number
    return (int(not number[0]), False) if symbol == "!" else _wrapped(-number[0] - (symbol == "~"), number[1])


def _binary(symbol: str, left: Number, right: Number) -> Number:
    if left is not None and symbol in ("&&", "||") and bool(left[0]) == (symbol == "||"):
        return ONE if left[0] else ZERO
    if left is None or right is None:
        return None
    if symbol in ("&&", "||", ","):
        return right if symbol == "," else ONE if right[0] else ZERO
    if symbol in ("<<", ">>"):
        count = min(abs(right[0]), 64)
        return _wrapped(left[0] << count if (symbol == "<<") == (right[0] >= 0) else left[0] >> count, left[1])
    unsigned = left[1] or right[1]
    a, b = _wrapped(left[0], unsigned)[0], _wrapped(right[0], unsigned)[0]
    if symbol in _COMPARISONS:
        return ONE if _COMPARISONS[symbol](a, b) else ZERO
    if symbol in _PLAIN:
        return _wrapped(_PLAIN[symbol](a, b), unsigned)
    if b == 0:
        return None
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return _wrapped(quotient if symbol == "/" else a - quotient * b, unsigned)


def merge(values: ExpressionValues, number: Number, where: Cond) -> None:
    if where.satisfiable():
        unite(values, number, where)


def _paired(
    function: Callable[[Number, Number], Number], left: ExpressionValues, right: ExpressionValues, steps: Allowance
) -> ExpressionValues:
    steps.spend(len(left) * len(right))
    values: ExpressionValues = {}
    for a, where_a in left.items():
        for b, where_b in right.items():
            merge(values, function(a, b), where_a & where_b)
    if len(left) > 1 and len(right) > 1:
        steps.spend(sum(bounded(where).node_count() for where in values.values()) // _NODES_PER_STEP)
    return values


def _chosen(
    test: ExpressionValues, then: ExpressionValues, otherwise: ExpressionValues, steps: Allowance
) -> ExpressionValues:
    def converted(taken: Number, other: Number) -> Number:
        return taken and _wrapped(taken[0], taken[1] or bool(other and other[1]))

    branches = {True: _paired(converted, then, otherwise, steps), False: _paired(converted, otherwise, then, steps)}
    steps.spend(len(test) * (len(then) + len(otherwise)))
    values: ExpressionValues = {}
    for number, where in test.items():
        for result, inner in branches[bool(number[0])].items() if number else [(None, where)]:
            merge(values, result, bounded(where & inner))
    return values


def evaluate(tokens: Sequence[str | ExpressionValues], within: Cond, steps: Allowance) -> ExpressionValues:
    """The value of an expanded expression, in which no name is left."""
    stack = list(reversed(tokens))

    def expect(symbol: str) -> None:
        if not stack or stack.pop() != symbol:
            raise Malformed

    def operand(depth: int) -> ExpressionValues:
        if depth > MAX_NESTING:
            raise PastLimit(f"has an #if that nests deeper than {MAX_NESTING}")
        if not stack:
            raise Malformed
        token = stack.pop()
        if not isinstance(token, str):
            return token
        if token == "(":
            inner = expression(-1, depth + 1)
            expect(")")
            return inner
        if token not in UNARY:
            return {_literal(token): within}
        values: ExpressionValues = {}
        for number, where in operand(depth + 1).items():
            merge(values, _unary(token, number), where)
        steps.spend(len(values))
        return values

    def expression(lowest: int, depth: int) -> ExpressionValues:
        left = operand(depth)
        while stack and isinstance(symbol := stack[-1], str) and _PRECEDENCE.get(symbol, -2) >= lowest:
            stack.pop()
            if symbol == "?":
                then = expression(-1, depth + 1)
                expect(":")
                left = _chosen(left, then, expression(0, depth + 1), steps)
            else:
                left = _paired(partial(_binary, symbol), left, expression(_PRECEDENCE[symbol] + 1, depth), steps)
        return left

    values = expression(-1, 0)
    if stack:
        raise Malformed
    return values
