"""Find the first toolkit that defines what a polyfill does, by compiling the failing unit with older ones."""

from contextlib import suppress

from msgspec.structs import replace

from everybuild.errors import Unavailable
from everybuild.fix.directives import branches_around, test_of
from everybuild.fix.faults import Arrival, Fault
from everybuild.fix.trials import Trial
from everybuild.model import Job, Phase
from everybuild.space import ARCH, ToolchainId
from everybuild.toolchains.messages import read_messages


def first_toolkit(trial: Trial, fault: Fault, start: Arrival) -> Arrival:
    """A bisection. Toolkits that are on the machine come first, so that few are downloaded."""
    classes, space, toolbox = trial.classes, fault.space, trial.builder.services.toolbox
    failed_stage = max(fault.failed_stages, key=lambda failed_stage: failed_stage.failure.device, default=None)
    if not failed_stage or not (unit := classes.project.targets.get(failed_stage.task.target.name)):
        return start
    # A toolkit may have had the definition for newer architectures before it had it for all.
    failing, archs = fault.fails & unit.when, space.axes[ARCH]
    oldest = min(space.values_in(failing, ARCH), key=lambda at: archs.ranks(archs.keys[at]))
    job, known = classes.job(classes.task_at(unit, space.pick(failing & space.cells[ARCH][oldest]))), start
    keys = toolbox.offered(known.toolkit.platform)
    present = toolbox.at_hand(known.toolkit.platform)
    while between := [key for key in keys if known.lacking < key.version < known.toolkit.version]:
        choices = [key for key in between if key in present] or between
        key = choices[len(choices) // 2]
        clashes = _clashes(trial, fault, key, job, failed_stage.failure.device)
        if clashes is not None:
            known = known._replace(toolkit=key) if clashes else known._replace(lacking=key.version)
        elif key in present:
            keys.remove(key)
        else:  # the next download would be no more use
            break
    # If none lacks it, an architecture outside the space may still need the polyfill with the older ones.
    tests = (test_of(branch) for site in fault.sites for branch in branches_around(site.block))
    return known if known.lacking or not any("ARCH" in test for test in tests) else start


def _clashes(trial: Trial, fault: Fault, toolkit: ToolchainId, job: Job, on_device: bool) -> bool | None:
    """None if the compiler does not get that far."""
    toolbox = trial.builder.services.toolbox
    own, key = job.command.toolkit.toolkit, toolkit.with_host(job.command.toolkit.host)
    with suppress(Unavailable):
        toolbox.provide(toolkit, toolbox.provided.get(own, ()))
        toolchain, argv = toolbox.toolchain(key), job.command.argv
        flags = [flag for flag in toolchain.vendor.host_flags(toolchain) if "-ccbin" not in " ".join(argv)]
        command = replace(job.command, toolkit=key, argv=(argv[0], *flags, *argv[1:]))
        outcome = trial.builder.outcome(replace(job, command=command, until=Phase.FRONT_END))
        if outcome.status != "unchecked" and all(failure.phase > Phase.PREPROCESS for failure in outcome.failures):
            said = "".join(failure.output for failure in outcome.failures if failure.device == on_device)
            lines = {site.line for site in fault.sites}
            places = (at for m in read_messages(said) if m.kind == fault.kind for at in (m.at, *m.others) if at)
            return any(at.line in lines for at in places)
    return None
