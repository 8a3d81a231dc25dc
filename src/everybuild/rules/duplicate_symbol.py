"""Two translation units of one link define the same symbol.

Typically a header defines a kernel or a function that is not a template, or an explicit specialisation, and
an option makes a second unit include it.
A `__device__` variable collides only under separable compilation. Make the definition `static` or a template, or move
it to one source file. `inline __global__` causes a warning, which `-Werror=all-warnings` makes an error.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import Final

from everybuild.model import Note, Phase, Target
from everybuild.outline import Placed, UnitSymbols, note_at
from everybuild.rules.context import Context, Suspect
from everybuild.rules.linking import members_of, strong_definitions, where_archive, where_flag
from everybuild.space import Cond

KIND: Final = "duplicate-symbol"

_MAX_COMPARED = 40


def suspects(context: Context) -> Iterator[Suspect]:
    project = context.project
    definitions_of = cache(lambda view: list(strong_definitions(view)))
    for link in context.links:
        strict = ~where_archive(project, link) & ~where_flag(project, link, "allow-multiple-definition", "muldefs")
        if not (link.when & strict).satisfiable():
            continue
        by_symbol: defaultdict[object, list[tuple[UnitSymbols, Placed, Cond]]] = defaultdict(list)
        for name, member in members_of(project, link).objects.items():
            if view := context.symbol_index.views.get(name):
                for placed, when in definitions_of(view):
                    by_symbol[_symbol(placed)].append((view, placed, when & member & strict))
        for definitions in by_symbol.values():
            for (one, first, a), (other, second, b) in combinations(definitions[:_MAX_COMPARED], 2):
                if one is not other and (a & b).satisfiable():
                    yield _suspect(link, {one: first, other: second}, a & b)


def _symbol(placed: Placed) -> object:
    d = placed.declaration
    return (d.name,) if placed.c_linkage else (placed.names, d.name, d.parameters, d.template_arguments, d.tail)


def _suspect(link: Target, definitions: dict[UnitSymbols, Placed], when: Cond) -> Suspect:
    related: list[Note] = []
    for view, placed in definitions.items():
        includes = [i for i in view.includers(placed.outline.file) if (i.when & when).satisfiable()]
        related += [note_at(i.block.file, i.line, "included here") for i in includes if i.block.file.name][:1]
        related.append(placed.note("also defined here"))
    first, _ = definitions.values()
    message = f"{'::'.join((*first.names, first.declaration.signature))} is defined in more than one object file"
    name, units = first.declaration.name, tuple(view.unit.name for view in definitions)
    return Suspect(KIND, message, first.note(), when, link, name, tuple(related), Phase.LINK, units=units)
