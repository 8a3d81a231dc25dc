"""The initial state of a translation unit's passes: macros, search paths and forced includes, with conditions."""

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from msgspec.structs import replace

from everybuild.model import Command, CommandCase, Project
from everybuild.model.places import SWITCHES, Places
from everybuild.model.project import Switches
from everybuild.preprocessor.limits import Unmodelled
from everybuild.preprocessor.macros import BUILT_IN, Macro, MacroEntry, Macros, assigned
from everybuild.space import Cond, unite
from everybuild.space.axes import MAX_PASSES
from everybuild.toolchains.flags import split_defines
from everybuild.toolchains.preprocessors import Preprocessor, RejectedFlags
from everybuild.toolchains.services import Services
from everybuild.toolchains.stages import macro_definitions, recipe_for

_DYNAMIC = (
    "__LINE__", "__FILE__", "__BASE_FILE__", "__COUNTER__", "__INCLUDE_LEVEL__", "__DATE__", "__TIME__",
    "__TIMESTAMP__", "_Pragma",
)  # fmt: skip
_STRICT_FLAGS = ("-Wundef", "-Werror=undef", "unused-macros", "-Weverything", "expansion-to-defined", "-Wreserved")
_Defines = dict[tuple[Command, tuple[str, ...]], Cond]


@dataclass(frozen=True)
class SearchPath:
    """The directories in which one preprocessor looks for headers."""

    cwd: str
    quote_folders: tuple[str, ...]
    folders: tuple[str, ...]
    places: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Passes:
    """The initial state of all passes of a translation unit, in all its configurations."""

    whole: Cond
    """Each configuration, in each of its passes."""
    count: int
    contexts: tuple[Cond, ...]
    """The parts of the space that get the same tools and flags, apart from -D flags."""
    table: dict[str, MacroEntry[Macro] | None]
    defines: tuple[tuple[str, Cond], ...]
    """The macros of the -D flags, and where each flag is given."""
    clashes: tuple[Cond, ...]
    """Where one flag redefines another's macro."""
    paths: tuple[tuple[SearchPath, Cond], ...]
    forced: tuple[tuple[tuple[str, ...], Cond], ...]
    oracles: tuple[tuple[Preprocessor, Cond], ...]
    each: tuple[tuple[Preprocessor, Cond], ...]
    """Every pass of every context."""
    refusals: tuple[tuple[str, Cond], ...]
    """The compiler driver's error, where it rejects the flags."""
    strict: bool
    """Whether warnings about directives, such as -Wundef, are enabled."""


def contexts_of(cases: Sequence[CommandCase]) -> tuple[dict[Command, Cond], _Defines]:
    """Group the cases twice: by their command without its -D flags, and by that command and the -D flags."""
    contexts: dict[Command, Cond] = {}
    defines: _Defines = {}
    for case in cases:
        rest, flags = split_defines(case.command.argv, SWITCHES)
        command = replace(case.command, argv=rest)
        unite(contexts, command, case.when)
        unite(defines, (command, flags), case.when)
    return contexts, defines


def passes_of(
    cases: Sequence[CommandCase], switches: Switches, suffix: str, project: Project, services: Services, macros: Macros
) -> Passes:
    space = project.space
    contexts, given = contexts_of(cases)
    starts: dict[tuple[tuple[str, ...], tuple[str, ...]], Cond] = {}
    before: dict[tuple[tuple[str, str], ...], Cond] = {}
    after: dict[tuple[tuple[str, str], ...], Cond] = {}
    paths: dict[SearchPath, Cond] = {}
    forced: dict[tuple[str, ...], Cond] = {}
    answering: dict[str, Cond] = {}
    oracles: dict[str, Preprocessor] = {}
    each = []
    count, strict = 1, False
    with ThreadPoolExecutor(services.processes.jobs) as pool:  # the first time, each needs a run of the driver
        asked = list(pool.map(lambda command: _preprocessors(services, command, suffix), contexts))
    for when, (_, preprocessors) in zip(contexts.values(), asked, strict=True):
        if (count := max(count, max(preprocessors, default=0) + 1)) > MAX_PASSES:
            raise Unmodelled(f"it has more than {MAX_PASSES} passes")
        for number, preprocessor in preprocessors.items():
            where, places = when & space.passes[number], preprocessor.places
            each.append((preprocessor, where))
            start, flags = preprocessor.start(), preprocessor.flags
            mark = ("-D", SWITCHES[2:])
            at = flags.defines.index(mark) if mark in flags.defines else len(flags.defines)
            unite(starts, (start.macros, start.tests), where)
            unite(before, flags.defines[:at], where)
            unite(after, flags.defines[at + 1 :], where)
            unite(paths, _search_path(preprocessor.cwd, start.quote_folders, start.folders, places), where)
            unite(forced, tuple(map(places.expand, flags.forced)), where)
            unite(answering, preprocessor.answers_key, where)
            oracles.setdefault(preprocessor.answers_key, preprocessor)
            strict |= any(flag in word for word in flags.bare for flag in _STRICT_FLAGS)
    whole = space.any(starts.values())
    table = _MacroTableBuilder(macros, starts)
    table.apply(before)
    defines = _user_defines(given, project, services, whole)
    defines += _user_defines(_learned_defines(contexts, switches), project, services, whole)
    for definition, where in defines:
        table.define(definition, where)
    table.apply(after)
    return Passes(
        whole=whole,
        count=count,
        contexts=tuple(contexts.values()),
        table=table.entries,
        defines=tuple((macros.from_flag(definition).name, where) for definition, where in defines),
        clashes=tuple(table.clashes),
        paths=tuple(paths.items()),
        forced=tuple(forced.items()),
        oracles=tuple((oracles[key], where) for key, where in answering.items()),
        each=tuple(each),
        refusals=tuple((error, when) for when, (error, _) in zip(contexts.values(), asked, strict=True) if error),
        strict=strict,
    )


def _preprocessors(services: Services, command: Command, suffix: str) -> tuple[str, dict[int, Preprocessor]]:
    """The driver's error, if any, and the preprocessors by the number of their pass."""
    places = services.places(command)
    recipe = recipe_for(services.toolbox, command, suffix, places)
    stages = sorted((stage for stage in recipe.stages if stage.reads == "markers"), key=lambda stage: stage.device)
    preprocessors = [Preprocessor(services.toolbox, command, recipe, stage, suffix, places) for stage in stages]
    try:
        for preprocessor in preprocessors:
            preprocessor.start()
    except RejectedFlags as error:
        return str(error), {}
    return recipe.error, dict(enumerate(preprocessors, int(bool(stages) and stages[0].device)))


def _search_path(cwd: str, quote_folders: Sequence[str], folders: Sequence[str], places: Places) -> SearchPath:
    def real(named: Sequence[str]) -> tuple[str, ...]:
        return tuple(os.path.join(cwd, places.expand(folder)) for folder in named)

    return SearchPath(cwd, real(quote_folders), real(folders), tuple(places.paths.items()))


def _learned_defines(contexts: dict[Command, Cond], switches: Switches) -> _Defines:
    by_toolkit = {command.toolkit: command for command in contexts}
    given: _Defines = {}
    for command, within in contexts.items():
        for where, flags in switches:
            unite(given, (by_toolkit[command.toolkit], flags), where & within)
    return given


def _user_defines(given: _Defines, project: Project, services: Services, whole: Cond) -> list[tuple[str, Cond]]:
    """Each -D definition with its condition. Definitions of one macro keep the order that they have in each command."""
    by_turn: defaultdict[int, dict[str, Cond]] = defaultdict(dict)
    for (command, flags), when in given.items():
        turns: defaultdict[str, int] = defaultdict(int)
        for word in flags:
            for where, chosen in project.switches if word == SWITCHES else [(when, (word,))]:
                for definition in (part for flag in chosen for part in macro_definitions(command, flag)):
                    name = definition.partition("=")[0].partition("(")[0]
                    unite(by_turn[turns[name]], services.places(command).expand(definition), where & when & whole)
                    turns[name] += 1
    return [item for turn in sorted(by_turn) for item in by_turn[turn].items() if item[1].satisfiable()]


class _MacroTableBuilder:
    def __init__(self, macros: Macros, starts: dict[tuple[tuple[str, ...], tuple[str, ...]], Cond]) -> None:
        self.macros = macros
        self.entries: dict[str, MacroEntry[Macro] | None] = {}
        self.clashes: list[Cond] = []
        for (texts, tests), where in starts.items():
            for macro in map(macros.parsed, texts):
                self.entries[macro.name] = assigned(self.entries.get(macro.name), where, macro)
            for name in (*tests, *_DYNAMIC):
                self.entries[name] = assigned(self.entries.get(name), where, BUILT_IN)

    def apply(self, groups: dict[tuple[tuple[str, str], ...], Cond]) -> None:
        for flags, where in groups.items():
            for flag, value in flags:
                if flag == "-D":
                    self.define(value, where)
                else:
                    self.entries[value] = assigned(self.entries.get(value), where, None)

    def define(self, definition: str, where: Cond) -> None:
        macro = self.macros.from_flag(definition)
        old = self.entries.get(macro.name)
        self.clashes += [where & other for other, known in old or () if known is not macro]
        self.entries[macro.name] = assigned(old, where, macro)
