"""The instances of a function whose constants can be evaluated: itself, or a template with explicit arguments."""

from collections.abc import Iterator
from typing import NamedTuple

from everybuild.model import Note
from everybuild.outline import Declaration, UnitSymbols, note_at
from everybuild.outline.constants import Constants
from everybuild.outline.records import Words
from everybuild.outline.tokens import is_name
from everybuild.rules.context import Context
from everybuild.space import Cond

_MOST_VIEWS = 8


class Instance(NamedTuple):
    """Code that a unit compiles, with what its constants need."""

    constants: Constants
    when: Cond
    sure: bool
    related: tuple[Note, ...] = ()


def instances_of(context: Context, views: list[UnitSymbols], function: Declaration) -> Iterator[Instance]:
    if not function.is_template:
        yield Instance(Constants(views[0], function), function.when, True)
    elif function.template and function.sort == "function" and not function.scope.templated:
        for view in views[:_MOST_VIEWS]:
            context.checkpoint()
            yield from _of_template(view, function)


def _of_template(view: UnitSymbols, template: Declaration) -> Iterator[Instance]:
    names = [_parameter(words) for words in _split(template.template or ())]
    alike = [placed.declaration for placed in view.own(template.name) if placed.declaration.sort == "function"]
    is_alone = all(d.parameters == template.parameters and d.template == template.template for d in alike)
    for placed in (each for each in view.own(template.name) if each.declaration.sort == "instantiation"):
        if placed.declaration.is_root:
            arguments = _split(placed.declaration.template_arguments)
            constants = Constants(view, template, dict(zip(names, arguments, strict=False)))
            yield Instance(
                constants, placed.declaration.sure & template.when, is_alone, (placed.note("instantiated here"),)
            )
    for outline in view.outlines:
        for caller, use in outline.uses_by_name.get(template.name, ()):
            # An argument that names a local of the caller would be looked up in the wrong function.
            if caller and not caller.is_template and use.template_arguments:
                arguments = _split(_resolved(Constants(view, caller), use.template_arguments))
                constants = Constants(view, template, dict(zip(names, arguments, strict=False)))
                related = (note_at(outline.file, use.line, "instantiated here"),)
                yield Instance(constants, use.when & template.when, is_alone and use.gate is None, related)


def _resolved(caller: Constants, words: Words) -> Words:
    """With the caller's own constants as numbers. One that varies gets a name that nothing has."""

    def resolved(word: str) -> str:
        if not caller.owner or word not in caller.owner.body.declared:
            return word
        return str(*values) if len(values := list(caller.values([word]))) == 1 else f"__local_{word}"

    return tuple(map(resolved, words))


def _split(words: Words) -> list[Words]:
    parts: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += (word in ("(", "<")) - (word in (")", ">"))
        if word == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(word)
    return list(map(tuple, parts))


def _parameter(words: Words) -> str:
    head = words[: words.index("=")] if "=" in words else words
    return head[-1] if head and is_name(head[-1]) and "..." not in head else ""
