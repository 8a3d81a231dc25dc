"""Which of a build system's options reach GPU code: each is tried alone, and kept if it changes what that code gets."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from msgspec.structs import replace as replace_in

from everybuild.buildsystems import conventions
from everybuild.buildsystems.backend import Configured, Option, Request
from everybuild.buildsystems.gpu import arch_lists, gpu_edges, is_gpu
from everybuild.model.places import C_LIKE
from everybuild.project.configures import Configures
from everybuild.project.enable_gpu import chooses_vendor
from everybuild.project.sampled.facts import flags_of
from everybuild.space import Axis
from everybuild.space.language import KEYWORDS
from everybuild.space.names import DEFAULT_ARCH
from everybuild.space.roles import BUILT_IN_AXES
from everybuild.store import Store
from everybuild.store.trees import tree_files

_SIGNIFICANT_FLAG = re.compile(
    r"-(?:-?std|x |dc$|-?rdc|-reloc|-device-(?:c$|debug)|f(?:no-)?gpu-rdc|G$|U|include|-?maxrreg|-?e?xpt|-?extended"
    r"|-?gen|-?arch|-offload-arch|m(?:no-)?(?:wave|cumode))|.*(?:Werror|fPIC|fno-(?:exceptions|rtti))"
)
"""The flags, besides -D, that can change a verdict."""
_MOST_TRIED = 120
_NOT_ASKED = Configured()


@dataclass(frozen=True, eq=False)
class OptionTrial:
    """One configure with one option changed, and the configure that it is compared with."""

    option: Option
    value: str
    """For a list, the member that was added or removed."""
    request: Request
    before: Configured
    parent: "OptionTrial | None"
    """The trial that made this option appear or matter."""
    after: Configured = _NOT_ASKED


_Wanted = tuple[Option, Request, OptionTrial | None]


@dataclass
class OptionTrials:
    """The trials for one vendor, and the options that were not tried."""

    base: Configured
    own_list: Configured
    """The answer for the architecture `default`."""
    tried: list[OptionTrial] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    too_late: list[str] = field(default_factory=list)


def trials(configures: Configures, request: Request, deadline: float) -> OptionTrials:
    family = request.toolkit.platform
    met = configures.taken | configures.switched[family].keys()
    for option in _candidates(configures.ask(request), family, met):
        if option.must_be_set:
            with_it = request.with_options({option.name: ";".join(option.chosen or option.values[:1])})
            if gpu_edges(configures.ask(with_it), family):
                request = with_it
            else:
                met = met | {option.name}
    found = OptionTrials(configures.ask(request), configures.ask(replace(request, arch=DEFAULT_ARCH)))
    _try(configures, found, [(option, request, None) for option in _candidates(found.base, family, met)], deadline)
    effective = {trial.option.name for trial in found.tried if not trial.after.stop and not _is_same(trial)}
    known = {trial.option.name for trial in found.tried}
    further: dict[str, _Wanted] = {}
    for parent in (trial for trial in found.tried if not trial.after.stop and trial.request.arch != DEFAULT_ARCH):
        for option in _candidates(parent.after, family, met | effective | {parent.option.name}):
            if option.name not in known or _is_tested_with(option.name, parent):
                further.setdefault(option.name, (option, parent.request, parent))
    _try(configures, found, list(further.values()), deadline)
    return found


def _try(configures: Configures, found: OptionTrials, wanted: Sequence[_Wanted], deadline: float) -> None:
    asked: list[OptionTrial] = []
    for option, start, parent in wanted:
        if len(found.tried) + len(asked) >= _MOST_TRIED:
            found.untried.append(option.name)
            continue
        # An option that builds for the machine's own GPU has an effect only where no architecture is given.
        is_native = conventions.NATIVE_OPTION.search(option.name) and not parent
        own = replace(start, arch=DEFAULT_ARCH) if is_native else start
        for value, text in _changes(option):
            asked.append(OptionTrial(option, value, own.with_options({option.name: text}), configures.ask(own), parent))

    def ask(trial: OptionTrial) -> Configured:
        return configures.ask(replace(trial.request, is_trial=True)) if time.monotonic() < deadline else _NOT_ASKED

    for trial, after in zip(asked, configures.each(ask, asked, configures.services.events, "each option"), strict=True):
        if after is _NOT_ASKED:
            found.too_late.append(trial.option.name)
        else:
            found.tried.append(replace(trial, after=after))


def _is_same(trial: OptionTrial) -> bool:
    return (trial.before.edges, trial.before.tree) == (trial.after.edges, trial.after.tree)


def _is_tested_with(name: str, parent: OptionTrial) -> bool:
    """Whether an option is in one test with the changed option, or in a branch that the change has opened."""
    before, after = parent.before.reads or {}, parent.after.reads or {}
    places = set(after.get(name, ()))
    return not places.isdisjoint(after.get(parent.option.name, ())) or not places.issubset(before.get(name, ()))


def _candidates(configured: Configured, family: str, met: set[str]) -> Iterator[Option]:
    """The options worth trying. Those that name the GPU or warnings come first, since only so many are tried."""
    for option in sorted(configured.options, key=lambda option: not conventions.LIKELY_OPTION.search(option.name)):
        name, is_value = option.name, not option.is_list and "ON" not in option.values
        presets = [preset[name] for preset in configured.presets.values() if is_value and name in preset]
        option = replace_in(option, values=tuple(dict.fromkeys([*option.values, *presets])))
        if name in met or len(option.values) < 2 or name.lower() in (*KEYWORDS, *BUILT_IN_AXES):
            continue
        is_foreign = conventions.UNRELATED_OPTION.search(name) or conventions.VENDORED.search(option.at.file)
        of_other_vendor = any(words.search(name) for own, words in conventions.VENDOR_OPTION.items() if own != family)
        chooses_arch = conventions.ARCH_VARIABLE.fullmatch(name) and not {"ON", "yes"}.intersection(option.values)
        if configured.has_read(name) and not (is_foreign or of_other_vendor or chooses_arch or chooses_vendor(option)):
            yield option


def _changes(option: Option) -> list[tuple[str, str]]:
    if not option.is_list:
        return [(value, value) for value in option.values[1:]]
    chosen = set(option.chosen or option.values)
    lists = {flipped: [m for m in option.values if (m in chosen) != (m == flipped)] for flipped in option.values}
    return [(flipped, ";".join(members)) for flipped, members in lists.items() if members]


def axes_of(tried: Sequence[OptionTrial], store: Store, is_read: Callable[[str], bool]) -> dict[Option, list[Axis]]:
    """The axes for the options that reach GPU code. `is_read` says whether GPU code names a macro."""
    values: dict[str, tuple[Option, list[str]]] = {}
    for trial in tried:
        if _reaches_gpu_code(trial, store, is_read):
            for kept in filter(None, (trial.parent, trial)):
                values.setdefault(kept.option.name, (kept.option, [kept.option.values[0]]))[1].append(kept.value)
    return {
        option: [Axis.member_of(name, member) for member in option.values]
        if option.is_list
        else [Axis.plain(name, "option", list(dict.fromkeys(kept)))]
        for name, (option, kept) in values.items()
    }


def _reaches_gpu_code(trial: OptionTrial, store: Store, is_read: Callable[[str], bool]) -> bool:
    if trial.after.stop:
        return trial.after.stop.blame == "project"
    before, after = ({edge.name: edge for edge in filter(is_gpu, c.edges)} for c in (trial.before, trial.after))
    if not after:
        return False
    if after.keys() - before.keys() or arch_lists(trial.after) - arch_lists(trial.before):
        return True
    answers = trial.before, trial.after
    links = [{(e.name, e.inputs) for e in c.edges if not before.keys().isdisjoint(e.inputs)} for c in answers]
    pairs = {(before[name].argv, edge.argv) for name, edge in after.items()}
    flags = {" ".join(words) for old, new in pairs for words, _ in set(flags_of(old)) ^ set(flags_of(new))}
    macros = {found[1] for flag in flags if (found := re.match(r"-D ?(\w+)", flag))}
    macros.update(_changed_macros(store, trial.before.tree, trial.after.tree))
    changes_macro = any(is_read(macro) or conventions.READ_BY_TOOLKIT.match(macro) for macro in macros)
    return changes_macro or bool(links[1] - links[0]) or any(map(_SIGNIFICANT_FLAG.match, flags))


def _changed_macros(store: Store, *trees: str) -> Iterator[str]:
    old, new = (tree_files(store, tree) if tree else {} for tree in trees)
    for name in old.keys() & new.keys():
        if C_LIKE.search(name) and old[name] != new[name]:
            lines = set(store.blob(old[name]).splitlines()) ^ set(store.blob(new[name]).splitlines())
            for line in (line.decode("latin-1") for line in lines):
                defined = re.search(r"#\s*(?:define|undef)\s+(\w+)", line)
                yield from [defined[1]] if defined else re.findall(r"(\w+)\s*=", line)
