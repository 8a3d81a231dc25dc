"""Which of the environment variables that setup.py read are switches, and with which values."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from everybuild.buildsystems.backend import Option
from everybuild.buildsystems.conventions import OPPOSITES
from everybuild.buildsystems.torch.reading import VariableRead
from everybuild.model import Note

_PASSES_ON = frozenset({"lower", "upper", "strip", "casefold", "str"})
_AS_NUMBER = frozenset({"int", "strtobool"})
_TESTED, _USED = "\0tested", "\0used"
"""In place of a value that it is compared with: only its truth matters; it is used as it is."""


def options_of(root: Path, reads: Sequence[VariableRead], env: Mapping[str, str]) -> tuple[Option, ...]:
    """The variables that act as options. The empty value stands for a variable that is not set."""
    codes = {file: _PythonSource(root / file) for file in {read.file for read in reads}}
    by_name: defaultdict[str, list[VariableRead]] = defaultdict(list)
    for read in reads:
        by_name[read.name].append(read)
    options = []
    for name, places in by_name.items():
        default = env.get(name, places[0].default)
        uses = [use for read in dict.fromkeys(places) for use in codes[read.file].uses(read, default)]
        values = [use for use in uses if use not in (_TESTED, _USED)]
        if not default and set(uses) == {_TESTED}:
            values = ["1"]
        if values:
            at = Note(places[0].file, places[0].line, "an environment variable")
            options.append(Option(name, tuple(dict.fromkeys([default, *values])), at))
    return tuple(option for option in options if len(option.values) > 1)


class _PythonSource:
    def __init__(self, path: Path) -> None:
        try:
            tree: ast.AST = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError):
            tree = ast.Module([], [])
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}

    def uses(self, read: VariableRead, default: str) -> Iterator[str]:
        """Values that would make the code go another way than `default` does."""
        here = [node for node in self.parents if isinstance(node, ast.expr) and _spans(node, read.line)]
        lookups = [(node, key) for node in here if (key := _looked_up(node))]
        for node, key in lookups:
            if not isinstance(key, ast.Constant) or key.value == read.name:
                yield from [_TESTED] if isinstance(node, ast.Compare) else self._follow(node, default, set())

    def _follow(self, node: ast.AST, default: str, seen: set[str]) -> Iterator[str]:
        match parent := self.parents.get(node):
            case ast.Attribute(attr=method) if method in _PASSES_ON:
                yield from self._follow(self.parents[parent], default, seen)
            case ast.Call(func=ast.Name(id=function) | ast.Attribute(attr=function)) if function in _AS_NUMBER:
                tests = set(self._follow(parent, default, seen))
                yield _USED if _USED in tests and function == "int" else _opposite(default or "0") or _USED
            case ast.Call(func=ast.Name(id=function)) if function in _PASSES_ON:
                yield from self._follow(parent, default, seen)
            case ast.Call(func=ast.Name(id="bool")) | ast.UnaryOp(op=ast.Not()):
                yield _TESTED
            case ast.If(test=test) | ast.IfExp(test=test) if test is node:
                yield _TESTED
            case ast.BoolOp():
                yield from self._follow(parent, default, seen)
            case ast.Compare(left=left, comparators=[right]):
                yield _against(right if left is node else left, default)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                loads = [each for each in self.parents if isinstance(each, ast.Name) and each.id == name]
                for load in loads:
                    if name not in seen and isinstance(load.ctx, ast.Load):
                        yield from self._follow(load, default, seen | {name})
            case _:
                yield _USED


def _spans(node: ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _looked_up(node: ast.AST) -> ast.expr | None:
    """The name in `getenv(name)`, `environ.get(name)`, `environ[name]` or `name in environ`."""
    match node:
        case ast.Call(func=function, args=[key, *_]) if ast.unparse(function).endswith(("getenv", "environ.get")):
            return key
        case ast.Subscript(value=mapping, slice=key) | ast.Compare(left=key, comparators=[mapping]):
            return key if ast.unparse(mapping).endswith("environ") else None
    return None


def _against(other: ast.expr, default: str) -> str:
    members = other.elts if isinstance(other, ast.Tuple | ast.List | ast.Set) else [other]
    constants = [member.value for member in members if isinstance(member, ast.Constant)]
    if constants == [None]:
        return _TESTED
    if not (values := [str(constant) for constant in constants]):
        return _USED
    if default.lower() in map(str.lower, values):
        return _opposite(default) or ("1" if not default else _TESTED)
    return "1" if "1" in values else values[0]


def _opposite(value: str) -> str:
    other = OPPOSITES.get(value.lower(), "")
    return other.upper() if value.isupper() else other.title() if value.istitle() else other
