"""From a job to its outcome."""

from collections.abc import Sequence

from everybuild.errors import Unavailable
from everybuild.model import Job, Outcome
from everybuild.run.compiles import Compile
from everybuild.run.inputs import Observer
from everybuild.run.links import link
from everybuild.run.steps import Steps
from everybuild.store import Damaged
from everybuild.store.layout import why_unwritable
from everybuild.toolchains.services import Services

_ATTEMPTS = 20  # each finds one damaged blob, and a compile has about this many


class Builder:
    """Runs one compile or link on this machine. If a cached input is damaged, it builds that input again."""

    def __init__(self, services: Services, observer: Observer | None = None) -> None:
        self.services = services
        self.steps = Steps(services.toolbox.files, services.processes, observer)

    def outcome(self, job: Job, inputs: Sequence[Outcome] = ()) -> Outcome:
        """Run a job. `inputs` are the outcomes of the jobs that it depends on."""
        if early := stopped_by(inputs):
            return early
        try:
            for _ in range(_ATTEMPTS + len(inputs)):
                try:
                    return self._attempt(job, inputs)
                except Damaged:
                    inputs = [self._again(needed) for needed in job.inputs] or inputs
            raise Unavailable("files in the cache are repeatedly corrupted: set EVERYBUILD_CACHE to another disk")
        except (Unavailable, OSError) as error:
            return unchecked_by(error)

    def _again(self, job: Job) -> Outcome:
        return self.outcome(job, [self._again(needed) for needed in job.inputs])

    def _attempt(self, job: Job, inputs: Sequence[Outcome]) -> Outcome:
        if job.source:
            return Compile(job, self.services, self.steps).outcome()
        return link(job, inputs, self.services.toolbox, self.steps, self.services.places(job.command))


def stopped_by(inputs: Sequence[Outcome]) -> Outcome | None:
    """The outcome of a job whose inputs were not all built."""
    blocked = Outcome("blocked", reached=-1) if any(outcome.status != "built" for outcome in inputs) else None
    return next((outcome for outcome in inputs if outcome.status == "unchecked"), blocked)


def unchecked_by(error: Exception) -> Outcome:
    if isinstance(error, OSError):
        return Outcome("unchecked", why=why_unwritable(error))
    lost = "a file went missing from the cache: run again"
    return Outcome("unchecked", why=lost if isinstance(error, Damaged) else str(error))
