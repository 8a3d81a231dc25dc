"""Rewrite code by the patterns of a migration's ports."""

import re

_HOLE = re.compile(r"\{(\d)\}")
_PLAIN = re.compile(r"[\w\s.:\[\]>&*-]*")
"""An argument that may be evaluated twice."""
_NESTED = r"(?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*"
_ARGUMENT = rf"""(?:[^(),"<{{}}]|"(?:[^"\\]|\\.)*"|\({_NESTED}\)|\{{[^{{}}]*\}}|<[\w\s:,*&<>]*>|<)+?"""
_TEMPLATE_ARGUMENT = rf"(?:[^(),<>;]|\({_NESTED}\)|<(?:[^<>;]|<[^<>;]*>)*>)*"


def _pattern(old: str) -> re.Pattern[str]:
    parts, opened = [r"(?<![\w])" if re.match(r"\w", old) else r"\s*" * old.startswith(":")], ""
    tokens = list(re.finditer(r"\{\d\}|\w+|\S", old))
    for number, token in enumerate(tokens):
        text, before = token[0], old[: token.start()]
        if _HOLE.fullmatch(text):
            is_argument = before.rstrip()[-1:] in ("(", ",", "<")
            parts.append(f"({_ARGUMENT if opened == '(' else _TEMPLATE_ARGUMENT})" if is_argument else r"(\w*?)")
        else:
            opened = text if text in "(<" else opened
            is_joined = (
                number and not before.endswith(" ") and (text[0].isalnum() or text in "_./") and before[-1] not in ".>:"
            )
            parts.append(("" if is_joined or not number else r"\s*") + re.escape(text))
    return re.compile("".join(parts) + (r"(?!\w)" if re.search(r"\w$", old) else ""))


def rewritten(code: str, old: str, new: str) -> str:
    """The code with each match replaced. One stays if that would evaluate an argument twice, with its effects."""
    numbers = _HOLE.findall(old)

    def replacement(found: re.Match[str]) -> str:
        values = dict(zip(numbers, (value.strip() for value in found.groups()), strict=True))
        repeated = (value for number, value in values.items() if new.count(f"{{{number}}}") > 1)
        if "(" in old and not all(_PLAIN.fullmatch(value) and "--" not in value for value in repeated):
            return found[0]
        return _HOLE.sub(lambda hole: values[hole[1]], new)

    return _pattern(old).sub(replacement, code)
