"""Put a call's arguments into a macro's body: stringifying, pasting and variadics."""

from collections.abc import Callable, Sequence

from everybuild.preprocessor.arithmetic import Malformed
from everybuild.preprocessor.limits import Allowance
from everybuild.preprocessor.macros import TOKEN, Macro
from everybuild.preprocessor.stream import Input, Token, plain, spelled

_CHARACTERS_PER_STEP = 16
_Expand = Callable[[Sequence[Token]], list[Token]]


class Substitution:
    """One call of a macro, with its arguments matched to the parameters."""

    def __init__(self, macro: Macro, call: Sequence[Token], omitted: bool, expand: _Expand, steps: Allowance) -> None:
        self.macro, self.expand, self.steps = macro, expand, steps
        self._expanded: dict[str, list[Token]] = {}
        count = len(macro.parameters)
        arguments: list[list[Token]] = [[]]
        depth = 0
        for token in call:
            depth += (token == "(") - (token == ")")
            if token == "," and not depth and not (macro.variadic and len(arguments) == count):
                arguments.append([])
            else:
                arguments[-1].append(token)
        self.rest_omitted = omitted
        if macro.variadic and len(arguments) == count - 1:
            self.rest_omitted, arguments = True, [*arguments, []]
        if len(arguments) != count and (count or call):
            raise Malformed
        self.arguments = dict(zip(macro.parameters, arguments, strict=False))
        self.rest = macro.parameters[-1] if macro.variadic else None

    def of(self, body: Sequence[str]) -> list[Token]:
        out: list[Token] = []
        at, left_is_empty = 0, False
        while at < len(body):
            pasting = body[at] == "##" and 0 < at < len(body) - 1
            at += pasting
            if pasting and body[at] == self.rest and body[at - 2] == ",":  # GNU's `, ## __VA_ARGS__`
                if self.rest_omitted:
                    del out[-1:]
                else:
                    out += self.argument(body[at], raw=True)
                at += 1
                continue
            piece, at = self.piece(body, at, pasting)
            if pasting and piece and not left_is_empty:
                pasted = plain(out.pop()) + plain(piece[0])
                self.steps.spend(len(pasted) // _CHARACTERS_PER_STEP)
                if len(TOKEN.findall(pasted)) != 1:
                    raise Malformed
                piece = [pasted, *piece[1:]]
            left_is_empty = not piece and (left_is_empty or not pasting)
            out += piece
        return out

    def piece(self, body: Sequence[str], at: int, pasting: bool) -> tuple[list[Token], int]:
        """The replacement for the body's token at `at`, and the position of the next token."""
        token = body[at]
        if token == "#" and self.macro.takes_arguments and at + 1 < len(body):
            operand, end = self.piece(body, at + 1, pasting=True)
            self.steps.spend(sum(len(plain(word)) for word in operand) // _CHARACTERS_PER_STEP)
            return ['"' + spelled(operand).replace("\\", "\\\\").replace('"', '\\"') + '"'], end
        if token == "__VA_OPT__" and self.rest:
            self.steps.spend(len(body) - at)
            inner = list(map(plain, Input(body[at + 1 :], set()).parenthesised()))
            return self.of(inner) if self.argument(self.rest, raw=False) else [], at + len(inner) + 3
        if token not in self.arguments:
            return [token], at + 1
        raw = pasting or list(body[at + 1 : at + 2]) == ["##"]
        return self.argument(token, raw), at + 1

    def argument(self, name: str, raw: bool) -> list[Token]:
        if not raw and name not in self._expanded:
            self._expanded[name] = self.expand(self.arguments[name])
        tokens = self.arguments[name] if raw else self._expanded[name]
        self.steps.spend(len(tokens))
        return tokens
