"""Compare the commands that two revisions give a unit or a link."""

import re
from collections.abc import Hashable, Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from everybuild.changes.sequences import mismatches, united
from everybuild.changes.sources import Difference
from everybuild.model import Command, CommandCase, Target
from everybuild.model.places import SWITCHES
from everybuild.space import Cond
from everybuild.toolchains.flags import split_defines
from everybuild.toolchains.stages import macro_definitions

CommandFact = tuple[str, Hashable]
"""One part of a command, with the name of the macro that it defines, or an empty name."""


class CommandComparer:
    """Finds the configurations in which a target's command differs between two revisions."""

    def __init__(self, build_files_changed: bool) -> None:
        self.build_files_changed = build_files_changed
        self._facts, self._of_cases = cache(_facts), cache(self._compare_cases)

    def compare(self, old: Target | None, new: Target) -> Difference:
        """Where the commands differ. A -D flag is listed under its macro. `ChangedFiles` compares generated files."""
        if old is None or old.source != new.source or old.checked < new.checked:
            return {"": new.when}
        if old is new:
            return {}
        found = [*self._of_cases(old.cases, new.cases, bool(new.source)).items()]
        found += [(name, when) for (name, _), when in mismatches(_learned(old), _learned(new))]
        if self.build_files_changed:  # of some flags, a sampled build knows where they are given, but not what they are
            found += [("", when) for when in (*old.splitters, *new.splitters)]
        return united(found)

    def _compare_cases(self, old: tuple[CommandCase, ...], new: tuple[CommandCase, ...], compiles: bool) -> Difference:
        def facts(cases: Iterable[CommandCase]) -> Iterator[tuple[CommandFact, Cond]]:
            for case in cases:
                yield ("", case.inputs), case.when
                yield from ((fact, case.when) for fact in self._facts(case.command, compiles))

        return united((name, when) for (name, _), when in mismatches(facts(old), facts(new)))


def _facts(command: Command, compiles: bool) -> list[CommandFact]:
    rest, flags = split_defines(command.argv, SWITCHES) if compiles else (command.argv, ())
    by_name: dict[str, tuple[str, ...]] = {}
    for definition in (part for flag in flags for part in macro_definitions(command, flag)):
        by_name[_macro(definition)] = (*by_name.get(_macro(definition), ()), definition)
    return [("", replace(command, argv=rest, tree="")), *by_name.items()]


def _learned(target: Target) -> Iterator[tuple[CommandFact, Cond]]:
    for when, flags in target.switches:
        yield from (((_macro(flag[2:]) if "," not in flag else "", flag), when) for flag in flags)
    yield from ((("", name), when) for name, when in target.takes.items())
    yield from ((("", when), when) for when in target.splitters)


def _macro(definition: str) -> str:
    """Its name. Empty for a reserved macro, which also affects generated code, and for `SWITCHES`, which is many."""
    name = re.split("[=(]", definition)[0]
    return "" if name.startswith("_") or name == SWITCHES[2:] else name
