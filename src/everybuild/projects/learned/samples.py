"""Choose the configurations to learn from: a base, each value changed alone, and pairs that the build files join."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from everybuild.model import Events
from everybuild.projects.backend import Configured
from everybuild.projects.gpu import arch_lists
from everybuild.projects.matrix import ARCH, TOOLKIT, likely_bases
from everybuild.projects.questions import Questions
from everybuild.space import Cond, Config, names

_MOST_PAIRS = 48

Change = dict[int, int]


@dataclass(frozen=True, eq=False)
class Sample:
    change: Change
    """The values that set it apart from the base."""
    support: Cond
    config: Config
    point: Cond
    configured: Configured


class Sampler:
    """For the toolkits of one vendor."""

    def __init__(self, questions: Questions, whole: Cond, events: Events) -> None:
        self.questions, self.space, self.whole, self.events = questions, questions.space, whole, events
        self.base = self._base()
        self.samples: list[Sample] = []
        """Each comes after those that change fewer values."""
        self._take([{}], "the default configuration")
        if self.samples[0].configured.stop:
            return
        read = [*questions.always_read, *questions.read_axes(self.samples[0].configured)]
        self._take([change for at in read for change in self._changes(at)], "each value alone")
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
        return next((config for config in configs if not self.questions.answer(config).stop), configs[0])

    def _is_own_list(self, arch: int) -> bool:
        return self.space.axes[ARCH].keys[arch] == names.DEFAULT_ARCH

    def _has_other_list(self, sample: Sample) -> bool:
        if TOOLKIT in sample.change or not self._is_own_list(sample.config[ARCH]):
            return False
        plain = next((s for s in self.samples if s.change == {ARCH: sample.config[ARCH]}), sample)
        return arch_lists(plain.configured) != arch_lists(sample.configured)

    def _changes(self, at: int) -> list[Change]:
        return [{at: value} for value in self.space.values_in(self.whole, at) if value != self.base[at]]

    def _take(self, changes: Sequence[Change], what: str) -> None:
        space = self.space
        supports = [(change, space.all(space.cells[at][value] for at, value in change.items())) for change in changes]
        supports = [(change, support) for change, support in supports if (support & self.whole).satisfiable()]
        configs = [space.pick(support & self.whole, self.base) for _, support in supports]
        answers = self.questions.answers(configs, self.events, what)
        for (change, support), config, configured in zip(supports, configs, answers, strict=True):
            self.samples.append(Sample(change, support, config, space.point(config), configured))

    def _joined_with(self, single: Sample, read: Sequence[int]) -> Iterator[Change]:
        """Add each option that is tested in a branch which this change opens, or in one test with it."""
        ((changed, value),) = single.change.items()
        if changed in self.questions.always_read and not (changed == ARCH and self._is_own_list(value)):
            opened = [at for at in self.questions.read_axes(single.configured) if at not in read]
        else:
            before, own = self.samples[0].configured, self._places(single.configured, changed)
            places = {at: self._places(single.configured, at) for at in self.questions.read_axes(single.configured)}
            opened = [
                at for at, here in places.items() if at not in read or here & own or here - self._places(before, at)
            ]
        yield from (single.change | change for at in opened if at != changed for change in self._changes(at))

    def _places(self, configured: Configured, at: int) -> set[str]:
        axis, reads = self.space.axes[at], configured.reads or {}
        places = set(reads.get(axis.setting, ()))
        return places.intersection(reads.get(axis.member, ())) if axis.role == "member" else places
