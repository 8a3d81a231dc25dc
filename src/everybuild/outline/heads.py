"""The head of a declaration, and the spelling of the types in it."""

from everybuild.outline.records import Words
from everybuild.outline.tokens import ASSEMBLY, ATTRIBUTES, CLASS_KEYS, QUALIFIERS, SPECIFIERS, Tokens, is_name

_DROPPED = (QUALIFIERS - {"const", "volatile"}) | CLASS_KEYS | SPECIFIERS | {"template"}


class Head:
    """A declaration up to its `;` or the `{` of its body."""

    def __init__(self, tokens: Tokens, start: int, end: int) -> None:
        texts = tokens.texts
        self.level: list[int] = []
        self.parameters: int | None = None
        self.class_key: int | None = None
        self.end, assigned, initialisers, in_operator = end, False, False, False
        for at in tokens.level(start, end):
            text, before = texts[at], texts[at - 1]
            opens_value = assigned or (initialisers and (is_name(before) or before == ">"))
            if text == ";" or (text == "{" and not opens_value and (self.parameters or self.class_key is not None)):
                self.end = at
                break
            self.level.append(at)
            if text == "operator":
                in_operator = True
            elif text == "(" and not assigned and self.parameters is None and before != "operator":
                is_pointer = texts[at + 1] in ("*", "&") and not in_operator
                if (in_operator or is_name(before) or before == ">") and not is_pointer:
                    self.parameters, self.class_key, in_operator = at, None, False
                elif is_pointer:
                    assigned = True
            elif text in CLASS_KEYS and self.class_key is None and self.parameters is None and not assigned:
                self.class_key = at
            elif text == "=" and not in_operator and self.parameters is None:
                assigned, self.class_key = True, None
            elif text == ":" and self.parameters:
                initialisers = True
        self.words = [texts[at] for at in self.level]


def without_attributes(tokens: Tokens, start: int, end: int) -> Words:
    words, at = [], start
    while at < end:
        text = tokens.texts[at]
        if text in ATTRIBUTES or text in ASSEMBLY or tokens.texts[at : at + 2] == ["[", "["]:
            at = tokens.after(at + (text != "["))
        else:
            words.append(text)
            at += 1
    return tuple(words)


def type_words(tokens: Tokens, start: int, end: int) -> Words:
    words = [word for word in without_attributes(tokens, start, end) if word not in _DROPPED]
    # `unsigned int` is `unsigned`, and `long int` is `long`.
    if "int" not in words or {"unsigned", "long", "short"}.isdisjoint(words) or "<" in words:
        return tuple(words)
    return tuple(word for word in words if word != "int")


def without_own_const(type_: Words) -> Words:
    """To a caller, `const int` is `int` and `T *const` is `T *`."""
    if {"*", "&", "&&", "["}.isdisjoint(type_) and "<" not in type_:
        return tuple(word for word in type_ if word != "const")
    return type_[:-1] if type_[-1:] == ("const",) else type_
