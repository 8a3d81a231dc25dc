"""Include a header that only some configurations get through another, or none; or keep one from being read twice."""

import os
import re
from collections.abc import Iterator
from itertools import combinations

from everybuild.fix.directives import branches_around
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.fix.statements import continued
from everybuild.outline import UnitSymbols
from everybuild.preprocessor.providers import headers_declaring, qualifier_in
from everybuild.preprocessor.scan import WORD, SourceFile
from everybuild.space import Cond, implies

KINDS = ("undeclared", "redefinition")
_INTERNAL = re.compile(r"(^|/)(bits|crt|\w*detail\w*|internal|_\w*)[/.]|\.(inl|tcc)$|(^|/)_")
_MAX_FILES = 8
_MAX_HEADERS = 2


def candidates(fault: Fault) -> Iterator[Candidate]:
    for site in fault.sites[:1]:
        yield from _included(fault, site) if fault.kind == "undeclared" else _once(fault, site)


def _once(fault: Fault, site: EditSite) -> Iterator[Candidate]:
    entries = {(i.block, i.line) for i in fault.view(site).includers(site.file) if (i.when & fault.fails).satisfiable()}
    is_guarded = any(not isinstance(item, list) and item.kind == "once" for item in site.file.body.items)
    if len(entries) > 1 and not is_guarded and site.block is site.file.body and not _is_a_template(fault, site):
        first = next(number for number, text in enumerate(site.file.lines, 1) if text.strip())
        edit = Edit.before(site.name, first, ["#pragma once", ""])
        yield Candidate(f"add `#pragma once` to {site.name}", (edit,), EditRank.CORRECTS)


def _is_a_template(fault: Fault, site: EditSite) -> bool:
    """Whether a file may be included once for each definition of some macro, and give different code each time."""
    tests = (word for block in site.file.blocks if block.guard for word in WORD.findall(block.guard.text))
    for word in {*site.file.words, *tests}:
        changes = [change for change in fault.view(site).changes(word) if change.file and change.file.name]
        if any((a.when & b.when).satisfiable() for a, b in combinations(changes, 2)):
            return True
    return False


def _included(fault: Fault, site: EditSite) -> Iterator[Candidate]:
    view, name = fault.view(site), site.subject
    holding = list(dict.fromkeys(block.file for block, _ in view.foreign_blocks(name)))[:_MAX_FILES]
    declaring = [placed.outline.file for placed in (*view.own(name), *view.foreign(name, holding))]
    declaring += [change.file for change in view.changes(name) if change.macro and change.file]
    failing = fault.surely & fault.within(view, site.block)
    absent = [file for file in declaring if (failing & ~_entered(view, file)).satisfiable()]
    spelled = dict.fromkeys(_spelling(view, file, site.file, set()) for file in absent)
    own = bool(fault.declarations(name)) or any(change.file and change.file.name for change in view.changes(name))
    spelled = dict.fromkeys([*([] if own else _from_the_headers(view, site, failing)), *spelled])
    headers = [header for header in spelled if header and _is_found(view, header, failing)]
    for header in headers[:_MAX_HEADERS]:
        edit = Edit.before(site.name, below_includes(fault, site, header[0]), [f"#include {header}"])
        # Where this file already includes it under a guard, it is better to fix that guard.
        is_guarded = any(header in text for text in site.file.lines)
        review = (f"{site.name} now sees all the macros and overloads of {header}",)
        rank = EditRank.LEAVES_OUT if is_guarded else EditRank.KEEPS
        yield Candidate(f"include {header} in {site.name}", (edit,), rank, review)


def below_includes(fault: Fault, site: EditSite, bracket: str = "#") -> int:
    """The line after the file's last plain #include above the site, if possible one with this bracket."""
    includes = [EditSite(site.file, number) for number in range(1, site.line)]
    includes = [place for place in includes if place.is_include and not branches_around(place.block)]
    alike = [place for place in includes if bracket in place.code] or includes
    return continued(fault, alike[-1]).stop if alike else _top(site)


def _from_the_headers(view: UnitSymbols, site: EditSite, failing: Cond) -> list[str]:
    """The standard or toolkit header of a name, also one that no configuration includes."""
    qualifier = qualifier_in(site.code, site.subject)
    if re.search(rf"(?:\.|->)\s*{re.escape(site.subject)}\b", site.code):
        return []
    paths = [path for path, when in view.passes.paths if (when & failing).satisfiable()][:1]
    found = [header for path in paths for header in headers_declaring(path.folders, qualifier, site.subject)][:1]
    included = {os.path.basename(each.file.path) for each in view.unit_source.inclusions if implies(failing, each.when)}
    return [f"<{header}>" for header in found if os.path.basename(header) not in included or qualifier]


def _entered(view: UnitSymbols, file: SourceFile) -> Cond:
    """Where a unit includes a file of this name, since each toolkit has its own."""
    name, indexes = os.path.basename(file.path), view.indexes
    files = (item for index in indexes for item in index.files.items() if os.path.basename(item[0].path) == name)
    return view.space.any(blocks[other.body] for other, blocks in files)


def _is_found(view: UnitSymbols, header: str, where: Cond) -> bool:
    if header[0] == '"' or not view.unit_source.walker:
        return True
    found = view.unit_source.walker.search.header(header[1:-1], None, None, quoted=False)
    return not (found.get(None, view.space.false) & where).satisfiable()


def _top(site: EditSite) -> int:
    """The first line below the opening comment and the include guard."""
    opening = re.compile(r"\s*$|\s*#\s*pragma\s+once")
    first = next(number for number, text in enumerate(site.file.lines, 1) if not opening.match(text))
    guard = site.file.body.inner(first + 1)
    return first + 2 if guard.parent and not branches_around(guard) else first


def _spelling(view: UnitSymbols, file: SourceFile, user: SourceFile, met: set[SourceFile]) -> str:
    """The nearest public header on the way to a file, as it is included elsewhere."""
    met.add(file)
    for inclusion in view.includers(file):
        items = (item for item in inclusion.block.items if not isinstance(item, list))
        text = next((item.text for item in items if item.line == inclusion.line), "")
        if file.name and text.startswith('"'):
            beside = os.path.join(os.path.dirname(inclusion.block.file.path), text.strip('"'))
            is_relative = os.path.realpath(beside) == file.path
            path = os.fsencode(os.path.relpath(file.path, os.path.dirname(user.path))).decode("latin-1")
            return f'"{path}"' if is_relative else text
        if text[:1] in ("<", '"') and not _INTERNAL.search(text[1:-1]):
            return f"<{text[1:-1]}>"
    outer = (i.block.file for i in view.includers(file) if i.block.file not in met and not i.block.file.name)
    return next(filter(None, (_spelling(view, includer, user, met) for includer in outer)), "")
