"""Make the ledger of a run. The exit code, the report, the page and the baseline read it, so they cannot disagree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from everybuild.buildsystems.gpu import GPU_SUFFIXES
from everybuild.ledger.choices import OmittedOptions, Values, label_of
from everybuild.ledger.entries import IN_A_GAP, NO_TIME, Entry, Run, tally_of
from everybuild.ledger.files import Unbuilt, compiled_files
from everybuild.ledger.gaps import sorted_out, unchecked_of
from everybuild.ledger.regions import (
    NEVER,
    NOT_REACHED,
    UNINSTANTIATED,
    entry_of,
    is_hidden,
    name_of,
    reaches_of_blocks,
)
from everybuild.ledger.units import Reach, reaches_of
from everybuild.model import Phase, Unchecked, UncheckedRegion
from everybuild.model.coverage import Coverage
from everybuild.model.report import when_clause
from everybuild.preprocessor.scan import Block
from everybuild.space import TOOLKIT, Space, names
from everybuild.store.checkout import Checkout
from everybuild.words import counted, listed

T = TypeVar("T")


@dataclass(frozen=True)
class Ledger:
    """What became of everything that a run is answerable for."""

    files: Mapping[str, Entry]
    blocks: Mapping[Block, tuple[Entry, Reach]]
    """Also the branches that hold only directives, which are no regions."""
    gaps: Sequence[UncheckedRegion]
    """Where nothing is known, whether the settings accept that or not."""
    unchecked: tuple[Unchecked, ...]
    notes: tuple[str, ...]
    coverage: Coverage


def ledger_of(run: Run, gaps: Sequence[UncheckedRegion], others: Sequence[Unchecked]) -> Ledger:
    """`gaps` and `others` are what the stages could not do. The ledger adds what no stage has looked at."""
    space, known = run.evidence.space, run.inference.settings.build.known_gaps
    left, accepted = sorted_out(space, [*others, *unchecked_of(space, gaps)], known)
    is_accepted = {(item.what, item.why) for item in accepted}
    units = reaches_of(run, gaps, is_accepted)
    reaches = reaches_of_blocks(run, units)
    blocks = {block: entry_of(run, reach, block) for block, reach in reaches.items()}
    files = compiled_files(run, units, reaches)
    # Where the build could not be asked, nobody knows what it would compile.
    if any(gap.whole and (gap.what, gap.why) not in is_accepted for gap in run.evidence.project.gaps):
        blocks, files = _unknown(blocks), _unknown(files)
    unbuilt, omitted = Unbuilt(run, files), OmittedOptions(run, reaches)
    missed = [name_of(block) for block, entry in blocks.items() if block.texts and entry.why == NOT_REACHED]
    missed += [name for name, entry in files.items() if entry.why == NOT_REACHED]
    is_configured = bool(run.evidence.project.units) or not run.evidence.project.gaps
    found = [
        *(unbuilt.unchecked() if is_configured else ()),
        *omitted.unchecked(),
        *(Unchecked(name, NOT_REACHED) for name in missed),
    ]
    more_left, more_accepted = sorted_out(space, found, known)
    left, accepted = [*left, *more_left], [*accepted, *more_accepted]
    open_names = {item.what for item in left}.union(unbuilt.names if left and not is_configured else ())
    files = files | {
        name: entry if entry.state != "unchecked" or name in open_names else Entry("excluded", "it is a known gap")
        for name, entry in unbuilt.entries.items()
    }
    options = []
    for each in omitted.omitted:
        is_open = f"the option {label_of(each)}" in open_names
        options.append((label_of(each), Entry("unchecked" if is_open else "excluded", each.why)))
        needing = omitted.needing(each) if is_open and each.lacks_package else ()
        blocks |= dict.fromkeys(needing, Entry("unchecked", f"it needs {label_of(each)}"))
    values = Values(run, units, [gap for gap in gaps if (gap.what, gap.why) not in is_accepted])
    regions, archs = {block: entry for block, entry in blocks.items() if block.texts}, dict(values.archs())
    compiled = [key for key, entry in archs.items() if entry.is_compiled and len(names.arch_members(key)) == 1]
    coverage = Coverage(
        files=tally_of(files.items()),
        regions=tally_of((name_of(block), entry) for block, entry in regions.items()),
        options=tally_of([*values.options(), *options]),
        archs=tally_of(archs.items()),
        toolkits=dict(_shares(space, [reaches[block] for block in regions])),
        compiled_archs=tuple(sorted(compiled, key=names.arch_rank)),
    )
    notes = [*_on_hidden(run, reaches), *_on_excluded(omitted, open_names, accepted)]
    if parsed := [name_of(block) for block, entry in regions.items() if entry.why == UNINSTANTIATED]:
        notes.append(f"only parsed, since no compile was seen to instantiate their templates: {listed(parsed, 8)}")
    every = {block: (entry, reaches[block]) for block, entry in blocks.items()}
    return Ledger(files, every, gaps, tuple(left), tuple(notes), coverage)


def _unknown(entries: dict[T, Entry]) -> dict[T, Entry]:
    return {thing: Entry("unchecked", IN_A_GAP) if entry.why == NEVER else entry for thing, entry in entries.items()}


def nothing_read(checkout: Checkout) -> Coverage:
    """For a run that was stopped before it had a plan."""
    files = (name for name, _ in checkout.listing if name.endswith(GPU_SUFFIXES))
    return Coverage(files=tally_of((name, Entry("unchecked", NO_TIME)) for name in files))


def _shares(space: Space, regions: Sequence[Reach]) -> Iterator[tuple[str, int]]:
    for at in sorted(space.values_in(space.universe, TOOLKIT), key=space.toolkits.__getitem__):
        cell = space.cells[TOOLKIT][at]
        if reachable := [reach for reach in regions if (reach.asked & cell).satisfiable()]:
            seen = sum(((reach.seen | reach.failed) & cell).satisfiable() for reach in reachable)
            yield space.axes[TOOLKIT].keys[at], 100 * seen // len(reachable)


def _on_hidden(run: Run, reaches: Mapping[Block, Reach]) -> Iterator[str]:
    evidence = run.evidence
    if not run.compiles_all or not evidence.failed_stages:
        return
    hidden = [name_of(block) for block, reach in reaches.items() if block.texts and is_hidden(run, block, reach)]
    tried = dict.fromkeys(task.target for task in evidence.tasks if not task.target.source)
    hidden += [f"the link of {link.label}" for link in tried if not evidence.reached(link, Phase.LINK).satisfiable()]
    if hidden:
        yield f"code behind a fault was not built in full, and may have faults of its own: {listed(hidden, 8)}"


def _on_excluded(omitted: OmittedOptions, open_names: set[str], accepted: Sequence[Unchecked]) -> Iterator[str]:
    lacking = [label_of(each) for each in omitted.omitted if each.lacks_package]
    if lacking := [label for label in lacking if f"the option {label}" not in open_names]:
        yield f"left out, since they need something that this machine does not have: {listed(lacking, 12)}"
    if accepted:
        whats = [item.what + when_clause(item.condition) for item in accepted]
        yield f"not checked, as {counted(len(whats), 'known gap')}: {listed(whats, 8)}"
