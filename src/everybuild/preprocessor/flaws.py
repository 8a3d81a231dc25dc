"""Find what a real preprocessor objects to in text that gives the compiler no tokens: directives and comments.

A flaw is a reason to ask the compiler, never a verdict. Many are only warnings, and count only under -Werror.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from everybuild.preprocessor.macros import BLANKS, Macro

_NAME = r"(?!\d)[\w$\x80-\xff]+"
_PARAMETERS = rf"\(\s*(?:(?:{_NAME}\s*,\s*)*(?:{_NAME}\s*)?\.\.\.|{_NAME}(?:\s*,\s*{_NAME})*)?\s*\)"
_DEFINITION = re.compile(rf"{_NAME}(?:{_PARAMETERS}|[{BLANKS}]|$)")
_RESERVED = re.compile(
    r"defined|and(?:_eq)?|x?or(?:_eq)?|not(?:_eq)?|bit(?:and|or)|compl|__VA_(?:ARGS|OPT)__|__has_\w+|__STDC_\w+"
    r"|__(?:FILE|LINE|DATE|TIME|TIMESTAMP|COUNTER)__|_Pragma"
)
_UNCLOSED = re.compile(r"""(?:"(?:[^"\\]|\\.)*+|'(?:[^'\\]|\\.)*+)""")
_SPACED_SPLICE = re.compile(r"\\[ \t]+\n|\\\n?\Z")
_TRIGRAPH = re.compile(r"\?\?[=/'()!<>-]")


def is_flawed(kind: str, text: str) -> bool:
    """Whether a directive is malformed, or has extra tokens. `text` follows its name."""
    if kind == "define":
        return not _DEFINITION.match(text) or _has_flawed_body(Macro(text))
    if kind in ("undef", "ifdef", "ifndef", "elifdef", "elifndef"):
        return not re.fullmatch(_NAME, text) or (kind == "undef" and bool(_RESERVED.fullmatch(text)))
    if kind in ("include", "include_next"):
        return bool(re.match(r'(?:"[^"]*"|<[^>]*>).', text))
    return kind in ("else", "endif") and bool(text)


def _has_flawed_body(macro: Macro) -> bool:
    body, parameters = macro.body, macro.parameters
    operands = {*parameters, "__VA_OPT__"}
    return (
        bool(_RESERVED.fullmatch(macro.name))
        or len(set(parameters)) < len(parameters)
        or "##" in (*body[:1], *body[-1:])
        or (macro.takes_arguments and any(a == "#" and b not in operands for a, b in pairwise([*body, ""])))
        or ("__VA_ARGS__" in body and "__VA_ARGS__" not in parameters)
        or ("__VA_OPT__" in body and not (macro.variadic and re.search(r"__VA_OPT__\s*\(.*\)", macro.text)))
    )


def flawed_tokens(tokens: list[str], folded: str) -> Iterator[str]:
    """Among comments and literals. `folded` stands for a continued line."""
    for token in tokens:
        if token.startswith("//"):
            if folded in token:
                yield "a comment that is continued"
        elif not token.startswith("/*"):
            if _UNCLOSED.fullmatch(token):
                yield f"the open quote {token}"
        elif len(token) < 4 or not token.endswith("*/"):
            yield "a comment that never ends"
        elif "/*" in token[2:-1]:
            yield "a comment inside a comment"


def flawed_characters(text: str) -> Iterator[str]:
    yield from (f"the stray {found[0].strip()}" for found in _SPACED_SPLICE.finditer(text))
    yield from (f"the trigraph {found[0]}" for found in _TRIGRAPH.finditer(text))
