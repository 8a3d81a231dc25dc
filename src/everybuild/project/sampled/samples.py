"""Choose the configurations to learn from: a base, each value changed alone, and pairs that the build files join."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from everybuild.buildsystems.backend import Configured
from everybuild.buildsystems.gpu import arch_lists
from everybuild.model import Events
from everybuild.project.matrix import likely_bases
from everybuild.project.requests import Requests
from everybuild.project.sampled.archs import interpolated, is_named
from everybuild.space import ARCH, TOOLKIT, Cond, Config, names

_MOST_PAIRS = 48

AxisChange = dict[int, int]


@dataclass(frozen=True, eq=False)
class Sample:
    change: AxisChange
    """The values that set it apart from the base."""
    support: Cond
    config: Config
    point: Cond
    configured: Configured


class Sampler:
    """For the toolkits of one vendor."""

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
        # Learning goes by this order.
        self.samples[1:] = sorted(self.samples[1:], key=lambda s: [(read.index(at), v) for at, v in s.change.items()])
        singles = self.samples[1:]
        # A project's own list of architectures often depends on the toolkit.
        lists = [s for s in singles if s.change.keys() == {ARCH} and self._is_own_list(s.change[ARCH])]
        self._take([s.change | change for s in lists for change in self._changes(TOOLKIT)], "its own architectures")
        pairs = {frozenset(pair.items()): pair for single in singles for pair in self._joined_with(single, read)}
        self._take(list(islice(pairs.values(), _MOST_PAIRS)), "options that meet")
        others = [sample for sample in self.samples if len(sample.change) > 1 and self._has_other_list(sample)]
        self._take([s.change | change for s in others for change in self._changes(TOOLKIT)], "its own architectures")

    def _base(self) -> Config:
        """The newest toolkit that configures."""
        configs = list(likely_bases(self.space, self.whole))
        return next((config for config in configs if not self.requests.answer(config).stop), configs[0])

    def _is_own_list(self, arch: int) -> bool:
        return self.space.axes[ARCH].keys[arch] == names.DEFAULT_ARCH

    def _has_other_list(self, sample: Sample) -> bool:
        if TOOLKIT in sample.change or not self._is_own_list(sample.config[ARCH]):
            return False
        plain = next((s for s in self.samples if s.change == {ARCH: sample.config[ARCH]}), sample)
        return arch_lists(plain.configured) != arch_lists(sample.configured)

    def _changes(self, at: int) -> list[AxisChange]:
        return [{at: value} for value in self.space.values_in(self.whole, at) if value != self.base[at]]

    def _take(self, changes: Sequence[AxisChange], what: str) -> None:
        samples = [sample for change in changes if (sample := self._unasked(change))]
        answers = self.requests.answers([sample.config for sample in samples], self.events, what)
        self.samples += [replace(sample, configured=answer) for sample, answer in zip(samples, answers, strict=True)]

    def _unasked(self, change: AxisChange) -> Sample | None:
        space = self.space
        support = space.all(space.cells[at][value] for at, value in change.items())
        if not (support & self.whole).satisfiable():
            return None
        config = space.pick(support & self.whole, self.base)
        return Sample(change, support, config, space.point(config), Configured())

    def _take_archs(self) -> None:
        """The ends of each run of like architectures, and its middle where those differ in more than their names."""
        keys, texts = self.space.axes[ARCH].keys, self.requests.configures.texts(self.samples[0].configured)
        unasked = {s.change[ARCH]: s for change in self._changes(ARCH) if (s := self._unasked(change))}
        runs: defaultdict[object, list[int]] = defaultdict(list)
        for value, sample in unasked.items():
            is_plain = len(names.arch_members(keys[value])) == 1 and not is_named(keys[value], texts)
            kind = (sample.config[TOOLKIT], re.sub(r"^sm_\d+|^gfx\w+", "", keys[value]))
            runs[kind if is_plain else value].append(value)
        spans = [
            sorted(run, key=lambda value: names.arch_rank(keys[value])) if run[1:] else run for run in runs.values()
        ]
        known: dict[int, Configured] = {}
        while spans:
            ends = dict.fromkeys(value for span in spans for value in (span[0], span[-1]) if value not in known)
            self._take([{ARCH: value} for value in ends], "each architecture")
            known = {s.change[ARCH]: s.configured for s in self.samples if ARCH in s.change}
            halves = []
            for span in (span for span in spans if len(span) > 2):
                around = {keys[value]: known[value] for value in (span[0], span[-1])}
                guesses = {value: guess for value in span[1:-1] if (guess := interpolated(around, keys[value]))}
                self.samples += [replace(unasked[value], configured=guess) for value, guess in guesses.items()]
                halves += [] if guesses else [span[: len(span) // 2 + 1], span[len(span) // 2 :]]
            spans = halves

    def _joined_with(self, single: Sample, read: Sequence[int]) -> Iterator[AxisChange]:
        """Add each option that is tested in a branch which this change opens, or in one test with it."""
        ((changed, value),) = single.change.items()
        if changed in self.requests.always_read and not (changed == ARCH and self._is_own_list(value)):
            opened = [at for at in self.requests.read_axes(single.configured) if at not in read]
        else:
            before, own = self.samples[0].configured, self._places(single.configured, changed)
            places = {at: self._places(single.configured, at) for at in self.requests.read_axes(single.configured)}
            opened = [
                at for at, here in places.items() if at not in read or here & own or here - self._places(before, at)
            ]
        yield from (single.change | change for at in opened if at != changed for change in self._changes(at))

    def _places(self, configured: Configured, at: int) -> set[str]:
        axis, reads = self.space.axes[at], configured.reads or {}
        places = set(reads.get(axis.setting, ()))
        return places.intersection(reads.get(axis.member, ())) if axis.role == "member" else places
