"""Write settings as a short, commented `everybuild.toml`."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence

from everybuild.space import Axis, Value

_WIDTH = 116


def settings_text(
    axes: Sequence[Axis], origins: Mapping[str, str], exclude: Mapping[str, str], notes: Sequence[str]
) -> str:
    """`exclude` gives the reason for each condition."""
    tables: dict[str, list[str]] = {"matrix": [], "matrix.options": [], "matrix.macros": []}
    for name in dict.fromkeys(axis.setting for axis in axes):
        own = [axis for axis in axes if axis.setting == name]
        role = own[0].role
        values = (
            f"{{ subsets = {json.dumps([a.member for a in own])} }}" if role == "member" else _listed(own[0].values)
        )
        table = "matrix.macros" if role == "macro" else "matrix.options" if role in ("option", "member") else "matrix"
        key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name)
        tables[table] += [*_comment(origins.get(name, "")), f"{key} = {values}"]
    if exclude:
        items = (
            line
            for condition, why in exclude.items()
            for line in (*_comment(why), f"{json.dumps(condition, ensure_ascii=False)},")
        )
        tables["matrix"] += ["exclude = [", *(f"  {line}" for line in items), "]"]
    head = ["# The configurations that `everybuild check` covers. Shorten a list to make it quicker."]
    sections = [[*head, *(line for note in notes for line in _comment(note))]]
    sections += [[f"[{name}]", *lines] for name, lines in tables.items() if lines]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _listed(values: Sequence[Value]) -> str:
    words = [json.dumps(value, ensure_ascii=False) for value in values]
    if len(line := f"[{', '.join(words)}]") < _WIDTH - 20:
        return line
    rows = (", ".join(words[at : at + 10]) for at in range(0, len(words), 10))
    return "[\n" + "".join(f"  {row},\n" for row in rows) + "]"


def _comment(text: str) -> list[str]:
    printable = "".join(char if char.isprintable() else " " for char in text)
    return [f"# {line}" for line in textwrap.wrap(printable, _WIDTH)]
