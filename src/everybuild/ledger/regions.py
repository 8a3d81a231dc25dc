"""What became of each region of the files that were read."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, reduce
from operator import or_

from everybuild.ledger.entries import IN_A_GAP, NO_TIME, NOT_ASKED, Entry, Run
from everybuild.ledger.units import Reach
from everybuild.model import Target
from everybuild.preprocessor.scan import Block
from everybuild.preprocessor.summary import Summary
from everybuild.preprocessor.units import own_blocks

NEVER = "no configuration of the build compiles it"
HIDDEN = "a finding hides it from the compiler"
UNINSTANTIATED = "it is in a template, and no compile was seen to instantiate it"
NOT_REACHED = "no compile of the plan has reached it: run with --depth exact, and please report this"


def reaches_of_blocks(run: Run, units: Mapping[Target, Reach]) -> dict[Block, Reach]:
    """Every block of the project's files that an unignored unit reads, also those that nothing enters."""
    sources = [source for source in run.evidence.preprocessed.unit_sources.values() if source.unit.checked]
    sharing: defaultdict[Summary, set[Reach]] = defaultdict(set)
    for source in sources:
        for summary in source.summaries:
            sharing[summary].add(units[source.unit])
    nowhere, within = Reach(*[run.evidence.space.false] * len(Reach._fields)), cache(Reach.within)
    files = dict.fromkeys(file for source in sources for file in source.own_files)
    parts: dict[Block, set[Reach]] = {block: set() for file in files for block in file.blocks}
    joined = cache(lambda reaches: reduce(or_, reaches, nowhere))
    for summary, reaches in sharing.items():
        for block, where in own_blocks(summary):
            parts[block].add(within(joined(frozenset(reaches)), where))
    return {block: joined(frozenset(reaches)) for block, reaches in parts.items()}


def entry_of(run: Run, reach: Reach, block: Block | None = None) -> Entry:
    """For a block, or else for a unit. A unit is checked only if none of its configurations is a gap."""
    whole = block is None
    is_seen = reach.seen.satisfiable() or (reach.failed.satisfiable() and (block is None or _has_no_code(block)))
    if not reach.present.satisfiable():
        return Entry("excluded", NEVER)
    if not reach.asked.satisfiable():
        return Entry("excluded", NOT_ASKED)
    is_done = is_seen if run.compiles_all else (reach.asked & ~reach.open_gap & ~reach.known_gap).satisfiable()
    if reach.open_gap.satisfiable() and (whole or not is_done):
        return Entry("unchecked", IN_A_GAP, is_seen)
    if reach.pending.satisfiable():
        return Entry("unchecked", NO_TIME, is_seen)
    if is_done and block in run.uninstantiated and not reach.failed.satisfiable():
        return Entry("excluded", UNINSTANTIATED)
    if is_done:
        return Entry("checked", "", is_seen)
    if reach.known_gap.satisfiable():
        return Entry("excluded", "it is a known gap")
    if reach.failed.satisfiable():
        return Entry("excluded", HIDDEN)
    return Entry("excluded", NOT_ASKED) if run.asked.is_shard else Entry("unchecked", NOT_REACHED)


def _has_no_code(block: Block) -> bool:
    return all(text[0] == "#" for text in block.texts)


def name_of(block: Block) -> str:
    return f"{block.file.name}:{block.first}"


def is_hidden(run: Run, block: Block, reach: Reach) -> bool:
    """Whether it was only in compiles that failed, and has code besides or after the fault."""
    if (
        (reach.passed | reach.open_gap | reach.known_gap).satisfiable()
        or not reach.failed.satisfiable()
        or _has_no_code(block)
    ):
        return False
    lines = [finding.location.line for finding in run.findings if finding.location.file == block.file.name]
    lines += [note.line for finding in run.findings for note in finding.related if note.file == block.file.name]
    faults = [line for line in lines if block.file.body.inner(line) is block]
    if not faults or not reach.seen.satisfiable():
        return True
    later = range(max(faults) + 1, min(block.last, len(block.file.lines)) + 1)
    return any(block.file.body.inner(n) is block and re.match(r"[^#]*\w", block.file.lines[n - 1]) for n in later)
