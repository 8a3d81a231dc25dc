"""Expand the macros in a directive, for many configurations at once.

Where a name has several definitions, each is expanded separately. If every result is a whole operand, they become one
`Choice` and expansion continues. Otherwise, and whenever a `Choice` must be pasted, stringified or called, the
directive is `Split`: expanded again under each of the narrower conditions.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from everybuild.preprocessor.arithmetic import ONE, UNARY, ZERO, ExpressionValues, Malformed, evaluate, merge
from everybuild.preprocessor.limits import MAX_EXPANSION, Allowance, PastLimit, Unmodelled
from everybuild.preprocessor.macros import BUILT_IN, TOKEN, Macro, MacroEntry, cases
from everybuild.preprocessor.stream import Choice, Input, Painted, Split, Token, plain, spelled
from everybuild.preprocessor.substitution import Substitution
from everybuild.space import Cond

T = TypeVar("T")

_SPELLED_OUT = {
    "and": "&&", "or": "||", "not": "!", "not_eq": "!=", "bitand": "&", "bitor": "|", "xor": "^", "compl": "~",
}  # fmt: skip
_MAX_CASES = 4096
_STEPS_PER_CHOICE = 8
_TOO_LONG = f"has a directive or macro call that takes more than {MAX_EXPANSION:,} steps to expand"


class MacroScope(Protocol):
    """What expansion needs from its surroundings: macro definitions, headers and the compiler's built-ins."""

    def lookup(self, name: str) -> MacroEntry[Macro] | None: ...

    def has_include(self, name: str, angled: bool, following: bool) -> Cond: ...

    def answers(self, question: str, within: Cond) -> ExpressionValues: ...

    def built_in(self, name: str) -> str: ...

    def undefined(self, name: str, where: Cond) -> None:
        """Record that an undefined name was evaluated as 0, which -Wundef warns about."""


class ScopeWithoutCompiler:
    """The part of a `MacroScope` for code that is expanded outside a walk, where no compiler can be asked."""

    def has_include(self, name: str, angled: bool, following: bool) -> Cond:
        raise Malformed

    def answers(self, question: str, within: Cond) -> ExpressionValues:
        raise Malformed

    def built_in(self, name: str) -> str:
        raise Malformed


def truth(scope: MacroScope, text: str, within: Cond, total: Allowance | None = None) -> ExpressionValues:
    """Evaluate an #if. The value is None where it is an error. The steps are also charged to `total`."""
    tokens, steps = _tokens(text), Allowance(MAX_EXPANSION, _TOO_LONG)

    def attempt(part: Cond) -> ExpressionValues:
        steps.spend(len(tokens))
        expander = _Expander(scope, part, True, steps)
        return expander.value(expander.expand(tokens, set(), testing=True))

    values: ExpressionValues = {}
    for part, result in _each_case(within, attempt):
        for number, where in ({None: part} if result is None else result).items():
            merge(values, number, where)
    _charge(steps, total)
    return values


def headers(
    scope: MacroScope, text: str, within: Cond, total: Allowance | None = None
) -> list[tuple[Cond, tuple[str, bool] | None]]:
    """The header that an #include names in each case, and whether it is in angle brackets; None if it names none."""
    if text[:1] in ('"', "<") and (end := text.find('"' if text[0] == '"' else ">", 1)) > 0:
        return [(within, (text[1:end], text[0] == "<"))]
    tokens, steps = _tokens(text), Allowance(MAX_EXPANSION, _TOO_LONG)

    def attempt(part: Cond) -> tuple[str, bool]:
        steps.spend(len(tokens))
        return _header(_Expander(scope, part, False, steps).expand(tokens, set(), testing=False))

    named = list(_each_case(within, attempt))
    _charge(steps, total)
    return named


def expansion(scope: MacroScope, tokens: Sequence[str], point: Cond, total: Allowance) -> list[str]:
    """Expand code as one pass of one configuration does. Raises `Malformed` or `Unmodelled`."""
    steps = Allowance(MAX_EXPANSION, _TOO_LONG)
    try:
        return list(map(plain, _Expander(scope, point, False, steps).expand(tokens, set(), testing=False)))
    finally:
        total.left -= MAX_EXPANSION - steps.left


def _tokens(text: str) -> list[str]:
    if len(text) > MAX_EXPANSION:
        raise PastLimit(_TOO_LONG)
    return TOKEN.findall(text)


def _charge(steps: Allowance, total: Allowance | None) -> None:
    if total:
        total.spend(MAX_EXPANSION - steps.left)


def _each_case(within: Cond, attempt: Callable[[Cond], T]) -> Iterator[tuple[Cond, T | None]]:
    pending = [within]
    for _ in range(_MAX_CASES):
        if not pending:
            return
        part = pending.pop()
        try:
            yield part, attempt(part)
        except Malformed:
            yield part, None
        except Split as split:
            # The parts may cover only the definition that was being expanded.
            first = next(inner for inner in split.parts if inner != part)
            pending += [part & ~first, first]
    raise PastLimit(f"has a directive that expands in more than {_MAX_CASES:,} ways")


def _header(tokens: Sequence[Token]) -> tuple[str, bool]:
    text = spelled(tokens)
    if len(text) > 2 and text[0] == '"' and (end := text.find('"', 1)) > 0:
        return text[1:end], False
    if len(text) > 2 and text[0] == "<" and ">" in text:
        return text[1 : text.index(">")], True
    raise Malformed


def _is_name(token: str) -> bool:
    return (token[0].isalpha() or token[0] in "_$" or token[0] > "\x7f") and token[-1] not in "'\""


def _is_operand(tokens: Sequence[Token]) -> bool:
    start = next((at for at, token in enumerate(tokens) if token not in UNARY), len(tokens))
    depth = 0
    for at in range(start, len(tokens)):
        depth += (tokens[at] == "(") - (tokens[at] == ")")
        if depth <= 0:
            return depth == 0 and at == len(tokens) - 1
    return False


class _Expander:
    def __init__(self, scope: MacroScope, within: Cond, choices: bool, steps: Allowance) -> None:
        self.scope, self.within, self.choices, self.steps = scope, within, choices, steps

    def expand(self, tokens: Sequence[Token], active: set[str], testing: bool) -> list[Token]:
        """Expand all macros. `testing` means that the result is for an #if, so `defined` and `__has_…` apply."""
        source, out = Input(tokens, active), []
        while source.peek() is not None:
            token = source.take()
            if isinstance(token, Choice | Painted) or not _is_name(token):
                out.append(token)
            elif token == "defined" and testing:
                out.append(self.defined(source))
            else:
                out += self.name(token, source, testing)
        return out

    def name(self, name: str, source: Input, testing: bool) -> list[Token]:
        definitions = cases(self.scope.lookup(name), self.within)
        if len(definitions) > 1:
            return [self.choice(name, definitions, source, testing)]
        macro = definitions[0][1]
        if macro is BUILT_IN:
            return self.built_in(name, source, testing)
        if macro is None or (macro.takes_arguments and not source.opens_call()):
            return [name]
        call = source.parenthesised() if macro.takes_arguments else []
        source.push(name, self.substituted(macro, call, source.active))
        return []

    def choice(self, name: str, definitions: list[tuple[Cond, Macro | None]], source: Input, testing: bool) -> Choice:
        parts = [part for part, _ in definitions]
        calls = {macro is not None and macro.takes_arguments for _, macro in definitions}
        if not self.choices or len(calls) > 1 or any(macro is BUILT_IN for _, macro in definitions):
            raise Split(parts)
        if True in calls and not source.opens_call():
            raise Split(parts)
        call = source.parenthesised() if True in calls else []
        values: ExpressionValues = {}
        self.steps.spend(len(definitions) * _STEPS_PER_CHOICE)
        for part, macro in definitions:
            inner = _Expander(self.scope, part, True, self.steps)
            narrowed = [_isolated(token, part) for token in call]
            try:
                body = inner.substituted(macro, narrowed, source.active) if macro else [Painted(name)]
                tokens = inner.expand(body, source.active | {name}, testing)
                names = [token for token in tokens if isinstance(token, str) and _is_name(token)]
                # A remaining name may still be called, or tested by `defined`, after this is substituted.
                live = any(word == "defined" or (word != name and self.scope.lookup(word)) for word in names)
                if live or not _is_operand(tokens):
                    raise Malformed
                for number, where in inner.value(tokens).items():
                    merge(values, number, where)
            except Malformed:
                raise Split(parts) from None
        return Choice(values, parts)

    def value(self, tokens: Sequence[Token]) -> ExpressionValues:
        try:
            return evaluate([self.operand(token) for token in tokens], self.within, self.steps)
        except Malformed:
            for token in tokens:  # `1 X` is well formed where X is `-1`
                if isinstance(token, Choice) and token.parts:
                    raise Split(token.parts) from None
            raise

    def operand(self, token: Token) -> str | ExpressionValues:
        if isinstance(token, Choice):
            return token.values
        if not _is_name(token) or token in _SPELLED_OUT:
            return _SPELLED_OUT.get(token, token)
        if token == "true":
            return self.is_defined("__cplusplus")
        if token != "false":
            self.scope.undefined(token, self.within)
        return {ZERO: self.within}

    def holds(self, where: Cond) -> ExpressionValues:
        values: ExpressionValues = {}
        merge(values, ONE, self.within & where)
        merge(values, ZERO, self.within & ~where)
        return values

    def is_defined(self, name: str) -> ExpressionValues:
        values: ExpressionValues = {}
        for part, macro in cases(self.scope.lookup(name), self.within):
            merge(values, ZERO if macro is None else ONE, part)
        return values

    def defined(self, source: Input) -> Choice:
        operand = source.parenthesised() if source.opens_call() else [source.take()]
        words = list(map(plain, operand))
        if len(words) != 1 or not _is_name(words[0]):
            raise Malformed
        return Choice(self.is_defined(words[0]), ())

    def built_in(self, name: str, source: Input, testing: bool) -> list[Token]:
        if name == "__FLT_EVAL_METHOD__":  # clang omits it from its list of macros, but it has a value
            return [Choice(self.scope.answers(name, self.within), ())]
        if not name.startswith(("__has_", "__is_", "__building_")):
            return [self.scope.built_in(name)]
        if not testing:
            return [name]
        operand = source.parenthesised()
        if name == "__has_embed":
            raise Unmodelled("it uses __has_embed")
        literal = "include" in name and operand[:1] == ["<"]
        if not literal and ("include" in name or "attribute" in name):
            operand = _Expander(self.scope, self.within, False, self.steps).expand(operand, source.active, False)
        if "include" in name:
            return [Choice(self.holds(self.scope.has_include(*_header(operand), name.endswith("_next"))), ())]
        return [Choice(self.scope.answers(f"{name}({spelled(operand)})", self.within), ())]

    def substituted(self, macro: Macro, call: Sequence[Token], active: set[str]) -> Sequence[Token]:
        self.steps.spend(1 + len(macro.body) + len(call))
        if not macro.takes_arguments and "##" not in macro.body:
            return macro.body
        omitted = (
            not call and len(macro.parameters) == 1 and macro.variadic and "##" in macro.body and self.is_lenient()
        )
        substitution = Substitution(macro, call, omitted, lambda tokens: self.expand(tokens, active, False), self.steps)
        return substitution.of(macro.body)

    def is_lenient(self) -> bool:
        """Whether `F()` omits the arguments of `F(...)`. In gcc's strict modes it passes one empty argument."""
        defined = {}
        for name in ("__STRICT_ANSI__", "__clang__"):
            if len(definitions := cases(self.scope.lookup(name), self.within)) > 1:
                raise Split([part for part, _ in definitions])
            defined[name] = definitions[0][1] is not None
        return defined["__clang__"] or not defined["__STRICT_ANSI__"]


def _isolated(token: Token, part: Cond) -> Token:
    if isinstance(token, str):
        return token
    values: ExpressionValues = {}
    for number, where in token.values.items():
        merge(values, number, where & part)
    return Choice(values, token.parts)
