"""The tokens that macro expansion reads, among them choices between configurations."""

from collections.abc import Sequence
from dataclasses import dataclass

from everybuild.preprocessor.arithmetic import ExpressionValues, Malformed
from everybuild.preprocessor.limits import Unmodelled
from everybuild.space import Cond


class Split(Exception):
    """Raised when a directive must be expanded separately under each of `parts`."""

    def __init__(self, parts: Sequence[Cond]) -> None:
        self.parts = parts


@dataclass(eq=False, slots=True)
class Choice:
    """An operand whose value depends on the configuration. Within each of `parts`, it is plain tokens."""

    values: ExpressionValues
    parts: Sequence[Cond]


class Painted(str):
    """A macro's name inside its own expansion. It is never expanded again."""

    __slots__ = ()


@dataclass(slots=True)
class _End:
    name: str


Token = str | Choice


def plain(token: Token) -> str:
    if isinstance(token, Choice):
        raise Split(token.parts) if token.parts else Unmodelled("it pastes or stringifies the value of a built-in test")
    return token


def spelled(tokens: Sequence[Token]) -> str:
    text = ""
    for word in map(plain, tokens):
        text += f" {word}" if text[-1:].isalnum() and word[0].isalnum() else word
    return text


class Input:
    """The tokens still to be read, and the macros that are being expanded."""

    def __init__(self, tokens: Sequence[Token], active: set[str]) -> None:
        self.stack: list[Token | _End] = list(reversed(tokens))
        self.active = set(active)

    def peek(self) -> Token | None:
        while self.stack:
            if not isinstance(top := self.stack[-1], _End):
                return top
            self.active.discard(top.name)
            self.stack.pop()
        return None

    def take(self) -> Token:
        if (token := self.peek()) is None:
            raise Malformed
        self.stack.pop()
        return Painted(token) if isinstance(token, str) and token in self.active else token

    def opens_call(self) -> bool:
        token = self.peek()
        return token is not None and (isinstance(token, str) or bool(token.parts)) and plain(token) == "("

    def push(self, name: str, tokens: Sequence[Token]) -> None:
        self.active.add(name)
        self.stack += [_End(name), *reversed(tokens)]

    def parenthesised(self) -> list[Token]:
        if self.take() != "(":
            raise Malformed
        tokens, depth = [], 0
        while (token := self.take()) != ")" or depth:
            depth += (token == "(") - (token == ")")
            tokens.append(token)
        return tokens
