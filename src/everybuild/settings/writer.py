"""Write settings as a short, commented `everybuild.toml`."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence

from everybuild.space import Axis, Value

_WIDTH = 116
_TABLES = {
    "package": "matrix.packages",
    "option": "matrix.options",
    "member": "matrix.options",
    "macro": "matrix.macros",
}
_toml = json.JSONEncoder(ensure_ascii=False).encode
"""JSON spells strings, numbers and booleans as TOML does."""


def settings_text(
    axes: Sequence[Axis],
    origins: Mapping[str, str],
    exclude: Mapping[str, str],
    notes: Sequence[str],
    unset_macros: Mapping[str, str],
) -> str:
    """The text of the file. `exclude` maps each condition to its reason, and `unset_macros` each to its origin."""
    tables: dict[str, list[str]] = {name: [] for name in ("matrix", *_TABLES.values())}
    for name in dict.fromkeys(axis.setting for axis in axes):
        own = [axis for axis in axes if axis.setting == name]
        role = own[0].role
        members = [axis.member for axis in own]
        values = f"{{ subsets = {json.dumps(members)} }}" if role == "member" else _listed(own[0].values)
        table = _TABLES.get(role, "matrix")
        key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name)
        tables[table] += [*_comment(origins.get(name, "")), f"{key} = {values}"]
    if unset_macros:
        tables["matrix.macros"].append("# The build cannot set these. To vary one, remove the `#` before its name.")
    for name, origin in unset_macros.items():
        tables["matrix.macros"].append(f"# {name} = [false, true]  {' '.join(_comment(origin)[:1])}")
    if exclude:
        tables["matrix"].append("exclude = [")
        for condition, why in exclude.items():
            tables["matrix"] += [f"  {line}" for line in (*_comment(why), f"{_toml(condition)},")]
        tables["matrix"].append("]")
    head = ["# The configurations that `everybuild check` covers. Shorten a list to make it quicker."]
    sections = [[*head, *(line for note in notes for line in _comment(note))]]
    sections += [[f"[{name}]", *lines] for name, lines in tables.items() if lines]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _listed(values: Sequence[Value]) -> str:
    words = list(map(_toml, values))
    if len(line := f"[{', '.join(words)}]") < _WIDTH - 20:
        return line
    rows = (", ".join(words[at : at + 10]) for at in range(0, len(words), 10))
    return "[\n" + "".join(f"  {row},\n" for row in rows) + "]"


def _comment(text: str) -> list[str]:
    printable = "".join(char if char.isprintable() else " " for char in text)
    return [f"# {line}" for line in textwrap.wrap(printable, _WIDTH)]
