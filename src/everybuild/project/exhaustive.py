"""Configure each part of the space that the build system can tell apart, and join the results.

Configurations share a configure only if it read no variable on which they differ.
"""

from collections import defaultdict

from everybuild.buildsystems.backend import Configured, Edge
from everybuild.model import Command, CommandCase, Events, Target
from everybuild.project.requests import Requests
from everybuild.space import Cond
from everybuild.space.sample import combinations

Part = tuple[Cond, Configured]


def explored(requests: Requests, whole: Cond, events: Events) -> list[Part]:
    space, parts = requests.space, []
    regions = list(combinations(space, whole, requests.always_read))
    while regions:
        configs, rest = [space.pick(region) for region in regions], list[Cond]()
        answers = requests.answers(configs, events, "configurations")
        for region, config, configured in zip(regions, configs, answers, strict=True):
            order = {name: position for position, name in enumerate(configured.reads or ())}
            for at in sorted(requests.read_axes(configured), key=lambda at: order.get(space.axes[at].setting, -1)):
                rest += combinations(space, region & ~space.cells[at][config[at]], [at])
                region &= space.cells[at][config[at]]
            parts.append((region, configured))
        regions = rest
    return sorted(parts, key=lambda part: space.pick(part[0]))


def joined_targets(requests: Requests, parts: list[Part]) -> dict[str, Target]:
    space = requests.space
    edges: dict[str, Edge] = {}
    cases: defaultdict[str, dict[tuple[Command, tuple[str, ...]], Cond]] = defaultdict(dict)
    for when, configured in parts:
        config = space.pick(when)
        for edge in configured.edges:
            edges.setdefault(edge.name, edge)
            case = requests.command(edge, config, configured.tree), edge.inputs
            cases[edge.name][case] = cases[edge.name].get(case, space.false) | when
    targets = {}
    for name, edge in edges.items():
        own = tuple(CommandCase(when, command, inputs) for (command, inputs), when in cases[name].items())
        targets[name] = Target(
            name, edge.source, space.any(cases[name].values()), own, edge.origin, on_demand=edge.on_demand
        )
    return targets
