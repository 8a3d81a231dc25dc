"""Declarations and uses. There are no types here: only names, shapes and conditions."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Literal, NamedTuple

from everybuild.preprocessor.limits import widen
from everybuild.preprocessor.scan import SourceFile
from everybuild.space import Cond

Words = tuple[str, ...]
UNNAMED = "(unnamed)"
"""In a scope: an unnamed namespace."""
ON_THE_DEVICE = frozenset({"__device__", "__constant__", "__managed__"})
"""The specifiers of a variable in the GPU's memory."""

Sort = Literal[
    "function", "variable", "type", "alias", "enumerator", "namespace", "instantiation", "parameter", "vague"
]
"""A `vague` declaration may or may not declare its name: it excuses a use, and proves nothing."""


class NameScope(NamedTuple):
    names: Words = ()
    c_linkage: bool = False
    in_class: bool = False
    templated: bool = False
    """Inside a class template."""
    known: frozenset[str] = frozenset()
    """The parameters of the enclosing templates."""


class Use(NamedTuple):
    name: str
    line: int
    when: Cond
    form: Literal["name", "member", "qualified"] = "name"
    qualifier: str = ""
    arguments: int | None = None
    """How many, if it is called; -1 if they cannot be counted."""
    template_arguments: Words = ()
    gate: frozenset[str] | None = None
    """If code is generated for it only when some constant conditions hold: the words of those conditions."""
    launch: bool = False
    plain_arguments: Words = ()
    """For each argument, the variable or number that it is, or points into; "" where it is more than that."""


class Assembly(NamedTuple):
    line: int
    when: Cond
    text: str
    constraints: Words
    gate: frozenset[str] | None


@dataclass(eq=False)
class Body:
    """The code that belongs to one declaration."""

    uses: dict[tuple[object, ...], Use] = field(default_factory=dict)
    locals: "dict[tuple[str, int, Cond], Declaration]" = field(default_factory=dict)
    assembly: dict[tuple[int, str, Cond], Assembly] = field(default_factory=dict)

    @cached_property
    def declared(self) -> dict[str, Cond]:
        declared: dict[str, Cond] = {}
        for local in self.locals.values():
            widen(declared, local.name, local.when)
        return declared

    @cached_property
    def outer_uses(self) -> list[Use]:
        """Each use of a name, where no local has that name."""
        declared, outer = self.declared, []
        for use in self.uses.values():
            if use.form != "name" or use.name not in declared:
                outer.append(use)
            elif (free := use.when & ~declared[use.name]).satisfiable():
                outer.append(use._replace(when=free))
        return outer


@dataclass(eq=False)
class Declaration:
    name: str
    sort: Sort
    line: int
    when: Cond
    """Where the name is declared."""
    sure: Cond
    """Where it was also seen to have just this form."""
    scope: NameScope
    specifiers: frozenset[str] = frozenset()
    type: Words = ()
    """Of a variable or an alias, or a function's result."""
    parameters: tuple[Words, ...] = ()
    least_arguments: int = 0
    tail: Words = ()
    """What follows the parameters: `const`, `noexcept`, a constraint."""
    template: Words | None = None
    """Its template parameters; empty for an explicit specialisation."""
    template_arguments: Words = ()
    defines: bool = False
    body: Body = field(default_factory=Body)
    block: int = 0
    """For a local: which pair of braces it stands in."""
    value: Words = ()
    """A constant's initialiser, a bit-field's width, or a class's head."""
    members: "list[Declaration]" = field(default_factory=list)
    """Of a class or an enumeration, and of a typedef that defines one."""

    @property
    def is_template(self) -> bool:
        return bool(self.template) or self.scope.templated

    @property
    def is_inline(self) -> bool:
        return self.scope.in_class or not self.specifiers.isdisjoint(("inline", "constexpr"))

    @property
    def is_constant(self) -> bool:
        """Of a variable. A pointer to constants is none."""
        return "constexpr" in self.specifiers or "const" in takewhile(lambda word: word not in "*>", self.type[::-1])

    @property
    def is_kernel(self) -> bool:
        return self.sort == "function" and "__global__" in self.specifiers

    @property
    def is_internal(self) -> bool:
        return UNNAMED in self.scope.names or ("static" in self.specifiers and not self.scope.in_class)

    @property
    def space(self) -> frozenset[str]:
        """Its execution space."""
        return self.specifiers & {"__host__", "__device__", "__global__"} or frozenset({"__host__"})

    @property
    def is_root(self) -> bool:
        """Whether code is generated for it although nothing in the unit uses it."""
        if self.sort == "instantiation":
            return "extern" not in self.specifiers
        if self.sort == "variable":
            return not (self.is_template or self.scope.in_class or "constexpr" in self.specifiers)
        exported = not (self.is_template or self.is_inline or self.is_internal)
        # Without separable compilation, a device function is generated only for a kernel that calls it.
        return self.sort == "function" and self.defines and exported and self.space != {"__device__"}

    @property
    def signature(self) -> str:
        if self.sort != "function":
            return self.name
        spelled = (" ".join(words).replace(" :: ", "::") for words in self.parameters)
        return f"{self.name}({', '.join(spelled)})"


@dataclass(eq=False)
class Outline:
    """One file, as some units see it. Its scopes start from wherever it is included."""

    file: SourceFile
    declarations: list[Declaration] = field(default_factory=list)
    includes: dict[int, NameScope | None] = field(default_factory=dict)
    """The scope at each #include, by line; None inside a function, a class or an initialiser."""
    macros_used: dict[tuple[str, Cond], Use] = field(default_factory=dict)
    doubtful: dict[str, Cond] = field(default_factory=dict)
    """The words that macros make, where the expansion of those macros was not looked at."""
    problem: str = ""
    """What the file has, if some or all of it could not be made out."""
    seen: dict[object, Declaration] = field(default_factory=dict)

    @cached_property
    def by_name(self) -> dict[str, list[Declaration]]:
        named: dict[str, list[Declaration]] = {}
        for declaration in self.declarations:
            named.setdefault(declaration.name, []).append(declaration)
        return named

    @cached_property
    def declared(self) -> dict[str, Cond]:
        """Where it declares each name, or may."""
        declared = dict(self.doubtful)
        for declaration in self.declarations:
            widen(declared, declaration.name, declaration.when)
        return declared

    @cached_property
    def exports(self) -> list[Declaration]:
        """The definitions that look like strong symbols."""
        defined = (d for d in self.declarations if d.defines and d.sort in ("function", "variable"))
        plain = (
            d for d in defined if not (d.is_template or d.is_inline or d.is_internal or "__shared__" in d.specifiers)
        )
        return [d for d in plain if d.sort == "function" or "extern" in d.specifiers or "const" not in d.type]

    @cached_property
    def offers(self) -> list[Declaration]:
        """The functions that another unit may take from this one."""
        instances = [d for d in self.declarations if d.sort == "instantiation" and d.is_root]
        return [*(d for d in self.exports if d.sort == "function"), *instances]

    @cached_property
    def device_prototypes(self) -> set[str]:
        return {
            d.name for d in self.declarations if d.sort == "function" and not d.defines and d.space == {"__device__"}
        }

    @cached_property
    def virtuals(self) -> dict[str, list[Declaration]]:
        """By class. They are generated with its objects, whether or not anything calls them."""
        virtuals: dict[str, list[Declaration]] = {}
        for d in self.declarations:
            if (
                d.defines
                and d.scope.in_class
                and not {"virtual", "override", "final"}.isdisjoint((*d.specifiers, *d.tail))
            ):
                virtuals.setdefault(d.scope.names[-1].partition("<")[0], []).append(d)
        return virtuals

    @cached_property
    def roots(self) -> list[Declaration]:
        return [declaration for declaration in self.declarations if declaration.is_root]

    @cached_property
    def uses_by_name(self) -> dict[str, list[tuple[Declaration | None, Use]]]:
        """The uses that no local satisfies, each with the declaration whose code it is in."""
        named: dict[str, list[tuple[Declaration | None, Use]]] = {}
        for declaration in self.declarations:
            for use in declaration.body.outer_uses:
                when = use.when & declaration.when
                named.setdefault(use.name, []).append(
                    (declaration, use if when == use.when else use._replace(when=when))
                )
        for use in self.macros_used.values():
            named.setdefault(use.name, []).append((None, use))
        return named
