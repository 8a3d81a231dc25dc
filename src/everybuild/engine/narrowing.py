"""Find the release that brought a fault. The space has only a few, so those between two of them are bisected."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from everybuild.diagnose import findings_of
from everybuild.diagnose.findings import BOUND
from everybuild.diagnose.locate import Locator
from everybuild.engine.executor import Executor
from everybuild.errors import Unavailable
from everybuild.migrations import known_migrations
from everybuild.model import Finding, Phase
from everybuild.plan import Task
from everybuild.rules.prediction import PredictedCause
from everybuild.space import TOOLKIT, Axis, Config, ToolchainId, parse_condition
from everybuild.toolchains.hosts import Host
from everybuild.toolchains.messages import read_messages

_READ = 40


def narrow(executor: Executor, predicted: Sequence[PredictedCause], settled: bool = True) -> None:
    """Fills in `evidence.bounds`. A bound moves only to a release that was seen to give the same error.

    Until builds have `settled` the conditions, only the usual start of a known change is worth a build.
    """
    evidence, space = executor.evidence, executor.classes.space
    axes = {space.axes[at].name: at for at in space.riders if space.axes[at].role in ("host", "package")}
    for finding in findings_of(executor.services, evidence, predicted) if axes and evidence.failed_stages else ():
        for clause in BOUND.finditer(finding.condition):
            name, comparison, bound = clause.groups()
            if not settled and not _usual_start(finding).startswith(f"{name} {comparison} "):
                continue
            if name in axes and bound in space.axes[axes[name]].keys and not finding.condition.endswith("…"):
                with suppress(Unavailable):
                    _narrow(executor, finding, axes[name], comparison, bound)


def _narrow(executor: Executor, finding: Finding, at: int, comparison: str, bound: str) -> None:
    classes, space, axis = executor.classes, executor.classes.space, executor.classes.space.axes[at]
    failed = (each for each in executor.evidence.failed_stages if each.task.target.source)
    place = finding.location.file, finding.location.line
    own = [each for each in failed if any((error.at.file, error.at.line) == place for error in each.errors)]
    keys = [axis.keys[value] for value in space.values_in(space.universe, at)][:: -1 if comparison == ">=" else 1]
    if not own or bound not in keys[:-1]:
        return
    unit, sound = own[0].task.target, keys[keys.index(bound) + 1]
    fails = parse_condition(space, finding.condition) & space.universe & unit.when
    # A toolkit that goes with the sound release too is likeliest to go with those between.
    beside_sound = fails & space.forget(space.universe & space.cells[at][axis.keys.index(sound)], [at])
    where = beside_sound if beside_sound.satisfiable() else fails
    if not where.satisfiable():
        return
    config = space.pick(where, classes.witness(own[0].task))
    task = classes.task_at(unit, config)
    between = _between(executor, axis, bound, sound, config)
    likely = _around_usual_start(finding, axis, between)
    while between:
        middle = next((key for key in likely if key in between), between[len(between) // 2])
        half = between.index(middle)
        executor.services.events.status(f"trying {axis.name} {middle}, to find the release that brought a fault")
        toolchain = space.toolchain(config)
        toolchain = toolchain.with_host(middle) if axis.role == "host" else toolchain.with_releases({axis.name: middle})
        if place in _errors(executor, task, config, toolchain, own[0].failure.phase):
            executor.evidence.bounds[finding.location, f"{axis.name} {comparison} {bound}"] = (
                f"{axis.name} {comparison} {middle}"
            )
            between = between[half + 1 :]
        else:
            between = between[:half]


def _around_usual_start(finding: Finding, axis: Axis, between: list[str]) -> list[str]:
    """The release with which such a fault is known to start, and the one before. Two builds can then settle it."""
    start = _usual_start(finding)
    return next((between[at : at + 2] for at, key in enumerate(between) if start == f"{axis.name} >= {key}"), [])


def _usual_start(finding: Finding) -> str:
    return next((each.starts for each in known_migrations() if each.change == finding.migration), "")


def _between(executor: Executor, axis: Axis, failing: str, sound: str, config: Config) -> list[str]:
    """The releases that can be had, from the failing one towards the sound one."""
    toolbox, (low, high) = executor.services.toolbox, sorted([axis.ranks(failing)[0], axis.ranks(sound)[0]])
    if axis.role == "host":
        toolkit = toolbox.installation(executor.classes.space.toolkits[config[TOOLKIT]])
        hosts = (Host("gcc", major) for major in range(int(low[1][0]) + 1, int(high[1][0])))
        keys = [str(host) for host in hosts if host.suits(toolkit) and toolbox.hosts.can_have(host)]
    else:
        keys = [key for key in toolbox.dependencies.releases(axis.name) if low < axis.ranks(key)[0] < high]
    return keys if axis.ranks(failing)[0] == low else keys[::-1]


def _errors(
    executor: Executor, task: Task, config: Config, toolchain: ToolchainId, phase: Phase
) -> set[tuple[str, int]]:
    if not (job := executor.classes.project.job_with(task.target, config, toolchain)):
        return set()
    outcome = executor.scheduler.builder.outcome(replace(job, until=max(phase, Phase.FRONT_END), screen=True))
    places = set()
    for failure in outcome.failures:
        locator = Locator(executor.services, executor.classes, task, failure)
        places |= {
            (error.at.file, error.at.line) for error in map(locator.error, read_messages(failure.output)[:_READ])
        }
    return places
