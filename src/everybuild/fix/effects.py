"""Whether some tokens have an effect when they are executed. When that is unclear, they count as having one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from everybuild.fix.faults import EditSite
from everybuild.fix.scope import ScopeAt
from everybuild.outline import UnitSymbols
from everybuild.outline.tokens import ASSEMBLY, BUILT_IN_TYPES, UNEVALUATED, is_name
from everybuild.preprocessor.arithmetic import Malformed
from everybuild.preprocessor.expand import expansion
from everybuild.preprocessor.limits import MAX_STEPS, Allowance, Unmodelled
from everybuild.space import Cond

JUMPS = frozenset({"return", "break", "continue", "goto", "throw", "co_return", "co_yield"})
PRINTS = re.compile(r"v?f?printf|f?puts|f?putc|putchar|fflush")
"""The C library's output functions."""
_CONTROL = JUMPS | {"if", "else", "for", "while", "do", "switch", "case", "default", "delete", "new", "co_await"}
_CHANGES = re.compile(r"\+\+|--|(?:[-+*/%&|^]|<<)?=")
_DECLARATOR = re.compile(r"(?:[\w$]+ |:: |[<>,*&] |>> |&& )*(?:[\w$]+|[>*&]|>>|&&) [A-Za-z_]\w*(?: \[[^\]]*\])*")
_FOR_THE_COMPILER = ("using", "typedef", "static_assert")


def expanded(view: UnitSymbols, site: EditSite, words: Sequence[str], point: Cond) -> list[str]:
    """Expand the macros, since one may hide a jump or a call, or be empty. On failure, the words stay as they are."""
    with suppress(Malformed, Unmodelled):
        return expansion(ScopeAt(view, site), words, point, Allowance(MAX_STEPS, "has a macro that is too long"))
    return list(words)


def has_effect(expression: Sequence[str]) -> bool:
    words = re.sub(r"\w+_cast <[^()]*>", "sizeof", " ".join(expression)).split(" ")
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        is_call = word in ("(", "{") and (is_name(before) or before in (">", "]", ")")) and before not in UNEVALUATED
        is_stream = word in ("<<", ">>") and not before[:1].isdigit() and not after[:1].isdigit()
        if is_call or is_stream or _CHANGES.fullmatch(word) or word in _CONTROL or word in ASSEMBLY:
            return True
    return False


def statements(words: Sequence[str]) -> Iterator[list[str]]:
    """Split tokens into statements, without their semicolons and without the braces of plain blocks."""
    current: list[str] = []
    for word in [*words, ";"]:
        if word == ";":
            if current:
                yield current
            current = []
        elif current or word not in ("{", "}"):
            current.append(word)


def _parts(statement: Sequence[str]) -> tuple[list[str], list[str]]:
    """What is declared or assigned, and its value."""
    at = next((at for at, word in enumerate(statement) if word in ("=", "{", "(")), len(statement))
    return list(statement[:at]), list(statement[at + 1 :])


def is_declaration(statement: Sequence[str]) -> bool:
    head = _parts(statement)[0]
    is_stream = ">>" in head and "<" not in head
    return _CONTROL.isdisjoint(head) and not is_stream and _DECLARATOR.fullmatch(" ".join(head)) is not None


def is_scalar(type_: Sequence[str]) -> bool:
    """Whether a type surely has no constructor."""
    return "<" not in type_ and any(word in BUILT_IN_TYPES or word == "*" or word.endswith("_t") for word in type_)


def _is_blank(statement: Sequence[str]) -> bool:
    text = " ".join(statement)
    if discarded := re.fullmatch(r"\(? ?(?:\( void \)|static_cast < void >) (.*)", text):
        return not has_effect(discarded[1].split(" "))
    return statement[0] in _FOR_THE_COMPILER or text in ("do { } while ( 0 )", "do { } while ( false )")


def is_inert(words: Sequence[str], trivial: bool = False) -> bool:
    """Whether nothing is lost without it. `trivial`: the compiler has said that no constructor matters."""

    def only_declares(statement: list[str]) -> bool:
        head, value = _parts(statement)
        is_plain = (trivial or is_scalar(head[:-1])) and not has_effect(value)
        return is_declaration(statement) and ("constexpr" in head or is_plain)

    return all(_is_blank(statement) or only_declares(statement) for statement in statements(words))


def is_stub(words: Sequence[str], replaced: Sequence[str]) -> bool:
    """Whether it does no work in place of `replaced`: it only prints, or gives nothing, a number or an operand."""

    def is_idle(statement: list[str]) -> bool:
        if PRINTS.fullmatch(statement[0]):
            return bool(replaced) and not any(map(PRINTS.fullmatch, replaced))
        if statement[0] == "return":
            value = statement[1:]
        elif "=" in statement or (is_declaration(statement) and is_scalar(_parts(statement)[0])):
            value = _parts(statement)[1]
        else:
            return _is_blank(statement) or (statement[0] not in _CONTROL and is_plain(statement))
        return is_plain(value)

    def is_plain(value: list[str]) -> bool:
        value = [word for word in value if word not in "(){}-"]
        return not value or (len(value) == 1 and (value[0][0].isdigit() or value[0] in operands))

    operands = {word for word, following in pairwise([*replaced, ""]) if is_name(word) and following != "("}
    return all(map(is_idle, statements(words)))
