"""Find the variable through which a project takes its architectures."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from everybuild.buildsystems.architectures import respelled
from everybuild.buildsystems.backend import Configured, Request
from everybuild.buildsystems.conventions import ARCH_VARIABLE
from everybuild.buildsystems.gpu import arch_lists, archs_in, is_gpu
from everybuild.project.configures import ArchRoute, Configures
from everybuild.project.sampled.samples import is_named
from everybuild.space import ARCH, TOOLKIT, Space, names
from everybuild.toolchains.arguments import arguments
from everybuild.toolchains.toolbox import vendor_of

_MOST_TRIED = 4
SPELLINGS: tuple[Callable[[str], str], ...] = (names.number, names.dotted, str)


def route_arch(configures: Configures, start: Request, space: Space) -> None:
    """Sets the routes of this vendor: one for single architectures and one for lists, if the space has such values."""
    if not any(map(is_gpu, configures.as_built(start).edges)):
        return
    of_toolkit = space.universe & space.cells[TOOLKIT][space.toolkits.index(start.toolkit.toolkit)]
    archs = [start.arch, *(space.axes[ARCH].keys[at] for at in reversed(space.values_in(of_toolkit, ARCH)))]
    for is_list in (False, True):
        alike = [arch for arch in archs if (count := len(names.arch_members(arch))) and (count > 1) == is_list]
        if alike and (key := (start.toolkit.platform, is_list)) not in configures.routes:
            configures.routes[key] = route = _route(configures, start, alike)
            if route and route.variable:
                configures.notes[key[0], "arch"] = f"the architecture is given as {route.variable}"


def _route(configures: Configures, start: Request, archs: Sequence[str]) -> ArchRoute | None:
    """Tries an architecture that the build would not choose by itself. None if no variable gets it through."""
    given = configures.as_built(replace(start, arch=archs[0]))
    members, texts = names.arch_members(archs[0]), configures.texts(given)
    if arch_lists(given) == {frozenset(members)} and not any(is_named(member, texts) for member in members):
        return ArchRoute()
    default = configures.as_built(replace(start, arch=names.DEFAULT_ARCH))
    own = arch_lists(default)
    supported = configures.services.toolbox.toolchain(start.toolkit).installation.archs if not members[1:] else ()
    others = [*archs, *(arch for arch in reversed(supported) if not names.is_specific(arch))]
    probe = replace(start, arch=next((a for a in others if frozenset(names.arch_members(a)) not in own), archs[0]))
    members = names.arch_members(probe.arch)

    def has_taken(answer: Configured) -> bool:
        return arch_lists(answer) != own and any(listed.issuperset(members) for listed in arch_lists(answer))

    answer = configures.as_built(probe)
    if has_taken(answer) or answer.stop:  # a build that refuses the value has read it
        return ArchRoute()
    for route in _candidates(configures, probe, default if default.edges else answer):
        if has_taken(configures.as_built(probe.with_options({route.variable: route.spell(members)}))):
            return route
    is_mapped = bool(default.edges) and arch_lists(answer) != own  # as from 8.6 to the nearest that it has code for
    return ArchRoute() if is_mapped else None


def _candidates(configures: Configures, probe: Request, answer: Configured) -> Iterator[ArchRoute]:
    """The variables that hold the build's own list, then those whose names suggest it."""
    vendor, own = vendor_of(probe.toolkit), frozenset().union(*arch_lists(answer))
    examples = {name: text for name, text in answer.arch_variables.items() if not text or _archs_of(text) <= own}
    tested = [name for name, places in (answer.reads or {}).items() if places]
    known = [*(option.name for option in answer.options if "ON" not in option.values), *tested]
    for name in filter(ARCH_VARIABLE.fullmatch, known):
        if name.isupper() and not name.startswith("CMAKE_"):
            examples.setdefault(name, "")
    for name in [name for name in examples if name not in configures.taken][:_MOST_TRIED]:
        if (example := examples[name]).startswith("-"):
            yield ArchRoute(name, partial(_as_flags, example, probe))
            continue
        separator = next((mark for mark in ",;" if mark in example), configures.backend.list_separator)
        for spell in SPELLINGS if vendor.family == "cuda" else (str,):
            if not example or any(re.search(rf"(?<![\w.]){re.escape(spell(arch))}(?![\w.])", example) for arch in own):
                yield ArchRoute(name, partial(joined, separator, spell))


def _archs_of(example: str) -> set[str | None]:
    return {*archs_in(example.split())} or set(map(names.arch_key, re.findall(r"[^\s,;]+", example)))


def joined(separator: str, spell: Callable[[str], str], members: Sequence[str]) -> str:
    return separator.join(map(spell, members))


def _as_flags(example: str, probe: Request, members: Sequence[str]) -> str:
    return " ".join(respelled(arguments(example.split()), members, vendor_of(probe.toolkit)))
