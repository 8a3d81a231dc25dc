"""Gate a source in CMake, when all of it needs what an option leaves out."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from everybuild.buildsystems.cmake.syntax import CMakeCommand, commands_of
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.needs import dependents
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.space import Cond, implies
from everybuild.space.language import is_switch, values_that_are_on

KINDS = ("undeclared",)


@dataclass(frozen=True)
class _Listing:
    command: CMakeCommand
    word: str
    """The source, as the command spells it."""


def candidates(fault: Fault) -> Iterator[Candidate]:
    site = fault.sites[0] if fault.sites else None
    if not site or not fault.is_source(site.file) or not dependents(fault, site)[1]:
        return
    unit = fault.view(site).unit
    for listing in _listings(fault, site):
        test = _test(fault, listing.command.file, unit.when & ~fault.fails, unit.when & fault.fails)
        if test and (edits := _gated(fault, listing, test)):
            review = (f"the failing configurations now go without {site.name}",)
            rank = EditRank.CORRECTS if listing.command.is_conditional else EditRank.LEAVES_OUT
            yield Candidate(f"build {site.name} only if({test}), at {listing.command}", edits, rank, review)


def announced(fault: Fault, site: EditSite) -> tuple[str, Edit] | None:
    """A new macro that is defined wherever CMake adds a source, and the edit that defines it."""
    for listing in _listings(fault, site):
        command = listing.command
        if command.is_conditional:
            projects = (
                c.words[0]
                for c in commands_of(command.file, "\n".join(fault.draft.lines(command.file)))
                if c.name == "project" and c.words
            )
            stem = os.path.basename(site.name).partition(".")[0]
            macro = re.sub(r"(?a)\W", "_", f"{next(projects, '')}_HAS_{stem}").strip("_").upper()
            line = f"add_compile_definitions({macro})"
            if command.name == "target_sources":
                line = f"target_compile_definitions({command.words[0]} PUBLIC {macro})"
            return macro, Edit.before(command.file, command.lines.stop, [command.indent + line])
    return None


def _listings(fault: Fault, site: EditSite) -> Iterator[_Listing]:
    for file in fault.context.project.build_files:
        path = os.path.relpath(site.name, os.path.dirname(file) or ".")
        for command in commands_of(file, "\n".join(fault.draft.lines(file))):
            for word in command.words:
                if re.sub(r"^\$\{\w+\}/", "", word.strip('"')) in (path, site.name):
                    yield _Listing(command, word)


def _gated(fault: Fault, listing: _Listing, test: str) -> tuple[Edit, ...]:
    command, draft = listing.command, fault.draft
    file, lines, words = command.file, command.lines, command.words
    adding = {
        "list": f"list(APPEND {words[1]}" if words[0] == "APPEND" else "",
        "set": f"list(APPEND {words[0]}",
        **dict.fromkeys(("target_sources", "add_library", "add_executable"), f"target_sources({words[0]} PRIVATE"),
    }.get(command.name)
    if not adding:
        return ()
    step = next((c.indent for c in commands_of(file, "\n".join(fault.draft.lines(file))) if c.indent), "  ")
    opening, closing = f"{command.indent}if({test})", f"{command.indent}endif()"
    old = [draft.line(file, number) for number in lines]
    if command.name in ("list", "target_sources") and len(words) == 3:
        return (Edit(file, lines.start, lines.stop, (opening, *(step + line for line in old), closing)),)
    pattern = re.compile(rf"\s*(?<![^\s(]){re.escape(listing.word)}(?![^\s)])")
    if not (holding := [(number, line) for number, line in zip(lines, old, strict=True) if pattern.search(line)]):
        return ()
    number, line = holding[0]
    rest = pattern.sub("", line, count=1)
    rest = draft.indent(file, number) + rest.lstrip()
    added = [opening, f"{command.indent}{step}{adding} {listing.word})", closing]
    return Edit(file, number, number + 1, (rest,) * bool(rest.strip())), Edit.before(file, lines.stop, added)


def _test(fault: Fault, file: str, on: Cond, off: Cond) -> str:
    """Options joined by AND, with lists tested as the file tests them."""
    space, text, chosen = fault.space, "\n".join(fault.draft.lines(file)), []
    on, off = on & space.universe, off & space.universe
    for at in space.with_role("option", "member") if on.satisfiable() else ():
        axis = space.axes[at]
        if axis.role == "member":
            matches = re.search(rf"\b{re.escape(axis.setting)}\s+MATCHES", text)
            test = f'{axis.setting} MATCHES "{axis.member}"' if matches else f'"{axis.member}" IN_LIST {axis.setting}'
            forms = {test: space.cells[at][0]}
        elif is_switch(axis):
            forms = {axis.name: space.among(at, values_that_are_on(axis))}
        else:
            forms = {
                f'{axis.name} STREQUAL "{key}"': cell for key, cell in zip(axis.keys, space.cells[at], strict=True)
            }
        for test, holds in (*forms.items(), *((f"NOT {test}", ~holds) for test, holds in forms.items())):
            if implies(on, holds) and (off & ~holds).satisfiable():
                chosen.append(test)
                off &= holds
    return "" if off.satisfiable() else " AND ".join(chosen)
