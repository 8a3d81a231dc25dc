"""Cut a plan into even parts. Nothing here depends on the machine, its cache or the order of the tasks."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from everybuild.errors import EverybuildError
from everybuild.plan.classes import InputClasses, Task
from everybuild.plan.order import guessed_seconds
from everybuild.plan.planner import Planner
from everybuild.plan.policy import COUNTED_UP_TO
from everybuild.store import digest_of


def shards_of(planner: Planner, count: int) -> dict[int, list[Task]]:
    """The tasks of each shard that has any, in the order of the plan."""
    if planner.depth == "exact" and COUNTED_UP_TO in planner.sizes().values():
        raise EverybuildError(
            f"a unit or link has over {COUNTED_UP_TO:,} distinct inputs, which is too many to divide into shards: "
            "select fewer configurations with --only, or use --cluster"
        )
    classes, tasks = planner.classes, list(planner.tasks())
    cost = cache(lambda target: round(1000 * guessed_seconds(classes, target)))
    # By configuration first: links that lie side by side then share most of their inputs.
    ordered = sorted(tasks, key=lambda task: (classes.witness(task), task.target.name, task.until, task.screen))
    fair = sum(cost(task.target) for task in tasks) / count
    loads = [0] * min(count, len(tasks))
    built: list[set[Task]] = [set() for _ in loads]
    owners: dict[Task, int] = {}

    def with_inputs(task: Task) -> set[Task]:
        return {task}.union(*map(with_inputs, classes.needs(task)))

    links = [task for task in ordered if not task.target.source]
    inner = {target for link in {task.target for task in links} for target in classes.inputs(link)}
    for link in sorted(links, key=lambda task: task.target in inner):
        if link not in owners:
            wanted = with_inputs(link)
            extra = [sum(cost(task.target) for task in wanted - done) for done in built]
            # Choose the shard that must compile the least again, if it has room; otherwise the one that ends soonest.
            roomy = [(extra[at], load, at) for at, load in enumerate(loads) if load + extra[at] <= fair]
            chosen = min(roomy or [(load + extra[at], extra[at], at) for at, load in enumerate(loads)])[2]
            loads[chosen] += extra[chosen]
            built[chosen] |= wanted
            owners |= {task: chosen for task in wanted if task not in owners}
    lightest = sorted((load, at) for at, load in enumerate(loads))
    for task in sorted((task for task in ordered if task not in owners), key=lambda task: -cost(task.target)):
        load, owners[task] = lightest[0]
        heapq.heapreplace(lightest, (load + cost(task.target), owners[task]))
    shards: defaultdict[int, list[Task]] = defaultdict(list)
    for task in tasks:
        shards[owners[task]].append(task)
    return shards


def fingerprint(classes: InputClasses, shards: Mapping[int, Sequence[Task]]) -> str:
    """A hash of the shards. Machines that print the same one have divided the same plan in the same way."""
    named = ((at, task.target.name, classes.witness(task)) for at, tasks in shards.items() for task in tasks)
    return digest_of(ascii(([axis.keys for axis in classes.space.axes], sorted(named))).encode())[:8]
