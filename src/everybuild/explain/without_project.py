"""The findings that a log and the toolkits alone can give. All are predicted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from everybuild.engine.session import Session
from everybuild.errors import Unavailable
from everybuild.explain.logs.placing import logged_condition, stand_in
from everybuild.explain.logs.remedies import ConfigChange, changes
from everybuild.explain.toolkit_lookup import KINDS, ToolkitAnswer, ToolkitLookup, write_probe
from everybuild.migrations import Migration, migration_for
from everybuild.model import Finding, Grid, Location
from everybuild.model.explanation import FailedStep, LoggedError, Remedy, Setup
from everybuild.model.report import OtherError
from everybuild.space import TOOLKIT, Space, Value, boxes, format_condition
from everybuild.toolchains import Toolbox

_MOST_FINDINGS = 5


@dataclass
class Guesses:
    """What can be predicted of a log without its project."""

    findings: list[Finding] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    space: Space | None = None
    """The toolkits and architectures that were asked."""

    @property
    def explain_any(self) -> bool:
        return any(finding.configurations or finding.migration for finding in self.findings)


def guess(steps: Sequence[FailedStep], toolbox: Toolbox, opened: Callable[[Path, list[str]], Session]) -> Guesses:
    """Explain the errors from the toolkits alone. `opened` gives a session on a directory, with these toolkits."""
    guesses, leaders = Guesses(), list(_leaders(steps))
    if len(leaders) > _MOST_FINDINGS:
        guesses.notes.append(f"only the first {_MOST_FINDINGS} of {len(leaders)} different errors are explained")
    setup = steps[0].configuration
    setup = replace(setup, vendor=setup.vendor or "cuda")
    with toolbox.files.store.scratch() as folder:
        lookup = None
        if any(_needs_lookup(step, error) for step, error, _ in leaders[:_MOST_FINDINGS]):
            keys = toolbox.at_hand(setup.vendor)
            if keys := sorted(filter(None, {*keys, stand_in(toolbox, setup, keys)})):
                write_probe(folder)
                lookup = ToolkitLookup(opened(folder, list(map(str, keys))))
                guesses.space = lookup.space
                asked = ", ".join(lookup.space.axes[TOOLKIT].keys)
                guesses.notes.append(f"the toolkits that were asked are {asked}: name others with --toolkit")
            else:
                guesses.notes.append(f"no {setup.vendor} toolkit is available to ask")
        for step, error, others in leaders[:_MOST_FINDINGS]:
            guesses.findings.append(_as_logged(step, error, others))
            if not lookup or not _needs_lookup(step, error):
                continue
            try:
                if answer := lookup.answer(error):
                    _add(guesses, lookup, step, error, answer)
                elif remedy := lookup.missing_include(error):
                    guesses.findings[-1] = replace(guesses.findings[-1], label=remedy)
                elif error.subject:
                    guesses.notes.append(f"the toolkits have nothing to say of {error.subject}")
            except Unavailable as problem:
                guesses.notes.append(f"the toolkits could not be asked about {error.subject}: {problem}")
    return guesses


def _migration(step: FailedStep, error: LoggedError) -> Migration | None:
    return migration_for(error.kind, error.subject, error.message, error.excerpt, step.configuration.vendor)


def _needs_lookup(step: FailedStep, error: LoggedError) -> bool:
    """A migration says all that the toolkits could, except which of them know an architecture or a name."""
    migration = _migration(step, error)
    return error.kind in KINDS and (
        not migration or error.kind == "unsupported-arch" or migration.edit == "device-attribute"
    )


def _leaders(steps: Sequence[FailedStep]) -> Iterator[tuple[FailedStep, LoggedError, Sequence[LoggedError]]]:
    """A step's first error, unless an earlier step has it too. Without the source, the rest may only follow from it."""
    seen: set[tuple[str, str]] = set()
    for step in steps:
        first, *others = step.errors
        if (first.kind, first.subject or first.message) not in seen:
            yield step, first, others
        seen.update((error.kind, error.subject or error.message) for error in step.errors)


def _relative(place: Location) -> Location:
    """The place as a relative path. Reports may open it, so it must not lead out of the current directory."""
    return Location("/".join(part for part in place.file.split("/") if part.strip(".") and ":" not in part), place.line)


def _as_logged(step: FailedStep, error: LoggedError, others: Sequence[LoggedError]) -> Finding:
    """A finding of which only this is known: it fails in the log's own configuration."""
    setup, archs = step.configuration, [error.arch] if error.arch else step.configuration.archs
    witness: dict[str, Value] = {"toolkit": setup.toolkit, "arch": "+".join(archs)}
    witness = {name: value for name, value in witness.items() if value}
    also = ((_relative(other.places[0]), other) for other in others if other.places)
    return Finding(
        kind=error.kind,
        message=error.message,
        location=_relative(error.places[0] if error.places else Location(step.target, 1)),
        related=tuple(OtherError.at(place, other.message) for place, other in also)[:5],
        condition=" and ".join(f"{name} == {value}" for name, value in witness.items()) or "unknown",
        fails_in=({name: [value] for name, value in witness.items()},) if witness else (),
        extent="estimated",
        witness=witness,
        proof="predicted",
        reproduce="",
        setup="",
        configurations=0,
        confirmed_by="",
        builds_with=(),
        label="",
        subject=error.subject,
        units=(),
        grid=Grid((), (), ()),
        migration=migration.change if (migration := _migration(step, error)) else None,
    )


def _add(guesses: Guesses, lookup: ToolkitLookup, step: FailedStep, error: LoggedError, answer: ToolkitAnswer) -> None:
    """Give the last finding the toolkits' answer, if that accounts for the log."""
    space, setup = lookup.space, step.configuration
    usable, (fails, why) = lookup.usable, answer
    is_arch = error.kind == "unsupported-arch"
    archs = () if is_arch else (error.arch,) if error.arch else setup.archs
    logged, _ = logged_condition(space, Setup(vendor=setup.vendor, toolkit=setup.toolkit, archs=archs))
    if fails is None or not (fails & logged).satisfiable():
        if remedy := why if fails is None else lookup.missing_include(error):
            guesses.findings[-1] = replace(guesses.findings[-1], label=remedy)
        else:
            guesses.notes.append(f"{why}, which does not explain the error")
        return
    base = space.pick(fails & logged)

    def always_helps(change: ConfigChange) -> bool:
        """Whether the change avoids the error in every configuration that fits the log."""
        axes = [space.index[name] for name in change.values]
        changed = space.forget(fails & logged, axes) & space.any(space.agreeing(c, axes) for c in change.configs)
        return not (changed & fails).satisfiable()

    found = changes(space, base, () if is_arch else setup.archs, lambda: fails | ~usable, always_helps)
    advice = [(change.advice, change.values) for change in found if not is_arch or "toolkit" in change.values]
    if is_arch and error.arch:
        advice.insert(0, (f"drop {error.arch}", {"arch": "+".join(arch for arch in setup.archs if arch != error.arch)}))
    number = len(guesses.findings) - 1
    guesses.remedies += [Remedy(finding=number, advice=text, change=c, built=(), whole=False) for text, c in advice]
    guesses.findings[number] = replace(
        guesses.findings[number],
        condition=format_condition(space, fails, usable),
        fails_in=tuple(boxes(space, fails)),
        configurations=space.count(fails),
        label=why,
    )
