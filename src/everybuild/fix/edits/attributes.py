"""Ask a device for an attribute, in place of a member that cudaDeviceProp has lost.

The device must be known: the structure is filled by a call in the same function, above the use and around it.
"""

import re
from collections.abc import Iterator, Mapping

from everybuild.diagnose.code import statement_lines
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate, Edit, EditRank

KINDS = ("undeclared",)
_OBJECT = r"(?<![\w.>\]])(\w+)\s*(?:\.|->)\s*"
_DEVICE = r"[\w.:\[\]]+(?:->\w+)*"


def candidates(fault: Fault) -> Iterator[Candidate]:
    if not fault.migration or fault.migration.edit != "device-attribute":
        return
    table, asked, lines = fault.migration.table, dict[tuple[str, int], dict[str, None]](), dict[tuple[str, int], str]()
    for site in fault.sites:
        for number in statement_lines(site.file.lines, site.line):
            here = EditSite(site.file, number)
            text = lines.get((site.name, number), fault.draft.line(site.name, number))
            for found in re.finditer(rf"{_OBJECT}({'|'.join(table)})\b(?!\s*=[^=])", here.code):
                if filled := _filled(fault, here, found[1], found[2], table):
                    asked.setdefault((site.name, filled[0]), {}).update(dict.fromkeys(filled[1]))
                    text = lines[site.name, number] = text.replace(found[0], f"{found[1]}_{found[2]}")
    edits = [Edit.before(*place, new) for place, new in asked.items()]
    edits += (Edit.of_line(*place, text) for place, text in lines.items())
    if edits:
        summary = f"ask cudaDeviceGetAttribute for {fault.finding.subject}, in {edits[0].file}"
        yield Candidate(summary, tuple(edits), EditRank.CORRECTS, is_vetted=True)


def _filled(
    fault: Fault, use: EditSite, name: str, member: str, table: Mapping[str, str]
) -> tuple[int, list[str]] | None:
    """The line of the call that fills the structure, and the statements to put before it."""
    call, depth = re.compile(rf"\bcudaGetDeviceProperties\s*\(\s*&?\s*{name}\s*,\s*([^;]*?)\s*\)"), 0
    lines, closed = use.file.lines, 0
    for number in range(use.line - 1, 0, -1):
        text = lines[number - 1]
        depth += text.count("}") - text.count("{")
        closed = min(closed, depth)
        if found := call.search(text):
            first, variable = statement_lines(lines, number).start, f"{name}_{member}"
            is_inner = depth > closed or re.match(r"\s*(?:else|case|default|for|while|do)\b|\s*\}", lines[first - 1])
            if is_inner or not re.fullmatch(_DEVICE, found[1]) or not _surrounds(EditSite(use.file, first), use):
                return None
            indent, asking = (
                fault.draft.indent(use.name, first),
                f"cudaDeviceGetAttribute(&{variable}, {table[member]}, {found[1]});",
            )
            is_there = asking in "".join(lines[max(first - 2 * len(table), 0) : first])
            return first, [] if is_there else [f"{indent}int {variable} = 0;", indent + asking]
        if re.search(rf"(?<![\w.>]){name}\s*=[^=]|&\s*{name}\b|cudaDeviceProp\b[\s*&]*{name}\b", text):
            return None  # it is filled in another way
    return None


def _surrounds(call: EditSite, use: EditSite) -> bool:
    """Whether the call is compiled wherever the use is."""
    return call.block.first <= use.line and (not call.block.parent or use.line <= call.block.last)
