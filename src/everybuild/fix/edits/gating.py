"""Put a source under an if() in CMake, when all of its code depends on something that an option leaves out."""

import os
import re
from collections.abc import Iterator

from everybuild.buildsystems.cmake.syntax import CMakeCommand, commands_of
from everybuild.fix.effects import is_inert
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.fix.statements import Code, Span, code_at
from everybuild.space import Cond, implies
from everybuild.space.language import is_switch, values_that_are_on

KINDS = ("undeclared",)
_OPENS_A_SCOPE = ("namespace", "extern")


def candidates(fault: Fault) -> Iterator[Candidate]:
    site = fault.sites[0] if fault.sites else None
    if not site or not fault.is_source(site.file) or not dependents(fault, site)[1]:
        return
    unit = fault.view(site).unit
    for command, word in _listings(fault, site):
        test = _test(fault, command.file, unit.when & ~fault.fails, unit.when & fault.fails)
        if test and (edits := _gated(fault, command, word, test)):
            review = (f"the failing configurations no longer build {site.name}",)
            rank = EditRank.CORRECTS if command.is_conditional else EditRank.LEAVES_OUT
            yield Candidate(f"build {site.name} only if({test}), at {command}", edits, rank, review)


def announced(fault: Fault, site: EditSite) -> tuple[str, Edit] | None:
    """A new macro that is defined wherever CMake adds a source, and the edit that defines it."""
    for command, _ in _listings(fault, site):
        if command.is_conditional:
            commands = commands_of(command.file, fault.draft.text(command.file))
            projects = (other.words[0] for other in commands if other.name == "project" and other.words)
            stem = os.path.basename(site.name).partition(".")[0]
            macro = re.sub(r"(?a)\W", "_", f"{next(projects, '')}_HAS_{stem}").strip("_").upper()
            line = f"add_compile_definitions({macro})"
            if command.name == "target_sources":
                line = f"target_compile_definitions({command.words[0]} PUBLIC {macro})"
            return macro, Edit.before(command.file, command.lines.stop, [command.indent + line])
    return None


def _listings(fault: Fault, site: EditSite) -> Iterator[tuple[CMakeCommand, str]]:
    """Each CMake command that names the site's file, with the word that does."""
    for file in fault.context.project.build_files:
        path = os.path.relpath(site.name, os.path.dirname(file) or ".")
        for command in commands_of(file, fault.draft.text(file)):
            for word in command.words:
                if re.sub(r"^\$\{\w+\}/", "", word.strip('"')) in (path, site.name):
                    yield command, word


def _gated(fault: Fault, command: CMakeCommand, word: str, test: str) -> tuple[Edit, ...]:
    draft, file, lines, words = fault.draft, command.file, command.lines, command.words
    adding = {
        "list": f"list(APPEND {words[1]}" if words[0] == "APPEND" else "",
        "set": f"list(APPEND {words[0]}",
        **dict.fromkeys(("target_sources", "add_library", "add_executable"), f"target_sources({words[0]} PRIVATE"),
    }.get(command.name)
    if not adding:
        return ()
    step = next((c.indent for c in commands_of(file, fault.draft.text(file)) if c.indent), "  ")
    opening, closing = f"{command.indent}if({test})", f"{command.indent}endif()"
    old = [draft.line(file, number) for number in lines]
    if command.name in ("list", "target_sources") and len(words) == 3:
        return (Edit(file, lines.start, lines.stop, (opening, *(step + line for line in old), closing)),)
    pattern = re.compile(rf"\s*(?<![^\s(]){re.escape(word)}(?![^\s)])")
    if not (holding := [(number, line) for number, line in zip(lines, old, strict=True) if pattern.search(line)]):
        return ()
    number, line = holding[0]
    rest = pattern.sub("", line, count=1)
    rest = draft.indent(file, number) + rest.lstrip()
    added = [opening, f"{command.indent}{step}{adding} {word})", closing]
    return Edit(file, number, number + 1, (rest,) if rest.strip() else ()), Edit.before(file, lines.stop, added)


def _test(fault: Fault, file: str, on: Cond, off: Cond) -> str:
    """A CMake condition: options joined by AND, with lists tested in the way that the file tests them."""
    space, text, chosen = fault.space, fault.draft.text(file), []
    on, off = on & space.universe, off & space.universe
    if not on.satisfiable():
        return ""
    for at in space.with_role("option", "member"):
        axis = space.axes[at]
        if axis.role == "member":
            matches = re.search(rf"\b{re.escape(axis.setting)}\s+MATCHES", text)
            test = f'{axis.setting} MATCHES "{axis.member}"' if matches else f'"{axis.member}" IN_LIST {axis.setting}'
            forms = {test: space.cells[at][0]}
        elif is_switch(axis):
            forms = {axis.name: space.among(at, values_that_are_on(axis))}
        else:
            forms = {f'{axis.name} STREQUAL "{key}"': space.cells[at][n] for n, key in enumerate(axis.keys)}
        for test, holds in (*forms.items(), *((f"NOT {test}", ~holds) for test, holds in forms.items())):
            if implies(on, holds) and (off & ~holds).satisfiable():
                chosen.append(test)
                off &= holds
    return "" if off.satisfiable() else " AND ".join(chosen)


def dependents(fault: Fault, site: EditSite) -> tuple[list[tuple[EditSite, range]], bool]:
    """The declarations whose heads depend on the site's subject, and whether they are all of the file's code.

    A function that only mentions the name in its body has other work to do, so then there are none.
    """
    code = code_at(fault, site)
    names, found, others = {site.subject}, [], False
    outline = fault.view(site).outline(site.file)
    for span in _declarations(code):
        words = code.words(span)
        body = words.index("{") if "{" in words else len(words)
        if names.isdisjoint(words):
            first, last = code.line_of(span.start), code.line_of(span.end)
            own = [d for d in outline.declarations if first <= d.line <= last and not d.scope.in_class]
            only_declares = own and all(d.sort == "type" or (d.sort == "function" and not d.defines) for d in own)
            others |= any(d in outline.exports for d in own) or not (only_declares or is_inert(words))
        elif names.isdisjoint(words[:body]) or not (lines := code.lines(span)):
            return [], False
        else:
            found.append((EditSite(site.file, lines.start, site.subject), code.with_comment(lines)))
            names |= {d.name for d in outline.declarations if d.line in lines and d.sort in ("alias", "type")}
    return found, bool(found) and not others


def _declarations(code: Code) -> list[Span]:
    """The declarations at namespace scope."""
    spans, at = [], 0
    while at < code.size:
        if code.texts[at] in ("}", ";") or not (span := code.around(at)):
            at += 1
        elif code.texts[span.end] == "}" and code.texts[at] in _OPENS_A_SCOPE and "(" not in _head(code, span):
            at += len(_head(code, span)) + 1
        else:
            spans.append(span)
            at = span.end + 1
    return spans


def _head(code: Code, span: Span) -> list[str]:
    words = code.words(span)
    return words[: words.index("{")]
