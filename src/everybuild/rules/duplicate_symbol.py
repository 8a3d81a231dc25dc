"""Two units of one link define the same symbol.

Typically a header defines a kernel or a function that is not a template, and an option makes a second unit include it.
A `__device__` variable collides only under separable compilation. Make the definition `static` or a template, or move
it to one source file. `inline __global__` draws a warning that `-Werror=all-warnings` makes an error.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import Final

from everybuild.model import Note, Phase, Target
from everybuild.outline import Placed, UnitSymbols
from everybuild.rules.context import Context, Suspect, note_at
from everybuild.rules.linking import members_of, strong_definitions, where_archive, where_flag
from everybuild.space import Cond

KIND: Final = "duplicate-symbol"

_MAX_COMPARED = 40


def suspects(context: Context) -> Iterator[Suspect]:
    project = context.project
    definitions_of = cache(lambda view: list(strong_definitions(view)))
    for link in context.links:
        strict = ~where_archive(project, link) & ~where_flag(project, link, "allow-multiple-definition", "muldefs")
        by_symbol: defaultdict[object, list[tuple[UnitSymbols, Placed, Cond]]] = defaultdict(list)
        for name, member in members_of(project, link).objects.items() if (link.when & strict).satisfiable() else ():
            if view := context.symbol_index.views.get(name):
                for placed, when in definitions_of(view):
                    by_symbol[_symbol(placed)].append((view, placed, when & member & strict))
        for definitions in by_symbol.values():
            for (one, first, a), (other, second, b) in combinations(definitions[:_MAX_COMPARED], 2):
                if one is not other and (a & b).satisfiable():
                    yield _suspect(link, (one, first), (other, second), a & b)


def _symbol(placed: Placed) -> object:
    d = placed.declaration
    return (d.name,) if placed.c_linkage else (placed.names, d.name, d.parameters, d.template_arguments, d.tail)


def _suspect(
    link: Target, first: tuple[UnitSymbols, Placed], second: tuple[UnitSymbols, Placed], when: Cond
) -> Suspect:
    declaration, file = first[1].declaration, first[1].outline.file
    related: list[Note] = []
    for view, placed in (first, second):
        includes = [
            i for i in view.includers(placed.outline.file) if (i.when & when).satisfiable() and i.block.file.name
        ]
        related += [note_at(inclusion.block.file, inclusion.line, "included here") for inclusion in includes[:1]]
        related.append(note_at(placed.outline.file, placed.declaration.line, "also defined here"))
    message = f"{'::'.join((*first[1].names, declaration.signature))} is defined in more than one object file"
    at = note_at(file, declaration.line)
    units = (first[0].unit.name, second[0].unit.name)
    return Suspect(KIND, message, at, when, link, declaration.name, tuple(related), Phase.LINK, units=units)
