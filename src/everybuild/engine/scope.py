"""The part of a project that one run checks: all of it, the named paths, or what a change affects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from everybuild.changes import Revision, revision_of
from everybuild.engine.options import Options
from everybuild.engine.paths import chosen_targets, lone_sources
from everybuild.engine.session import Session
from everybuild.engine.since import ChangeImpact
from everybuild.model import Location, Target, Unchecked
from everybuild.plan import InputClasses
from everybuild.space import Cond, format_condition
from everybuild.store.cache import cache_home
from everybuild.words import counted


@dataclass(frozen=True)
class Selection:
    """What the user asked to check. By default, everything."""

    paths: Sequence[Path] = ()
    revision: Revision | None = None
    lone_sources: frozenset[str] = frozenset()
    """Set if the paths are source files that nothing includes, so that no other translation unit need be read."""
    title: str = ""
    is_shard: bool = False
    is_narrowed: bool = False
    """`--only` was given."""


@dataclass(frozen=True)
class Scope:
    """The targets that a run checks, and in which configurations."""

    targets: Sequence[Target] = ()
    notes: tuple[str, ...] = ()
    affected: Mapping[Target, Cond] | None = None
    """With `--since`: where the change affects each target."""
    left_out: tuple[Unchecked, ...] = ()
    old_failures: frozenset[Location] = frozenset()
    """With `--since`: where the build files failed already before the change."""


def selection_of(root: Path, paths: Sequence[Path], options: Options) -> Selection:
    """Refuses a bad revision early, before any toolkit is downloaded."""
    revision = None if options.since is None else revision_of(root, options.since, cache_home())
    parts = ["shard {}/{}".format(*options.shard_numbers)] if options.shard_numbers else []
    parts += [f"what changed since {revision.title}"] if revision else []
    alone = frozenset() if revision else lone_sources(root, paths)
    return Selection(paths, revision, alone, " of ".join(parts), bool(options.shard), bool(options.only))


def scope_of(session: Session, classes: InputClasses, selection: Selection, options: Options) -> Scope:
    source, targets = classes.preprocessed, chosen_targets(classes, selection.paths)
    notes = []
    if source.project.units and targets and not any(unit.has_device_code for unit in source.unit_sources.values()):
        notes.append("no file is compiled as GPU code: is the option that turns the GPU back end on listed?")
    scope = Scope(targets, tuple(notes))
    if not selection.revision:
        return scope
    config = None if options.config is None else Path(options.config)
    return _within(scope, ChangeImpact(selection.revision, session, source, config, options.depth == "exact"))


def _within(scope: Scope, change: ChangeImpact) -> Scope:
    space, affected, revision = change.space, change.affected, change.revision
    scope = replace(scope, affected=affected, old_failures=frozenset(change.old_refusals))
    if change.doubt:
        return replace(scope, notes=(*scope.notes, f"--since leaves nothing out, because {change.doubt}"))
    why, spelled = f"its input is the same as in {revision.title}", cache(partial(format_condition, space))
    rest = ((target, target.when & ~affected[target]) for target in scope.targets)
    left_out = tuple(Unchecked(target.label, why, spelled(when)) for target, when in rest if when.satisfiable())
    units = [target for target in scope.targets if target.source]
    touched = sum(affected[unit].satisfiable() for unit in units)
    note = f"{counted(len(revision.files), 'file')} changed since {revision.title}, which affects "
    note += f"{touched:,} of {counted(len(units), 'unit')}"
    if (where := space.any(affected[target] for target in scope.targets)).satisfiable():
        note += f" in {counted(space.count(where), 'configuration')} ({spelled(where)})"
    if left_out:
        note += "; the rest was left out, and is not checked"
    return replace(scope, notes=(*scope.notes, note), left_out=left_out)
