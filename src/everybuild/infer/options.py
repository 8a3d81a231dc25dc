"""Try each of a build system's options, and keep as axes those that make a difference to GPU code.

Each is changed alone. One that then does nothing is changed again beside the options that are tested with it, and at
the far end of the toolkits and architectures. A name decides only what is tried first.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_in

from everybuild.buildsystems import conventions
from everybuild.buildsystems.backend import NO_TIME, Configured, Option, Request
from everybuild.buildsystems.gpu import gpu_edges
from everybuild.infer.effects import Effects
from everybuild.model import OmittedOption
from everybuild.project.configures import Configures
from everybuild.project.enable_gpu import turns_on
from everybuild.space import Axis
from everybuild.space.language import KEYWORDS
from everybuild.space.names import DEFAULT_ARCH
from everybuild.space.roles import BUILT_IN_AXES

_MOST_TOGETHER = 3
"""The most options that one trial changes."""
_MOST_PARTNERS = 3
"""In one round, an option is tried beside at most this many others."""
_LEAST_IN_A_GROUP = 4
_NO_EFFECT = "it changes no target that has GPU code"


@dataclass(frozen=True, eq=False)
class OptionTrial:
    """One option changed, and the configuration that this is compared with."""

    option: Option
    value: str
    """For a list, the member that was added or removed."""
    start: Request
    request: Request
    parents: tuple["OptionTrial", ...] = ()
    """The trials whose changes `start` has."""


class OptionTrials:
    """The trials of one vendor."""

    def __init__(self, configures: Configures, effects: Effects, vendors: Set[str], deadline: float) -> None:
        """`vendors` are those for which the project has code."""
        self.configures, self.effects, self._vendors, self._deadline = configures, effects, vendors, deadline
        self.tried: list[OptionTrial] = []
        self.options: dict[str, Option] = {}
        """All that were met, each with the value first that this vendor's default build has."""
        self._late: list[OptionTrial] = []
        self._cleared: list[OptionTrial] = []
        """Those that changed nothing when they were made together."""
        self._untried: dict[tuple[str, str], OmittedOption] = {}
        self._counts: dict[OptionTrial, bool] = {}

    def run(self, start: Request, far_end: Request) -> None:
        """`far_end` has the oldest toolkit and architecture."""
        self.family = start.toolkit.platform
        self.start = start = self._with_required(start)
        self.base, self.own_list = self.configures.ask(start), self.configures.ask(replace(start, arch=DEFAULT_ARCH))
        # These few decide what the build that ships is compiled for, so a budget must not cut them off.
        self._try(self._elsewhere(replace(start, arch=DEFAULT_ARCH), with_joint=False))
        alone = [trial for option in self._candidates(self.base) for trial in self._changes(option, start)]
        last = self._try(self._without_untested(alone))
        for _ in range(1, _MOST_TOGETHER):
            last = self._try([*self._beside(last), *(t for stopped in last for t in self._with_a_partner(stopped))])
        for other in (replace(start, arch=DEFAULT_ARCH), replace(far_end, options=start.options)):
            if other != start and {option.name for option in self._candidates(self.base)} - self._settled():
                self._try(self._elsewhere(other))

    def _with_required(self, start: Request) -> Request:
        """Some options must be set, since no value stands for leaving them unset."""
        for option in self._candidates(self.configures.ask(start)):
            if option.must_be_set and option.name not in self.configures.switched[self.family]:
                with_it = start.with_options({option.name: ";".join(option.chosen or option.values[:1])})
                if gpu_edges(answer := self.configures.ask(with_it), self.family) or answer.public.headers:
                    start = with_it
                else:
                    why = "the build has no GPU code once it is set: list its values under [matrix.options]"
                    self._untried[option.name, ""] = OmittedOption(option.name, why, is_unchecked=True)
        return start

    def _candidates(self, configured: Configured) -> Iterator[Option]:
        for declared in sorted(configured.options, key=_unlikeliness):
            name, is_value = declared.name, not declared.is_list and "ON" not in declared.values
            presets = [preset[name] for preset in configured.presets.values() if is_value and name in preset]
            switched = self.configures.switched[self.family].get(name)
            if switched is not None and declared.values[1:] and "ON" in declared.values:
                switched = "OFF" if conventions.OFF.fullmatch(switched) else "ON"
            first = [] if switched is None or declared.is_list else [switched]
            option = replace_in(declared, values=tuple(dict.fromkeys([*first, *declared.values, *presets])))
            self.options.setdefault(name, option)
            if omitted := self._refusal(option):
                self._untried[name, ""] = omitted
            elif configured.has_read(name) and (name, "") not in self._untried:
                yield option

    def _refusal(self, option: Option) -> OmittedOption | None:
        name = option.name
        if name in self.configures.taken:
            return OmittedOption(name, "the settings give its value")
        if any(route and route.variable == name for route in self.configures.routes.values()):
            return OmittedOption(name, "it takes the architecture, which is an axis")
        if len(option.values) < 2:
            return OmittedOption(name, "the build files name no other value for it")
        if name.lower() in KEYWORDS or name in BUILT_IN_AXES:
            return OmittedOption(name, "conditions reserve its name, so it cannot be an axis", is_unchecked=True)
        return None

    def _changes(self, option: Option, start: Request, *parents: OptionTrial) -> Iterator[OptionTrial]:
        chosen = set(option.chosen or option.values)
        for value in option.values if option.is_list else option.values[1:]:
            members = [member for member in option.values if (member in chosen) != (member == value)]
            if why := "" if option.is_list else self._not_for_here(option.name, value):
                self._untried[option.name, value] = OmittedOption(option.name, why, value)
            elif members or not option.is_list:
                request = start.with_options({option.name: ";".join(members) if option.is_list else value})
                yield OptionTrial(option, value, start, request, parents)

    def _not_for_here(self, name: str, value: str) -> str:
        if conventions.PLATFORM.fullmatch(value):
            return "it names a platform, and the machine decides that"
        others = (vendor for vendor in self._vendors if vendor != self.family and turns_on(name, value, vendor))
        return next((f"it chooses {vendor}, and the toolkit decides that" for vendor in others), "")

    def _try(self, wanted: Iterable[OptionTrial]) -> list[OptionTrial]:
        trials = list(wanted)
        answers = self.configures.each(self._ask, trials, self.configures.services.events, "each option")
        self._late += (trial for trial, answer in zip(trials, answers, strict=True) if answer.stop == NO_TIME)
        self.tried += (done := [trial for trial, answer in zip(trials, answers, strict=True) if answer.stop != NO_TIME])
        self._counts.clear()  # an answer may have changed which files are built on demand
        return done

    def _ask(self, trial: OptionTrial) -> Configured:
        def both() -> Configured:
            self.configures.ask(replace(trial.start, is_trial=True))
            return self.configures.ask(replace(trial.request, is_trial=True))

        return self.configures.in_time(both, self._deadline)

    def _without_untested(self, trials: Sequence[OptionTrial]) -> list[OptionTrial]:
        """Options that no condition tests cannot hide each other's effect, so one configure may clear them all."""
        reads, names = self.base.reads or {}, Counter(trial.option.name for trial in trials)
        cleared = self._clear([t for t in trials if reads.get(t.option.name) == () and names[t.option.name] == 1])
        self._cleared += (trial for trial in trials if trial in cleared)
        return [trial for trial in trials if trial not in cleared]

    def _clear(self, group: Sequence[OptionTrial]) -> set[OptionTrial]:
        if len(group) < _LEAST_IN_A_GROUP:
            return set()
        changes = {name: value for trial in group for name, value in trial.request.options if name == trial.option.name}
        after = self._ask(replace(group[0], request=self.start.with_options(changes)))
        if after.stop == NO_TIME:
            return set()
        if after.stop or _tests(after) != _tests(self.base) or self.effects.differ(self.base, after):
            return self._clear(group[: len(group) // 2]) | self._clear(group[len(group) // 2 :])
        return set(group)

    def counts(self, trial: OptionTrial) -> bool:
        """Whether the change makes a difference to GPU code, or makes the build files fail."""
        if trial not in self._counts:
            before, after = self.configures.ask(trial.start), self.configures.ask(trial.request)
            self._counts[trial] = after.stop.blame == "project" if after.stop else self.effects.differ(before, after)
        return self._counts[trial]

    def _settled(self) -> set[str]:
        """The options that are known to count, or to need something that is missing."""
        stops = ((trial, self.configures.ask(trial.request).stop) for trial in self.tried)
        return {trial.option.name for trial, stop in stops if self.counts(trial) or (stop and stop.blame == "machine")}

    def _beside(self, parents: Sequence[OptionTrial]) -> Iterator[OptionTrial]:
        """The options that a change has brought into play, or that are in one test with it."""
        settled, known, turns = (
            self._settled(),
            {trial.option.name for trial in (*self.tried, *self._cleared)},
            Counter[str](),
        )
        for parent in sorted(parents, key=lambda parent: not self.counts(parent)):
            before, after = self.configures.ask(parent.start), self.configures.ask(parent.request)
            changed = {trial.option.name for trial in (parent, *parent.parents)}
            for option in self._candidates(after) if not after.stop else ():
                places = _places(after, option.name)
                is_met = places & _places(after, parent.option.name) or places - _places(before, option.name)
                is_open = option.name not in settled | changed and turns[option.name] < _MOST_PARTNERS
                if is_open and (is_met or (option.name not in known and not turns[option.name])):
                    turns[option.name] += 1
                    yield from self._changes(option, parent.request, *parent.parents, parent)

    def _with_a_partner(self, stopped: OptionTrial) -> Iterator[OptionTrial]:
        """A value that the build files refuse may need another option, which the same test then names."""
        after = self.configures.ask(stopped.request)
        if not after.stop or after.stop.blame == "project" or stopped.parents:
            return
        near = {f"{after.stop.at.file}:{after.stop.at.line - back}" for back in range(3)}
        places = _places(after, stopped.option.name) | near
        others = (t for t in self.tried if t.start == stopped.start and t.option is not stopped.option)
        partners = [trial for trial in others if _places(after, trial.option.name) & places]
        for partner in [trial for trial in partners if not self.configures.ask(trial.request).stop][:_MOST_PARTNERS]:
            changes = self._changes(stopped.option, partner.request, partner)
            yield from (trial for trial in changes if trial.value == stopped.value)

    def _elsewhere(self, start: Request, with_joint: bool = True) -> Iterator[OptionTrial]:
        """The options that may have an effect only with another toolkit or architecture."""
        there, settled = self.configures.ask(start), self._settled()
        for option in self._candidates(there) if not there.stop or there.stop.blame == "gpu" else ():
            is_new = not self.base.has_read(option.name) or _places(there, option.name) - _places(
                self.base, option.name
            )
            if option.name not in settled and (is_new or (with_joint and option.is_joint)):
                yield from self._changes(option, start)

    def kept(self) -> Iterator[OptionTrial]:
        return (kept for trial in self.tried if self.counts(trial) for kept in (*trial.parents, trial))

    def omitted(self) -> Iterator[OmittedOption]:
        """Why each option or value is no axis. One that `kept` gives is among them only by chance."""
        why = "the budget left no time to try it: the next run goes on with it"
        yield from (OmittedOption(t.option.name, why, t.value, is_unchecked=True, pending=True) for t in self._late)
        worked = {(t.option.name, t.value) for t in self.tried if not self.configures.ask(t.request).stop}
        for trial in self.tried:
            name, stop = trial.option.name, self.configures.ask(trial.request).stop
            if not stop or (name, trial.value) in worked:
                yield OmittedOption(name, _NO_EFFECT, trial.value)
            elif stop.blame == "machine":
                is_trouble = stop.states_remedy  # a denied write or a timeout, and no missing package
                why = self.configures.why_stopped(stop)
                yield OmittedOption(name, why, trial.value, lacks_package=not is_trouble, is_unchecked=is_trouble)
            else:
                yield OmittedOption(name, f"the build files refuse it: {stop.at.note}", trial.value)
        yield from (OmittedOption(trial.option.name, _NO_EFFECT, trial.value) for trial in self._cleared)
        yield from self._untried.values()
        met = {trial.option.name for trial in (*self.tried, *self._late, *self._cleared)}
        met.update(name for name, _ in self._untried)
        yield from (OmittedOption(name, "the build files never read it") for name in self.options if name not in met)


def _unlikeliness(option: Option) -> tuple[bool, ...]:
    is_far = conventions.UNLIKELY_OPTION.search(option.name) or conventions.VENDORED.search(option.at.file)
    return bool(is_far), not conventions.LIKELY_OPTION.search(option.name)


def _tests(configured: Configured) -> dict[str, tuple[str, ...]]:
    return {name: places for name, places in (configured.reads or {}).items() if places}


def _places(configured: Configured, name: str) -> set[str]:
    return set((configured.reads or {}).get(name, ()))


def axes_of(found: Sequence[OptionTrials]) -> dict[Option, list[Axis]]:
    """The axes for the options that count. The first value of each is its default."""
    values: dict[str, tuple[Option, list[str]]] = {}
    for trial in (trial for own in found for trial in own.kept()):
        values.setdefault(trial.option.name, (trial.option, []))[1].extend([trial.option.values[0], trial.value])
    for own in found:  # each vendor's default build stays in the space
        for name, value in own.configures.switched[own.family].items():
            if name in values:
                values[name][1].append(own.options[name].values[0] if name in own.options else value)
    return {
        option: [Axis.member_of(name, member) for member in option.values]
        if option.is_list
        else [Axis.plain(name, "option", list(dict.fromkeys(kept)))]
        for name, (option, kept) in values.items()
    }


def omitted_of(found: Sequence[OptionTrials], axes: Sequence[Axis]) -> list[OmittedOption]:
    """The options and values that are in no axis, each with the gravest reason that any vendor has for that."""
    values = {(axis.setting, key) for axis in axes for key in (*axis.keys, axis.member)}
    every = (each for own in found for each in own.omitted() if (each.name, each.value) not in values)
    gravest = sorted(every, key=lambda each: (each.is_unchecked, each.lacks_package))
    return list({(each.name, each.value): each for each in gravest}.values())
