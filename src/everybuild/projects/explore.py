"""Configure each part of the space that the build system can tell apart, and join the results.

Configurations share a configure only if it read no variable on which they differ.
"""

from collections import defaultdict

from everybuild.model import Command, Events, Target, Variant
from everybuild.projects.backend import Configured, Edge
from everybuild.projects.questions import Questions
from everybuild.space import Cond
from everybuild.space.sample import combinations

Part = tuple[Cond, Configured]


def explored(questions: Questions, whole: Cond, events: Events) -> list[Part]:
    space, parts = questions.space, []
    regions = list(combinations(space, whole, questions.always_read))
    while regions:
        configs, rest = [space.pick(region) for region in regions], list[Cond]()
        answers = questions.answers(configs, events, "configurations")
        for region, config, configured in zip(regions, configs, answers, strict=True):
            order = {name: position for position, name in enumerate(configured.reads or ())}
            for at in sorted(questions.read_axes(configured), key=lambda at: order.get(space.axes[at].setting, -1)):
                rest += combinations(space, region & ~space.cells[at][config[at]], [at])
                region &= space.cells[at][config[at]]
            parts.append((region, configured))
        regions = rest
    return sorted(parts, key=lambda part: space.pick(part[0]))


def joined_targets(questions: Questions, parts: list[Part]) -> dict[str, Target]:
    space = questions.space
    edges: dict[str, Edge] = {}
    variants: defaultdict[str, dict[tuple[Command, tuple[str, ...]], Cond]] = defaultdict(dict)
    for when, configured in parts:
        config = space.pick(when)
        for edge in configured.edges:
            edges.setdefault(edge.name, edge)
            variant = questions.command(edge, config, configured.tree), edge.inputs
            variants[edge.name][variant] = variants[edge.name].get(variant, space.false) | when
    return {
        name: Target(
            name,
            edge.source,
            space.any(variants[name].values()),
            tuple(Variant(when, command, inputs) for (command, inputs), when in variants[name].items()),
            edge.origin,
        )
        for name, edge in edges.items()
    }
