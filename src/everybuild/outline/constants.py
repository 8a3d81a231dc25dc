"""The values of plain integer constants, in all configurations at once.

A constant is much like a macro, and a `constexpr` function of one `return` like a macro with parameters. So the
preprocessor's arithmetic does the work. Whatever it does not know has no value.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations

from everybuild.outline.records import Declaration, Expression, Role, Words
from everybuild.outline.symbols import UnitSymbols
from everybuild.outline.tokens import CLASS_KEYS, QUALIFIERS, SPECIFIERS
from everybuild.preprocessor.arithmetic import Malformed
from everybuild.preprocessor.expand import ScopeWithoutCompiler, truth
from everybuild.preprocessor.limits import Unmodelled
from everybuild.preprocessor.macros import Macro, MacroEntry, assigned
from everybuild.space import Cond, unite

Bindings = Mapping[str, Words]
"""The argument of each parameter of a template."""

_SIZE = "__size_of_"
_INTEGER = r"(?:(?:const|unsigned|signed|int|long|bool|auto|std|::|size_t|u?int(?:32|64)_t) ?)+"
_CAST = re.compile(rf"static_cast < {_INTEGER}>|\( {_INTEGER}\)(?= [\w(])")
_SCALARS = {"char": 1, "bool": 1, "short": 2, "half": 2, "bfloat16": 2, "int": 4, "float": 4, "long": 8, "double": 8}
_VECTOR = re.compile(rf"(?:__)?(?:nv_)?u?({'|'.join(_SCALARS)})(?:long)?([1-4]?)")
_NO_PART_OF_A_SIZE = QUALIFIERS | SPECIFIERS | CLASS_KEYS | {"std", "::", "signed"}


class Constants(ScopeWithoutCompiler):
    """Evaluates expressions in the code of one declaration."""

    def __init__(self, view: UnitSymbols, owner: Declaration | None, bindings: Bindings | None = None) -> None:
        self.view, self.owner, self.bindings = view, owner, bindings or {}
        self._unknown, self._adds_members = view.space.false, False

    def values(self, words: Sequence[str]) -> dict[int, Cond]:
        return self._evaluated(_text(words), adds_members=False)

    def least_size(self, types: Sequence[Words]) -> dict[int, Cond]:
        """The bytes that objects of these types take together, without padding."""
        return self._evaluated(" + ".join(map(_size, types)), adds_members=True)

    def _evaluated(self, text: str, adds_members: bool) -> dict[int, Cond]:
        self._unknown, self._adds_members, values = self.view.space.false, adds_members, dict[int, Cond]()
        with suppress(Unmodelled, Malformed):
            for number, where in truth(self, text, self.view.passes.whole).items():
                if number and (known := where & ~self._unknown).satisfiable():
                    unite(values, number[0], known)
        return values

    def _definitions(self, name: str) -> Iterator[tuple[Cond, str]]:
        if name.startswith(_SIZE):
            yield from ((when, f"{name} ({text})") for when, text in self._sizes(name.removeprefix(_SIZE)))
        elif name in self.bindings:
            yield self.view.space.true, f"{name} ({_text(self.bindings[name])})"
        elif self.owner and name in self.owner.body.declared:
            locals_ = [local for local in self.owner.body.locals.values() if local.name == name]
            if len({local.block for local in locals_}) == 1 and all(map(_is_integer, locals_)):
                yield from ((each.when, f"{name} ({_text(each.words)})") for each in _own(self.owner, "value", name))
        elif not self.owner or name not in self.owner.scope.known:
            for declaration in filter(_is_integer, self._declarations(name)):
                yield from ((e.when, f"{name} ({_text(e.words)})") for e in _own(declaration, "value", name))
                yield from ((e.when, _as_macro(declaration, e)) for e in _own(declaration, "result", name))

    def _declarations(self, name: str) -> list[Declaration]:
        """None if the name may mean several things."""
        found = [placed.declaration for placed in self.view.own(name)]
        is_one = len({(d.scope.names, d.sort, d.parameters) for d in found}) == 1
        return found if is_one and not any(d.is_template for d in found) else []

    def _sizes(self, name: str) -> Iterator[tuple[Cond, str]]:
        if name in self.bindings:
            yield self.view.space.true, _size(self.bindings[name])
        elif self.owner and (name in self.owner.scope.known or name in self.owner.body.declared):
            return
        elif not self.view.own(name) and (size := _built_in_size(name)):
            yield self.view.space.true, str(size)
        for declaration in self._declarations(name) if name not in self.bindings else ():
            fields = [d for d in declaration.members if d.sort == "variable" and "static" not in d.specifiers]
            if declaration.sort == "alias" and declaration.type:
                yield declaration.sure, _size(declaration.type)
            elif self._adds_members and declaration.value[:1] in (("struct",), ("class",)):
                yield from self._sum([d for d in fields if d.scope.names[-1] == name and not d.value], declaration.sure)

    def _sum(self, fields: Sequence[Declaration], where: Cond) -> Iterator[tuple[Cond, str]]:
        if not where.satisfiable():
            return
        if (
            split := next(
                (d.sure for d in fields if (where & d.sure).satisfiable() and (where & ~d.sure).satisfiable()), None
            )
        ) is not None:
            yield from (*self._sum(fields, where & split), *self._sum(fields, where & ~split))
        else:
            yield where, " + ".join(["0", *(_size(d.type) for d in fields if (where & d.sure).satisfiable())])

    # The remaining methods are the interface that the macro expander needs.

    def lookup(self, name: str) -> MacroEntry[Macro] | None:
        entry: MacroEntry[Macro] | None = None
        for when, definition in self._definitions(name):
            entry = assigned(entry, when, Macro(definition))
        changes = self.view.changes(name)
        # The order of a macro's definitions is not known here, so only those count that exclude each other.
        if not any((a.when & b.when).satisfiable() for a, b in combinations(changes, 2)):
            for change in changes:
                entry = assigned(entry, change.when, change.macro and Macro(_from_macro(change.macro)))
        return entry

    def undefined(self, name: str, where: Cond) -> None:
        self._unknown |= where


def _own(declaration: Declaration, role: Role, name: str) -> list[Expression]:
    return [each for each in declaration.body.expressions if (each.role, each.name) == (role, name)]


def _from_macro(macro: Macro) -> str:
    parameters = f"({', '.join(macro.parameters)})" if macro.takes_arguments else ""
    return f"{macro.name}{parameters} {_text(macro.body)}"


def _is_integer(declaration: Declaration) -> bool:
    return re.fullmatch(_INTEGER, " ".join(declaration.type)) is not None


def _as_macro(function: Declaration, result: Expression) -> str:
    parameters = list(dict.fromkeys(local.name for local in function.body.locals.values() if local.sort == "parameter"))
    words = [f"({word})" if word in parameters else word for word in result.words]
    return f"{function.name}({', '.join(parameters)}) ({_text(words)})"


def _text(words: Sequence[str]) -> str:
    text = (
        " ".join({"true": "1", "false": "0"}.get(word, word) for word in words)
        .replace("> >", ">>")
        .replace("> =", ">=")
    )
    text = re.sub(r"sizeof \( ([^()]*) \)", lambda found: _size(found[1].split()), text)
    return re.sub(r"(?:\w+ )?:: ", "", _CAST.sub("", text))


def _size(type_: Sequence[str]) -> str:
    """An expression for the size of a type."""
    head, *extents = re.split(r" ?\[ ", " ".join(word for word in type_ if word not in _NO_PART_OF_A_SIZE))
    words = head.split()
    name = "long" if "*" in words[-1:] else "_".join(dict.fromkeys(w for w in words if w != "unsigned")) or "int"
    factors = (f"({_text(extent.removesuffix(' ]').split())})" for extent in extents)
    return f"({' * '.join([_SIZE + name if name.isidentifier() else _SIZE, *factors])})"


def _built_in_size(name: str) -> int:
    if found := re.fullmatch(r"u?int(\d+)_t", name):
        return int(found[1]) // 8
    found = _VECTOR.fullmatch("long" if name == "size_t" else name)
    return _SCALARS[found[1]] * int(found[2] or 1) if found else 0
