"""A model of the link: which units each target has under which options, and what each of them exports."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from everybuild.model import Project, Target
from everybuild.outline import Declaration, Placed, UnitSymbols
from everybuild.outline.records import ON_THE_DEVICE, UNNAMED
from everybuild.space import Cond, unite
from everybuild.toolchains.arguments import is_archiver


@dataclass
class Members:
    """The translation units of a link, by name, each with the condition under which it is an input."""

    objects: dict[str, Cond] = field(default_factory=dict)
    archived: dict[str, Cond] = field(default_factory=dict)
    """In static libraries: linked only if something needs them."""
    shared: dict[str, Cond] = field(default_factory=dict)

    def every(self) -> dict[str, Cond]:
        united = dict(self.objects)
        for name, when in (*self.archived.items(), *self.shared.items()):
            unite(united, name, when)
        return united


def where_flag(project: Project, link: Target, *flags: str) -> Cond:
    has = (v.when for v in link.cases if any(flag in " ".join(v.command.argv).replace(",", " ") for flag in flags))
    return project.space.any(has)


def where_archive(project: Project, link: Target) -> Cond:
    return project.space.any(case.when for case in link.cases if is_archiver(case.command.argv[0]))


def members_of(project: Project, link: Target) -> Members:
    members, inputs = Members(), dict[str, Cond]()
    for case in link.cases:
        for name in case.inputs:
            unite(inputs, name, case.when & link.takes.get(name, case.when))
    for name, when in inputs.items():
        target = project.targets[name]
        if target.source:
            unite(members.objects, name, when)
            continue
        archive = where_archive(project, target)
        for unit, where in members_of(project, target).every().items():
            unite(members.archived, unit, where & when & archive)
            unite(members.shared, unit, where & when & ~archive)
    return members


def separable(view: UnitSymbols) -> Cond:
    """Where device code is linked across units."""
    return view.space.in_any_pass(view.defined("__CUDACC_RDC__") | view.defined("__CLANG_RDC__"))


def strong_definitions(view: UnitSymbols) -> Iterator[tuple[Placed, Cond]]:
    """The definitions that collide if another unit has them too, each with its configurations."""
    space = view.space
    for outline in view.outlines:
        for placed in view.placed(outline, outline.exports):
            declaration = placed.declaration
            if UNNAMED in placed.names or any(_prevents_collision(declaration, d) for d in view.own(declaration.name)):
                continue
            when = space.in_pass(declaration.sure, 0)
            if declaration.sort == "variable" and declaration.specifiers & ON_THE_DEVICE:
                when = space.in_any_pass(declaration.sure) & separable(view)
            elif declaration.space == {"__device__"}:  # nvcc gives it a host symbol too, and clang does not
                when &= ~space.in_any_pass(view.defined("__clang__")) | separable(view)
            yield placed, when


def c_linkage(view: UnitSymbols, name: str) -> Cond:
    """The configurations in which a unit's symbol for a function is its plain name."""
    plain = (placed.declaration for placed in view.own(name) if placed.c_linkage)
    declared = view.space.any(d.when if d.linkage_given is None else d.when & d.linkage_given for d in plain)
    return view.space.in_pass((declared | ~view.defined("__cplusplus")) & view.passes.whole, 0)


def _prevents_collision(definition: Declaration, other: Placed) -> bool:
    """Whether another declaration of the name makes the definition inline, weak or internal."""
    if definition.template == () and other.declaration.is_template:  # a specialisation is not inline by its template
        return other.declaration.is_internal
    return not other.declaration.specifiers.isdisjoint(("inline", "weak")) or other.declaration.is_internal
