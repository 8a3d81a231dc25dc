"""Learn the targets of a build from the samples, and make the real job for each configuration that is built."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from msgspec.structs import replace as replace_in

from everybuild.buildsystems.backend import Configured, ConfigureError, Edge
from everybuild.errors import Unavailable
from everybuild.model import CommandCase, Events, Job, Target, UncheckedRegion
from everybuild.model.project import with_switches
from everybuild.project.exhaustive import Part
from everybuild.project.matrix import by_vendor
from everybuild.project.requests import Requests
from everybuild.project.sampled.facts import Facts, Flag, commands_in, joined_tree, learned_flags, significant
from everybuild.project.sampled.samples import Sample, Sampler
from everybuild.space import ARCH, Cond, Config, implies, unite
from everybuild.space.sample import combinations
from everybuild.store import Store

_ADVICE = "narrow the space with --only, or use --depth exact"


class Model:
    """The targets of a build and their commands, as the sampled configures predict them."""

    def __init__(self, requests: Requests, whole: Cond, store: Store, events: Events) -> None:
        self.requests, self.space = requests, requests.space
        self.targets: dict[str, Target] = {}
        self.parts: list[Part] = []
        """Where each configure error applies, and where each sample's notes do."""
        self.guards: dict[Cond, str] = {}
        """The macros that the joined generated headers test."""
        self.surprises: list[UncheckedRegion] = []
        self._point = cache(lambda part: self.space.point(self.space.pick(part)))
        for own in by_vendor(self.space, whole):
            samples = Sampler(requests, own, events).samples
            own = self._without_stops(samples, own)
            samples = [sample for sample in samples if not sample.configured.stop]
            self.parts += [(sample.support & own, sample.configured) for sample in samples]
            tree = joined_tree(store, samples, own, self.guards)
            for target in self._learned(samples, own, tree):
                known = self.targets.get(target.name)
                self.targets[target.name] = _joined(known, target) if known else target

    def _without_stops(self, samples: Sequence[Sample], whole: Cond) -> Cond:
        stops: Facts[ConfigureError] = Facts()
        first = {sample.configured.stop: sample.configured for sample in reversed(samples)}
        for sample in samples:
            stops.learn([sample.configured.stop] if sample.configured.stop else [], sample.point, sample.support)
        self.parts += [(when & whole, first[stop]) for stop, when in stops.when.items()]
        return whole & ~self.space.any(stops.when.values())

    def _learned(self, samples: Sequence[Sample], whole: Cond, tree: str) -> Iterator[Target]:
        space = self.space
        by_name = [{edge.name: edge for edge in sample.configured.edges} for sample in samples]
        built: Facts[str] = Facts()
        for sample, edges in zip(samples, by_name, strict=True):
            built.learn(list(edges), sample.point, sample.support)
        seen = {name: [edges.get(name) for edges in by_name] for name in built.when}
        histories = {name: tuple(edge.argv if edge else None for edge in edges) for name, edges in seen.items()}
        flags = learned_flags(list(dict.fromkeys(histories.values())), samples, space.true)
        shaped: dict[object, Target] = {}
        for name, when in built.when.items():
            edge, when = next(filter(None, seen[name])), when & whole
            if not when.satisfiable():
                continue
            key = (histories[name], when, edge.cwd) if edge.source else name
            takes = {} if edge.source else self._inputs(samples, seen[name], built, whole)
            # A link that one option renames goes with its inputs, although no sample had both changes.
            if takes and all(each.inputs for each in filter(None, seen[name])):
                when &= space.any(takes.values())
            if key not in shaped:
                linked = replace_in(edge, inputs=tuple(takes))
                shaped[key] = self._target(linked, when, flags[histories[name]].when, tree)
            own = replace(shaped[key], name=name, source=edge.source, origin=edge.origin)
            yield replace(own, takes=takes, on_demand=edge.on_demand)

    def _inputs(
        self, samples: Sequence[Sample], edges: Sequence[Edge | None], built: Facts[str], whole: Cond
    ) -> dict[str, Cond]:
        inputs: Facts[str] = Facts()
        for sample, edge in zip(samples, edges, strict=True):
            if edge:
                inputs.learn(edge.inputs, sample.point, sample.support if inputs.when else self.space.true)
        takes = {name: when & built.when[name] & whole for name, when in inputs.when.items()}
        return {name: when for name, when in takes.items() if when.satisfiable()}

    def _target(self, edge: Edge, when: Cond, flags: dict[Flag, Cond], tree: str) -> Target:
        space, requests = self.space, self.requests
        varying = {flag: on for flag, on in flags.items() if not implies(when, on) and (when & on).satisfiable()}
        defines = {flag: where for flag, where in varying.items() if edge.source and flag[0][0].startswith("-D")}
        rest = {flag: where for flag, where in flags.items() if flag not in defines}
        splits = significant({flag: where for flag, where in varying.items() if flag not in defines})
        axes = [at for at in requests.always_read if edge.source or at != ARCH]
        cases = [
            CommandCase(part, requests.command(replace_in(edge, argv=argv), space.pick(part), tree), edge.inputs)
            for context in combinations(space, when, axes)
            for part, argv in commands_in(context, rest, splits, self._point)
        ]
        switches = [(where & when, ("".join(words),)) for (words, _), where in defines.items()]
        switches += [(where & when, (f"-D{name}",)) for where, name in self.guards.items()]
        splitters = dict.fromkeys(where for flag, where in varying.items() if flag not in defines)
        return Target(edge.name, edge.source, when, tuple(cases), switches=tuple(switches), splitters=tuple(splitters))

    def job(self, name: str, config: Config) -> Job:
        """The job from a real configure. Raises `Unavailable` if that contradicts the model."""
        requests, point = self.requests, self.space.point(config)
        configured = requests.answer(config)
        if configured.stop:
            raise Unavailable(f"{requests.configures.backend.title} failed unexpectedly: {configured.stop.at.note}")
        edges = {edge.name: edge for edge in configured.edges}
        self._note_surprises(configured, point)
        if name not in edges:
            why = f"this configuration does not build it, although sampling predicted that it would: {_ADVICE}"
            raise Unavailable(configured.skipped.get(name) or why)

        @cache
        def job_of(name: str) -> Job:
            edge = edges[name]
            argv = with_switches(edge.argv, requests.matrix.switches, point)
            command = requests.command(replace_in(edge, argv=argv), config, configured.tree)
            return Job(command, name, edge.source, tuple(map(job_of, edge.inputs)))

        return job_of(name)

    def _note_surprises(self, configured: Configured, point: Cond) -> None:
        for edge in configured.edges:
            if edge.source and edge.name not in self.targets:
                why = f"only a combination of options builds it, which sampling did not predict: {_ADVICE}"
                self.surprises.append(UncheckedRegion(point, edge.source.rpartition("}/")[2], why, whole=False))


def _joined(first: Target, second: Target) -> Target:
    """Merge what was learned about one target for two vendors."""
    takes = dict(first.takes)
    for name, when in second.takes.items():
        unite(takes, name, when)
    return replace(
        first,
        when=first.when | second.when,
        cases=first.cases + second.cases,
        switches=first.switches + second.switches,
        splitters=first.splitters + second.splitters,
        takes=takes,
    )
