"""Map a name to the other vendor's, in the way that the project's portability header maps similar names."""

from collections.abc import Iterator

from everybuild.diagnose.code import search, word_pattern
from everybuild.fix.effects import expanded, has_effect
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate, Edit, together
from everybuild.fix.scope import ScopeAt
from everybuild.fix.statements import code_at
from everybuild.outline import UnitSymbols
from everybuild.preprocessor.macros import Macro
from everybuild.space import implies

KINDS = ("undeclared",)
_LEAST_SHARED = 4


def candidates(fault: Fault) -> Iterator[Candidate]:
    uses = {site.subject: site for site in reversed(fault.sites) if site.subject}
    if mapped := [found for use in reversed(uses.values()) if (found := _mapped(fault, use))]:
        yield together(mapped)


def _mapped(fault: Fault, use: EditSite) -> Candidate | None:
    view = fault.view(use)
    failing, scope = fault.within(view, use.block) & fault.surely, ScopeAt(view, use)
    relatives = [
        (EditSite(file, change.line), change.macro)
        for file in view.unit_source.own_files
        for block in file.blocks
        if block.changes and implies(failing, fault.within(view, block))
        for change in block.changes
        if change.macro and change.macro.body
    ]
    relatives.sort(key=lambda relative: -_shared(relative[1].name, use.subject))
    for place, macro in relatives:
        target, line = _renamed(use.subject, macro.name, macro.body[0]), fault.draft.line(place.name, place.line)
        usable = target and _exists(fault, view, target) and scope.lookup(macro.name) and not line.endswith("\\")
        if usable and (definition := _definition(use.subject, target, macro)):
            dropped = _dropped(macro)
            if _drops_an_effect(fault, use.subject, len(dropped)):
                continue
            edit = Edit.before(place.name, place.line + 1, [line.partition("define")[0] + f"define {definition}"])
            review = f"{target} is assumed to do the same as {use.subject}"
            review += f", without the argument {' and '.join(dropped)}" if dropped else ""
            summary = f"map {use.subject} to {target}, as {place} maps {macro.name}"
            return Candidate(summary, (edit,), review=(review,))
    return None


def _drops_an_effect(fault: Fault, name: str, count: int) -> bool:
    """Whether some call of it does work in one of its first arguments, which a macro would never evaluate."""
    unit_sources = [view.unit_source for view in fault.context.views] if count else []
    for hit in search(unit_sources, word_pattern(name), fault.fails):
        code = code_at(fault, site := EditSite(hit.file, hit.line, name))
        for at in (at for at in range(code.size) if code.texts[at : at + 2] == [name, "("]):
            arguments = (code.texts[start:end] for start, end in code.split(at + 2, code.partner[at + 1])[:count])
            if any(has_effect(expanded(code.view, site, words, code.point)) for words in arguments):
                return True
    return False


def _shared(one: str, other: str) -> int:
    """The length of their common start."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _renamed(name: str, old: str, new: str) -> str:
    """What `name` becomes by the change of prefix or suffix that makes `new` of `old`."""
    for step in (1, -1):
        word, before, after = name[::step], old[::step], new[::step]
        shared = _shared(before, after)
        if shared >= _LEAST_SHARED and before[shared:] and word.endswith(before[shared:]):
            return (word.removesuffix(before[shared:]) + after[shared:])[::step]
    return ""


def _exists(fault: Fault, view: UnitSymbols, name: str) -> bool:
    return any((when & fault.surely).satisfiable() for index in view.indexes for when in index.mentions(name))


def _definition(name: str, target: str, relative: Macro) -> str:
    """The text of the new macro. Empty if the relative does more than rename and drop its first arguments."""
    if not relative.takes_arguments:
        return f"{name} {target}" if len(relative.body) == 1 else ""
    dropped = _dropped(relative)
    if dropped + _passed(relative) != relative.parameters:
        return ""
    return f"{name}({', '.join([*dropped, '...'])}) {target}(__VA_ARGS__)"


def _passed(relative: Macro) -> list[str]:
    return [word for word in relative.body[1:] if word not in "(,)"]


def _dropped(relative: Macro) -> list[str]:
    return relative.parameters[: max(len(relative.parameters) - len(_passed(relative)), 0)]
