"""Port code as a migration says: the statements at the errors, or lines of the build files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from everybuild.buildsystems.make.copy import MAKEFILE
from everybuild.diagnose.code import statement_lines
from everybuild.fix.draft import overlap
from everybuild.fix.edits.includes import below_includes
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.patterns import rewritten
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.migrations import Migration, Port
from everybuild.model.kinds import FAULT_KINDS

KINDS = tuple(FAULT_KINDS)
_MAX_FILES = 8


def candidates(fault: Fault) -> Iterator[Candidate]:
    if migration := fault.migration:
        yield from _of_source(fault, migration)
        yield from _of_build_files(fault, migration)


def _of_source(fault: Fault, migration: Migration) -> Iterator[Candidate]:
    edits: dict[tuple[str, range], Edit] = {}
    preludes: dict[str, tuple[EditSite, dict[tuple[str, ...], None]]] = {}
    used: dict[Port, None] = {}
    for site in sorted(_sites(fault, migration.ports), key=lambda site: (site.name, site.line)):
        lines = statement_lines(site.file.lines, site.line)
        if (site.name, lines) not in edits and (ported := _ported(fault, site, lines, migration.ports)):
            edits[site.name, lines], ports = ported
            used |= dict.fromkeys(ports)
            preludes.setdefault(site.name, (site, {}))[1].update(dict.fromkeys(port.prelude for port in ports))
    after = fault.draft.edited(() if overlap(edits.values()) else edits.values())
    above = [
        Edit.before(name, below_includes(fault, site), missing)
        for name, (site, own) in preludes.items()
        if (missing := [line for each in own if "\n".join(each) not in after.text(name) for line in each])
    ]
    if edits:
        review = tuple(dict.fromkeys(port.review for port in used if port.review))
        summary = f"port {', '.join(preludes)} ({migration.title})"
        yield Candidate(summary, (*above, *edits.values()), EditRank.CORRECTS, review, is_vetted=True)


def _sites(fault: Fault, ports: Sequence[Port]) -> list[EditSite]:
    """Those of the errors. A missing header hides all others, so then every line counts that a port may match."""
    sites = list(fault.sites)
    if fault.kind == "missing-include" and ports:
        starts = tuple(port.old.partition("{")[0] for port in ports)
        for file in dict.fromkeys(file for view in fault.context.views for file in view.unit_source.own_files):
            sites += (EditSite(file, n) for n, text in enumerate(file.lines, 1) if any(map(text.__contains__, starts)))
    return [*sites, *_other_uses(fault)] if fault.kind == "undeclared" and ports and sites else sites


def _other_uses(fault: Fault) -> Iterator[EditSite]:
    """A compiler reports a name once in each function, and at the use of a macro that holds it."""
    first = fault.sites[0]
    use = re.compile(rf"(?!\s*#(?!\s*define\s+\w)).*\b{re.escape(first.subject)}\b")
    view = fault.view(first)
    for file in view.unit_source.own_files if first.subject else ():
        for site in (EditSite(file, number) for number, text in enumerate(file.lines, 1) if use.match(text)):
            if (fault.within(view, site.block) & fault.fails).satisfiable():
                yield site


def _ported(fault: Fault, site: EditSite, lines: range, ports: Sequence[Port]) -> tuple[Edit, list[Port]] | None:
    old = [fault.draft.line(site.name, number) for number in lines]
    code, used = "\n".join(old), list[Port]()
    for port in ports:
        if (changed := rewritten(code, port.old, port.new)) != code:
            code, used = changed, [*used, port]
    new = code.split("\n")
    if guards := [port.guard for port in used if port.guard]:
        # No directive may stand inside a macro's definition or arguments, or cut a comment.
        plain = "".join(site.file.lines[number - 1] for number in lines)
        is_continued = any(fault.draft.line(site.name, n).endswith("\\") for n in (lines.start - 1, *lines))
        if (
            is_continued
            or "#" in plain.lstrip()[:1]
            or plain.count("(") != plain.count(")")
            or code.count("/*") != code.count("*/")
        ):
            return None
        new = [f"#if {guards[0]}", *new, "#else", *old, "#endif"]
    return (Edit(site.name, lines.start, lines.stop, tuple(new)), used) if used else None


def _of_build_files(fault: Fault, migration: Migration) -> Iterator[Candidate]:
    """All files at once, since a setting may stand in several; then each alone. Other builds' makefiles can wait."""
    by_file: dict[str, list[Edit]] = {}
    for file in fault.context.project.build_files if migration.build_ports else ():
        for number, line in enumerate(fault.draft.lines(file), 1):
            code, mark, comment = line.partition("#")
            for pattern, replacement in migration.build_ports:
                code = re.sub(pattern, replacement, code)
            if code + mark + comment != line:
                by_file.setdefault(file, []).append(Edit.of_line(file, number, code + mark + comment))
    failing = [Path(unit) for unit in fault.finding.units]
    apart = {
        file
        for file in by_file
        if MAKEFILE.fullmatch(file) and not any(Path(file).parent in u.parents for u in failing)
    }
    own = tuple(file for file in by_file if file not in apart) or tuple(by_file)
    for files in dict.fromkeys([own, tuple(by_file), *((file,) for file in list(by_file)[:_MAX_FILES])]) if own else ():
        edits = tuple(edit for file in files for edit in by_file[file])
        rank = EditRank.CORRECTS if files == own else EditRank.KEEPS
        yield Candidate(f"port {', '.join(files)} ({migration.title})", edits, rank, is_vetted=True)
