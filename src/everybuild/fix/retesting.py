"""Edits to the test of an #if, so that its branch is taken in fewer configurations, or in more."""

import re
from collections.abc import Iterator, Sequence

from everybuild.fix.directives import extended, guard_site, joined, retested, test_of
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.fix.scope import ScopeAt
from everybuild.fix.spelling import Demand, Where, bound_warnings, bounds
from everybuild.outline import UnitSymbols
from everybuild.outline.variants import MacroChange
from everybuild.preprocessor.scan import WORD, Block
from everybuild.space import Cond

_COMPARISON = re.compile(r"\b([A-Za-z_]\w*)\s*([<>]=?)\s*(\w+)\b(?!\s*[-+*/(])")
_LIMIT_NAME = re.compile(r"MIN|MAX|REQUIRED|THRESHOLD")
_MAX_MACROS = 12


def reached(fault: Fault, view: UnitSymbols, branch: Block) -> Cond:
    """Where its test is evaluated."""
    earlier = branch.siblings[: branch.siblings.index(branch)]
    taken = fault.space.any(fault.within(view, sibling) for sibling in earlier)
    return fault.within(view, branch.parent or branch) & ~taken


def narrowed(fault: Fault, branch: Block, on: Where, off: Where) -> Iterator[Candidate]:
    """Keep the branch where `on` holds, and skip it where `off` does."""
    if not test_of(branch):
        for earlier in branch.siblings[-2::-1]:
            if fault.presence(earlier).satisfiable():  # else it is for a platform of which nothing is known
                yield from widened(fault, earlier, off, on)
        return

    def not_taken(view: UnitSymbols) -> Cond:
        return off(view) | (reached(fault, view, branch) & ~fault.within(view, branch))

    if (demand := Demand(fault, guard_site(branch), on, off)).is_open:
        yield from _corrected(branch, Demand(fault, demand.site, on, not_taken))
        yield from _extended(branch, demand, "&&", "tighten")


def widened(fault: Fault, branch: Block, on: Where, off: Where, hints: Sequence[str] = ()) -> Iterator[Candidate]:
    """Also take the branch where `on` holds, but still not where `off` does."""
    if not test_of(branch):
        for earlier in branch.siblings[:-1]:

            def taken(view: UnitSymbols, earlier: Block = earlier) -> Cond:
                return fault.within(view, earlier)

            yield from narrowed(fault, earlier, lambda v: taken(v) & off(v), lambda v: taken(v) & on(v))
        return
    if (demand := Demand(fault, guard_site(branch), on, off)).is_open:
        yield from _corrected(branch, Demand(fault, demand.site, lambda v: on(v) | fault.within(v, branch), off))
        yield from _extended(branch, demand, "||", "widen", hints)


def _extended(
    branch: Block, demand: Demand, operator: str, verb: str, hints: Sequence[str] = ()
) -> Iterator[Candidate]:
    if not (test := demand.spelled(hints)):
        return
    old = test_of(branch)
    # A macro may expand to `a || b` with no parentheses of its own.
    meant = demand.truth(f"({old}) {operator} ({test})")
    forms = [(old, test), (f"({old})", test), (f"({old})", f"({test})")]
    old, test = next((form for form in forms if demand.truth(extended(form[0], operator, form[1])) == meant), forms[-1])
    whole, added = extended(old, operator, test), joined(["1", test], operator).removeprefix("1 ")
    summary = f"{verb} the guard at {demand.site} with `{added}`"
    review = bound_warnings(demand.fault, demand.scopes, test)
    yield Candidate(summary, retested(demand.fault, branch, whole), review=review)


def _corrected(branch: Block, demand: Demand) -> Iterator[Candidate]:
    """Change the bound of one comparison: in the guard itself, or in a macro of the project's that it expands."""
    fault, test = demand.fault, test_of(branch)
    macros = _own_macros(demand.scopes[0], test)
    texts = {"": test} | {name: change.macro.text for name, change in macros.items() if change.macro}
    for holder, text in texts.items():
        for found in _COMPARISON.finditer(text):
            name, operator, old = found.groups()
            if not (old[0].isdigit() or old in macros):
                continue
            for bound in bounds(fault, demand.scopes, name):
                new, wanted = _named(demand, macros.get(old), bound), ">=" if operator[0] == ">" else "<"
                target, before, after = holder, found[0], f"{name} {wanted} {new}"
                if operator == wanted and old in macros and _is_a_limit(old, texts[old]):
                    target, before, after = old, texts[old].strip(), new
                changed = texts[target].replace(before, after, 1)
                scopes = [ScopeAt(view, demand.site, {target: changed}) for view in demand.views]
                if demand.is_met(demand.truth(test if target else changed, scopes)):
                    site = _site_of(macros[target]) if target else demand.site
                    edits = _replaced(fault, site, before, after) if target else retested(fault, branch, changed)
                    review = bound_warnings(fault, demand.scopes, f"{name} {wanted} {bound}")
                    yield Candidate(f"correct `{before}` to `{after}` at {site}", edits, EditRank.CORRECTS, review)
                    break


def _own_macros(scope: ScopeAt, test: str) -> dict[str, MacroChange]:
    """The macros that a test expands, and that the project defines in one place."""
    found: dict[str, MacroChange] = {}
    pending = WORD.findall(test)
    while pending and len(found) < _MAX_MACROS:
        changes = scope.changes(name := pending.pop(0))
        if name not in found and len(changes) == 1:
            macro, _, file, _ = changes[0]
            if macro and not macro.takes_arguments and file and file.name:
                found[name] = changes[0]
                pending += WORD.findall(macro.text)
    return found


def _is_a_limit(name: str, body: str) -> bool:
    """Whether a macro may get another value, as `MIN_ARCH` may. For `PASCAL`, the comparison must change instead."""
    return body.strip().isidentifier() or _LIMIT_NAME.search(name) is not None


def _named(demand: Demand, old: MacroChange | None, bound: int) -> str:
    """The project's name for a number, if the old bound had a name."""
    beside = (change.macro for block in (old.file.blocks if old and old.file else ()) for change in block.changes)
    names = (macro.name for macro in beside if macro and macro.text.strip() == str(bound))
    facts = (name for name in names if not _LIMIT_NAME.search(name) and demand.scopes[0].lookup(name))
    return next(facts, str(bound))


def _site_of(change: MacroChange) -> EditSite:
    assert change.file
    return EditSite(change.file, change.line)


def _replaced(fault: Fault, site: EditSite, before: str, after: str) -> tuple[Edit, ...]:
    line = fault.draft.line(site.name, site.line)
    pattern = r"(?<!\w)" + r"\s*".join(map(re.escape, before.split())) + r"(?!\w)"
    return (Edit.of_line(site.name, site.line, re.sub(pattern, after, line, count=1)),)
