"""Choose the configurations to learn from: a base, each value changed alone, and pairs of options that interact."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from msgspec.structs import replace as replace_in

from everybuild.buildsystems.backend import Configured
from everybuild.buildsystems.gpu import arch_lists
from everybuild.model import Events
from everybuild.project.matrix import likely_bases
from everybuild.project.requests import Requests
from everybuild.space import ARCH, TOOLKIT, Cond, Config, names

_MOST_PAIRS = 48

AxisChange = dict[int, int]
_Argv = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Sample:
    """One configuration, and the result of configuring it."""

    change: AxisChange
    """The values in which it differs from the base."""
    support: Cond
    config: Config
    point: Cond
    arch: str
    same_arch: Cond
    configured: Configured


class Sampler:
    """Chooses and configures the samples for the toolkits of one vendor."""

    def __init__(self, requests: Requests, whole: Cond, events: Events) -> None:
        self.requests, self.space, self.whole, self.events = requests, requests.space, whole, events
        self.base = self._base()
        self.samples: list[Sample] = []
        """Each comes after those that change fewer values."""
        self._take([{}], "the default configuration")
        if self.samples[0].configured.stop:
            return
        read = [*requests.always_read, *requests.read_axes(self.samples[0].configured)]
        self._take([change for at in read if at != ARCH for change in self._changes(at)], "each value alone")
        self._take_archs()
        # The model learns in this order.
        self.samples[1:] = sorted(self.samples[1:], key=lambda s: [(read.index(at), v) for at, v in s.change.items()])
        singles = self.samples[1:]
        # A project's own list of architectures often depends on the toolkit.
        lists = [s for s in singles if s.change.keys() == {ARCH} and self._is_own_list(s.change[ARCH])]
        self._take([s.change | change for s in lists for change in self._changes(TOOLKIT)], "its own architectures")
        joined = [own.change | single.change for own in lists for single in singles if self._chooses_archs(single)]
        joined += (pair for single in singles for pair in self._joined_with(single, read))
        pairs = {frozenset(pair.items()): pair for pair in joined}
        self._take(list(islice(pairs.values(), _MOST_PAIRS)), "options that interact")
        others = [sample for sample in self.samples if len(sample.change) > 1 and self._has_other_list(sample)]
        self._take([s.change | change for s in others for change in self._changes(TOOLKIT)], "its own architectures")

    def _base(self) -> Config:
        """The base configuration: the one with the newest toolkit that configures."""
        configs = list(likely_bases(self.space, self.whole))
        return next((config for config in configs if not self.requests.answer(config).stop), configs[0])

    def _is_own_list(self, arch: int) -> bool:
        return self.space.axes[ARCH].keys[arch] == names.DEFAULT_ARCH

    def _has_other_list(self, sample: Sample) -> bool:
        if TOOLKIT in sample.change or not self._is_own_list(sample.config[ARCH]):
            return False
        plain = next((s for s in self.samples if s.change == {ARCH: sample.config[ARCH]}), sample)
        return arch_lists(plain.configured) != arch_lists(sample.configured)

    def _chooses_archs(self, single: Sample) -> bool:
        """Whether an option changes the build's own list, which the sample hides if it has put another in its place."""
        requests = self.requests
        if single.configured.stop or single.change.keys().isdisjoint(requests.options):
            return False
        base, own = (requests.configures.as_built(requests.request(c)) for c in (self.base, single.config))
        return arch_lists(base) != arch_lists(own)

    def _changes(self, at: int) -> list[AxisChange]:
        return [{at: value} for value in self.space.values_in(self.whole, at) if value != self.base[at]]

    def _take(self, changes: Sequence[AxisChange], what: str) -> None:
        samples = [sample for change in changes if (sample := self._pending(change))]
        answers = self.requests.answers([sample.config for sample in samples], self.events, what)
        self.samples += [replace(sample, configured=answer) for sample, answer in zip(samples, answers, strict=True)]

    def _pending(self, change: AxisChange) -> Sample | None:
        space = self.space
        support = space.all(space.cells[at][value] for at, value in change.items())
        if not (support & self.whole).satisfiable():
            return None
        config = space.pick(support & self.whole, self.base)
        arch, same_arch = space.axes[ARCH].keys[config[ARCH]], space.cells[ARCH][config[ARCH]]
        return Sample(change, support, config, space.point(config), arch, same_arch, Configured())

    def _take_archs(self) -> None:
        """Sample the ends of each range of similar architectures, and bisect it if the rest cannot be interpolated."""
        keys, texts = self.space.axes[ARCH].keys, self.requests.configures.texts(self.samples[0].configured)
        pending = {s.change[ARCH]: s for change in self._changes(ARCH) if (s := self._pending(change))}
        runs: defaultdict[object, list[int]] = defaultdict(list)
        for value, sample in pending.items():
            is_plain = len(names.arch_members(keys[value])) == 1 and not is_named(keys[value], texts)
            kind = (sample.config[TOOLKIT], re.sub(r"^sm_\d+|^gfx\w+", "", keys[value]))
            runs[kind if is_plain else value].append(value)
        spans = [sorted(run, key=lambda at: names.arch_rank(keys[at])) if run[1:] else run for run in runs.values()]
        known: dict[int, Configured] = {}
        while spans:
            ends = dict.fromkeys(value for span in spans for value in (span[0], span[-1]) if value not in known)
            self._take([{ARCH: value} for value in ends], "each architecture")
            known = {s.change[ARCH]: s.configured for s in self.samples if ARCH in s.change}
            halves = []
            for span in (span for span in spans if len(span) > 2):
                around = {keys[value]: known[value] for value in (span[0], span[-1])}
                guesses = {value: guess for value in span[1:-1] if (guess := _interpolated(around, keys[value]))}
                self.samples += [replace(pending[value], configured=guess) for value, guess in guesses.items()]
                if not guesses:
                    halves += [span[: len(span) // 2 + 1], span[len(span) // 2 :]]
            spans = halves

    def _joined_with(self, single: Sample, read: Sequence[int]) -> Iterator[AxisChange]:
        """Pair the change with each option that is tested in a branch which it enables, or in the same test."""
        ((changed, value),) = single.change.items()
        if changed in self.requests.always_read and not (changed == ARCH and self._is_own_list(value)):
            opened = [at for at in self.requests.read_axes(single.configured) if at not in read]
        else:
            base, own = self.samples[0].configured, self._places(single.configured, changed)
            places = {at: self._places(single.configured, at) for at in self.requests.read_axes(single.configured)}
            opened = [at for at, now in places.items() if at not in read or now & own or now - self._places(base, at)]
        yield from (single.change | change for at in opened if at != changed for change in self._changes(at))

    def _places(self, configured: Configured, at: int) -> set[str]:
        axis, reads = self.space.axes[at], configured.reads or {}
        places = set(reads.get(axis.setting, ()))
        return places.intersection(reads.get(axis.member, ())) if axis.role == "member" else places


def is_named(arch: str, texts: Sequence[str]) -> bool:
    """Whether a build file mentions the architecture's number, and so may treat it specially."""
    plain = re.sub(r"(?<=\d)[af]$", "", arch) if arch.startswith("sm_") else arch
    spelled = "|".join(re.escape(word) for word in (names.number(plain), names.dotted(plain)))
    return any(map(re.compile(rf"(?<![a-zA-Z\d.])(?:{spelled})(?![\d.]?\d)").search, texts))


def _interpolated(ends: Mapping[str, Configured], arch: str) -> Configured | None:
    """The result for `arch`, if those for the two ends differ only in the name of the architecture."""
    (low, below), (high, above) = ends.items()
    if below.stop or above.stop or len(below.edges) != len(above.edges) or below.tree != above.tree:
        return None
    commands: dict[tuple[_Argv, _Argv], _Argv | None] = {}
    edges = []
    for one, other in zip(below.edges, above.edges, strict=True):
        if (pair := (one.argv, other.argv)) not in commands:
            is_alike = len(one.argv) == len(other.argv) and _respelled(*pair, low, high) == other.argv
            commands[pair] = _respelled(*pair, low, arch) if is_alike else None
        if (argv := commands[pair]) is None or replace_in(one, argv=other.argv) != other:
            return None
        edges.append(replace_in(one, argv=argv))
    return replace_in(below, edges=tuple(edges))


def _respelled(words: _Argv, others: _Argv, old: str, new: str) -> _Argv:
    """Replace the architecture only in the words that differ: its number may appear in a path by chance."""
    pattern = re.compile(rf"(?<!\d){re.escape(names.number(old))}(?!\d)")
    pairs = zip(words, others, strict=True)
    return tuple(word if word == other else pattern.sub(names.number(new), word) for word, other in pairs)
