"""Widen the guard of a declaration, a definition or an include, so that it is available wherever it is used."""

import re
from collections.abc import Iterator
from dataclasses import replace

from everybuild.fix.directives import branches_around, guard_site, test_of
from everybuild.fix.effects import is_inert, is_stub
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.fix.retesting import reached, widened
from everybuild.fix.statements import code_at, lines_at
from everybuild.model.report import DeclaredHere
from everybuild.outline import Declaration, UnitSymbols
from everybuild.preprocessor.scan import WORD, Block, SourceFile
from everybuild.space import Cond

KINDS = ("undeclared", "no-matching-overload", "undefined-symbol")
_MAX_PROVIDERS = 4
_MAX_FILES = 4


def candidates(fault: Fault) -> Iterator[Candidate]:
    for use in fault.sites[:1]:
        hints = [test_of(branch) for branch in branches_around(use.block)]
        for provider in list(dict.fromkeys(_providers(fault, use)))[:_MAX_PROVIDERS]:
            for branch in branches_around(provider.block):
                yield from _opened(fault, provider, branch, hints)


def _providers(fault: Fault, use: EditSite) -> Iterator[EditSite]:
    """What gives the name to other configurations, or the #include that leads there."""
    view, linking = fault.view(use), fault.kind == "undefined-symbol"
    arguments = set(re.findall(r"\w+", " ".join(re.findall(r"<(.*)>", fault.finding.subject.partition("(")[0]))))
    own = [
        site
        for site, declaration in fault.declarations(use.subject)
        if (not linking or declaration.defines or declaration.sort == "instantiation")
        and (not linking or arguments.issuperset(WORD.findall(" ".join(declaration.template_arguments))))
    ]
    changes = [change for change in view.changes(use.subject) if change.macro]
    own += [EditSite(change.file, change.line) for change in changes if change.file and change.file.name]
    own += [site for note in fault.finding.related if isinstance(note, DeclaredHere) and (site := fault.site(note))]
    own = [site for site in own if fault.views(site.file)]
    yield from (site for site in own if (fault.surely & ~fault.presence(site.block)).satisfiable())
    files = [site.file for site in own] or [block.file for block, _ in view.foreign_blocks(use.subject)]
    for file in list(dict.fromkeys(files))[: 0 if linking else _MAX_FILES]:
        yield from _includes(view, file, fault.surely, set())


def _includes(view: UnitSymbols, file: SourceFile, missing: Cond, met: set[SourceFile]) -> Iterator[EditSite]:
    if file not in met and (missing & ~view.blocks(file).get(file.body, view.space.false)).satisfiable():
        met.add(file)
        for inclusion in view.includers(file):
            if inclusion.block.file.name and branches_around(inclusion.block):
                yield EditSite(inclusion.block.file, inclusion.line)
            yield from _includes(view, inclusion.block.file, missing, met)


def _opened(fault: Fault, provider: EditSite, branch: Block, hints: list[str]) -> Iterator[Candidate]:
    def missing(view: UnitSymbols) -> Cond:
        return reached(fault, view, branch if test_of(branch) else branch.siblings[0]) & ~fault.within(view, branch)

    def on(view: UnitSymbols) -> Cond:
        return missing(view) & fault.surely

    def off(view: UnitSymbols) -> Cond:
        return missing(view) & ~fault.perhaps

    if any(on(view).satisfiable() for view in fault.views(provider.file)):
        # Taking configurations from another branch would change what they mean, unless a bound was wrong.
        others = [sibling for sibling in branch.siblings if sibling is not branch and (sibling.texts or sibling.items)]
        takes = any((fault.presence(sibling) & fault.surely).satisfiable() for sibling in others)
        yield from (c for c in widened(fault, branch, on, off, hints) if c.rank == EditRank.CORRECTS or not takes)
        if branch is provider.block and (hoisted := _hoisted(fault, provider, branch)):
            needless = any(off(view).satisfiable() for view in fault.views(provider.file))
            yield replace(hoisted, rank=EditRank.LEAVES_OUT) if needless else hoisted


def _hoisted(fault: Fault, provider: EditSite, branch: Block) -> Candidate | None:
    """Take it out of the conditional: above it, or below if it comes last, as when an `#endif` is too late."""
    if not (lines := lines_at(fault, provider)):
        return None
    name, draft = provider.name, fault.draft
    opening, closing = guard_site(branch.siblings[0]).line, branch.siblings[-1].last + 1
    before, after = range(branch.first, lines.start), range(lines.stop, closing)
    is_first, is_last = (all(draft.is_blank(name, number) for number in part) for part in (before, after))
    if is_first and is_last and len(branch.siblings) == 1:
        edits = Edit(name, opening, branch.first), Edit(name, closing, closing + 1)
        return Candidate(f"remove the guard at {name}:{opening}, since every configuration uses the code in it", edits)
    if is_last:
        gap = lines.start - draft.is_blank(name, lines.start - 1)
        edits = Edit.before(name, gap, [draft.line(name, closing)]), Edit(name, lines.stop, closing + 1)
        return Candidate(f"move the #endif at {name}:{closing} above line {lines.start}", edits)
    code = code_at(fault, provider)
    at = code.find(provider) or 0
    is_local = any(body.opener < at < body.end for body in code.bodies)
    words = code.words(span) if (span := code.statement(provider)) else []
    declared = next((d for place, d in fault.declarations(provider.subject) if place == provider), None)
    is_variable = is_local or (declared is not None and declared.sort == "variable")
    # It would be initialised before the code that it follows today, or change its place in a class.
    if not is_first and is_variable and not _is_literal(words, declared):
        return None
    moved = [draft.line(name, number) for number in lines]
    edits = Edit.before(name, opening, moved), Edit(name, lines.start, lines.stop)
    review = (f"{provider} is now compiled in every configuration, and before line {opening}",)
    return Candidate(f"move {provider} above the guard at line {opening}", edits, review=review)


def _is_literal(words: list[str], declared: Declaration | None) -> bool:
    if declared and declared.scope.in_class:
        return False
    return "constexpr" in words or (is_inert(words) and is_stub(words, ()))
