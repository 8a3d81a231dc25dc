"""Which of a build system's options reach GPU code: each is tried alone, and kept if it changes what that code gets."""

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from msgspec.structs import replace as replace_in

from everybuild.buildsystems.backend import Configured, Option, Request
from everybuild.buildsystems.gpu import arch_lists, gpu_edges, is_gpu
from everybuild.infer.files import VENDORED
from everybuild.model import Events
from everybuild.model.places import C_LIKE
from everybuild.project.configures import ARCH_VARIABLE, Configures, chooses_vendor
from everybuild.project.sampled.facts import flags_of
from everybuild.space import Axis
from everybuild.space.language import KEYWORDS
from everybuild.space.names import DEFAULT_ARCH
from everybuild.store import Store
from everybuild.store.trees import tree_files

_ELSEWHERE = re.compile(
    r"(?i)(?:^|[_-])(?:METAL|VULKAN|SYCL|OPENCL|MUSA|CANN|WEBGPU|WASM|ACCELERATE|DOC(?:S|UMENTATION)?|DOXYGEN|SPHINX"
    r"|INSTALL|PACKAGE|PACKAGING|S?CCACHE|SANITIZ\w+|[ATU]B?SAN|COVERAGE|GCOV|GPROF|LTO|IPO|TIDY|CPPCHECK|CLANG.FORMAT|IWYU"
    r"|AVX\w*|SSE\w*|AMX|NEON|SVE|RVV|VERBOSE)(?:[_-]|$)"
)
"""Other platforms, host instruction sets and housekeeping: not worth a configure."""
_LIKELY = re.compile(r"(?i)CUDA|HIP|GPU|^CMAKE|WARN|WERROR|TYPES")
_OF_VENDOR = {"cuda": re.compile(r"(?i)(?:^|[_-])CUDA[_-]"), "rocm": re.compile(r"(?i)(?:^|[_-])(?:HIP|ROCM)[_-]")}
_TELLING = re.compile(
    r"-(?:-?std|x |dc$|-?rdc|-reloc|-device-(?:c$|debug)|f(?:no-)?gpu-rdc|G$|U|include|-?maxrreg|-?e?xpt|-?extended"
    r"|-?gen|-?arch|-offload-arch|m(?:no-)?(?:wave|cumode))|.*(?:Werror|fPIC|fno-(?:exceptions|rtti))"
)
"""The flags, besides -D, that can change a verdict."""
_READ_BY_TOOLKITS = re.compile(r"NDEBUG$|_|(?:CUB|THRUST|CCCL|LIBCUDACXX|CUDA_API|HIP)_")
_MOST_TRIED = 120
_NOT_ASKED = Configured()


@dataclass(frozen=True, eq=False)
class OptionTrial:
    option: Option
    value: str
    """For a list, the member that was added or removed."""
    request: Request
    before: Configured
    after: Configured
    parent: "OptionTrial | None"
    """The change that brought this option into play."""


@dataclass
class OptionTrials:
    """For one vendor."""

    base: Configured
    own_list: Configured
    """The answer for the architecture `default`."""
    tried: list[OptionTrial] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    too_late: list[str] = field(default_factory=list)
    deadline: float = math.inf


def trials(configures: Configures, request: Request, events: Events, deadline: float) -> OptionTrials:
    family = request.toolkit.platform
    met = configures.taken | configures.switched[family].keys()
    for option in _candidates(configures.ask(request), family, met):
        if option.must_be_set:
            with_it = _set(request, option, ";".join(option.chosen or option.values[:1]))
            if gpu_edges(configures.ask(with_it), family):
                request = with_it
            else:
                met = met | {option.name}
    found = OptionTrials(
        configures.ask(request), configures.ask(replace(request, arch=DEFAULT_ARCH)), deadline=deadline
    )
    options = _candidates(found.base, family, met)
    _try(configures, found, [(option, request, None) for option in options], events)
    felt = {trial.option.name for trial in found.tried if not trial.after.stop and not _is_same(trial)}
    known = {trial.option.name for trial in found.tried}
    further: dict[str, tuple[Option, Request, OptionTrial | None]] = {}
    for parent in (trial for trial in found.tried if not trial.after.stop and trial.request.arch != DEFAULT_ARCH):
        for option in _candidates(parent.after, family, met | felt | {parent.option.name}):
            if option.name not in known or _is_tested_with(option.name, parent):
                further.setdefault(option.name, (option, parent.request, parent))
    _try(configures, found, list(further.values()), events)
    return found


def _try(
    configures: Configures,
    found: OptionTrials,
    wanted: Sequence[tuple[Option, Request, OptionTrial | None]],
    events: Events,
) -> None:
    asked: list[tuple[Option, str, Request, Configured, OptionTrial | None]] = []
    for option, start, parent in wanted:
        if len(found.tried) + len(asked) >= _MOST_TRIED:
            found.untried.append(option.name)
            continue
        # Whether to build for the machine's own GPU shows only where no architecture is given.
        own = replace(start, arch=DEFAULT_ARCH) if "NATIVE" in option.name.upper() and not parent else start
        asked += [
            (option, value, _set(own, option, text), configures.ask(own), parent) for value, text in _changes(option)
        ]

    def ask(request: Request) -> Configured:
        return configures.ask(replace(request, is_trial=True)) if time.monotonic() < found.deadline else _NOT_ASKED

    for item, after in zip(
        asked, configures.each(ask, [item[2] for item in asked], events, "each option"), strict=True
    ):
        if after is _NOT_ASKED:
            found.too_late.append(item[0].name)
        else:
            found.tried.append(OptionTrial(*item[:4], after, item[4]))


def _is_same(trial: OptionTrial) -> bool:
    return (trial.before.edges, trial.before.tree) == (trial.after.edges, trial.after.tree)


def _is_tested_with(name: str, parent: OptionTrial) -> bool:
    """In one test with the changed option, or in a branch that the change has opened."""
    before, after = parent.before.reads or {}, parent.after.reads or {}
    places = set(after.get(name, ()))
    return not places.isdisjoint(after.get(parent.option.name, ())) or not places.issubset(before.get(name, ()))


def _candidates(configured: Configured, family: str, met: set[str]) -> Iterator[Option]:
    """Those that name the GPU or warnings first, since only so many are tried."""
    for option in sorted(configured.options, key=lambda option: not _LIKELY.search(option.name)):
        name = option.name
        presets = (
            []
            if option.is_list or "ON" in option.values
            else [p[name] for p in configured.presets.values() if name in p]
        )
        option = replace_in(option, values=tuple(dict.fromkeys([*option.values, *presets])))
        is_foreign = (
            _ELSEWHERE.search(name)
            or VENDORED.search(option.at.file)
            or any(p.search(name) for own, p in _OF_VENDOR.items() if own != family)
        )
        chooses_arch = ARCH_VARIABLE.fullmatch(name) and not {"ON", "yes"}.intersection(option.values)
        if (
            name in met
            or len(option.values) < 2
            or name.lower() in (*KEYWORDS, "toolkit", "arch", "std", "host", "linker")
        ):
            continue
        if configured.has_read(name) and not (is_foreign or chooses_arch or chooses_vendor(option)):
            yield option


def _changes(option: Option) -> list[tuple[str, str]]:
    if not option.is_list:
        return [(value, value) for value in option.values[1:]]
    chosen = set(option.chosen or option.values)
    lists = {flipped: [m for m in option.values if (m in chosen) != (m == flipped)] for flipped in option.values}
    return [(flipped, ";".join(members)) for flipped, members in lists.items() if members]


def _set(request: Request, option: Option, value: str) -> Request:
    return replace(request, options=tuple((dict(request.options) | {option.name: value}).items()))


def axes_of(tried: Sequence[OptionTrial], store: Store, is_read: Callable[[str], bool]) -> dict[Option, list[Axis]]:
    """`is_read` says whether GPU code names a macro."""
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
    links = [
        {(e.name, e.inputs) for e in c.edges if not before.keys().isdisjoint(e.inputs)}
        for c in (trial.before, trial.after)
    ]
    pairs = {(before[name].argv, edge.argv) for name, edge in after.items()}
    flags = {" ".join(words) for old, new in pairs for words, _ in set(flags_of(old)) ^ set(flags_of(new))}
    macros = {found[1] for flag in flags if (found := re.match(r"-D ?(\w+)", flag))}
    macros.update(_changed_macros(store, trial.before.tree, trial.after.tree))
    return (
        bool(links[1] - links[0])
        or any(map(_TELLING.match, flags))
        or any(is_read(m) or _READ_BY_TOOLKITS.match(m) for m in macros)
    )


def _changed_macros(store: Store, *trees: str) -> Iterator[str]:
    old, new = (tree_files(store, tree) if tree else {} for tree in trees)
    for name in old.keys() & new.keys():
        if C_LIKE.search(name) and old[name] != new[name]:
            lines = set(store.blob(old[name]).splitlines()) ^ set(store.blob(new[name]).splitlines())
            for line in (line.decode("latin-1") for line in lines):
                defined = re.search(r"#\s*(?:define|undef)\s+(\w+)", line)
                yield from [defined[1]] if defined else re.findall(r"(\w+)\s*=", line)
