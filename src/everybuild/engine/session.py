"""From paths and options to a project, with its tools at hand."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from everybuild.api.roots import project_root
from everybuild.buildsystems import SYSTEMS, build_systems_of
from everybuild.errors import EverybuildError
from everybuild.infer import Inference
from everybuild.infer.libraries import provide_libraries
from everybuild.infer.requirements import Restriction, restrict_by_failures, restrict_by_source
from everybuild.model import Events, Project, Unchecked, UncheckedRegion
from everybuild.model.report import BuildSystem
from everybuild.preprocessor import Preprocessed
from everybuild.preprocessor.units import WHOLE, Needs
from everybuild.project.configures import Configures
from everybuild.project.from_sources import sources_project
from everybuild.project.load import asked_project
from everybuild.project.matrix import Matrix, matrix_of
from everybuild.project.tooling import caveats
from everybuild.report.output import StrPath as StrPath
from everybuild.sandbox import Sandbox
from everybuild.settings import Settings, arch_list, load, toolkit_list
from everybuild.space import Cond, Space, Value, format_condition
from everybuild.store import Files, Processes, Store
from everybuild.store.capacity import default_jobs
from everybuild.store.process import DEFAULT_TIMEOUT
from everybuild.toolchains import Toolbox
from everybuild.toolchains.services import Services

Names = str | Sequence[str] | None
"""A list, or one string with commas."""


@dataclass(frozen=True)
class Session:
    settings: Settings
    services: Services
    matrix: Matrix
    inference: Inference
    configures: Configures | None = None
    exact: bool = False
    """Configure all that the build system can tell apart, also where that is much."""
    restrictions: list[Restriction] = field(default_factory=list)
    """What `read` has taken out of an inferred space."""

    @property
    def notes(self) -> tuple[str, ...]:
        left_out = (f"left out: {restriction.condition}, since {restriction.why}" for restriction in self.restrictions)
        return (*self.inference.notes, *self.matrix.notes, *left_out)

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        """What lies outside the space, and should not."""
        return (*self.inference.unchecked, *(n.unchecked for n in self.restrictions if n.unchecked))

    @property
    def origins(self) -> dict[str, str]:
        given = {axis.setting: self.settings.document.name for axis in self.matrix.space.axes}
        given |= {"arch": "all that the toolkits support"} if not self.settings.archs else {}
        return given | {name: f"--{name}" for name in self.settings.overridden} | self.settings.origins

    def project(self, events: Events) -> Project:
        provide_libraries(self.services, self.settings, self.matrix)
        project = self._loaded(events)
        return replace(project, gaps=(*project.gaps, *caveats(self.matrix.space, self.matrix.usable)))

    def _loaded(self, events: Events) -> Project:
        if self.inference.system == "none":
            return sources_project(self.services, self.settings, self.matrix)
        configures = self.configures or Configures(SYSTEMS[self.inference.system][1], self.services, self.settings)
        return asked_project(self.services, self.settings, self.matrix, configures, self.exact, events)

    def read(self, events: Events, needs: Needs = WHOLE) -> Preprocessed:
        """Read the project's source. What it states as a requirement narrows an inferred space; a copy's does not."""
        project = self.project(events)
        if not self.settings.is_open or self.services is not self.inference.services:
            return Preprocessed(project, self.services, events, needs)
        self.restrictions.extend(restrict_by_failures(project))
        refusals = (r for r in project.refusals if (r.when & project.space.universe).satisfiable())
        preprocessed = Preprocessed(replace(project, refusals=tuple(refusals)), self.services, events, needs)
        if restrictions := restrict_by_source(preprocessed, self.settings):
            self.restrictions.extend(restrictions)
            return self.read(events, needs)
        return preprocessed

    def at(self, root: Path) -> "Session":
        """The same settings and the very same space, for a copy or another revision of the project."""
        return replace(self, services=Services(root, self.services.toolbox), configures=None)


def open_session(
    root: Path,
    store: Store,
    processes: Processes,
    events: Events,
    *,
    config: StrPath | None,
    toolkit: Names,
    arch: Names,
    only: str | None,
    offline: bool,
    build_system: BuildSystem = "auto",
    tools_ready: Callable[[], None] = lambda: None,
    budget: float | None = None,
    sources: frozenset[str] = frozenset(),
) -> Session:
    """`tools_ready` is called, perhaps twice, when the toolkits are installed: a budget starts there."""
    settings = load(root, None if config is None else Path(config))
    if toolkit is not None:
        words = [os.path.abspath(os.path.expanduser(w)) if "/" in w else w for w in _words("--toolkit", toolkit)]
        settings = replace(settings, toolkits=toolkit_list(words), overridden=frozenset({"toolkit"}))
    if arch is not None:
        settings = replace(settings, archs=arch_list(_words("--arch", arch)), overridden=settings.overridden | {"arch"})
    systems = build_systems_of(root, settings, build_system)
    processes.sandbox.require()
    services = Services(root, Toolbox(Files(store), processes, events, offline=offline, env=settings.build.env))
    inference = Inference(services, settings, events, budget, sources)
    inference.complete(systems, tools_ready)
    matrix = matrix_of(inference.settings, services.toolbox, only)
    tools_ready()
    return Session(inference.settings, services, matrix, inference, inference.configures)


def processes_for(
    jobs: int | None = None, timeout: float = DEFAULT_TIMEOUT, *, sandbox: bool, offline: bool
) -> Processes:
    if jobs is not None and jobs < 1:
        raise EverybuildError("--jobs must be at least 1")
    return Processes(jobs or default_jobs(), timeout, Sandbox(sandbox, offline))


def quick_session(path: StrPath, events: Events, *, sandbox: bool, **space: Any) -> Session:
    """For a command that builds nothing. `space` are the options of `open_session`."""
    root, _ = project_root([path], space["config"])
    return open_session(root, Store(), processes_for(sandbox=sandbox, offline=space["offline"]), events, **space)


def axes_of(space: Space) -> dict[str, list[Value]]:
    return {
        axis.name: [axis.values[n] for n in space.values_in(space.universe, at)] for at, axis in enumerate(space.axes)
    }


def _words(flag: str, names: str | Sequence[str]) -> list[str]:
    words = [word.strip() for word in (names.split(",") if isinstance(names, str) else names) if word.strip()]
    if not words:
        raise EverybuildError(f"{flag} is empty: give one name, or several with commas between")
    return words


def unchecked_of(space: Space, gaps: Iterable[UncheckedRegion]) -> tuple[Unchecked, ...]:
    merged: dict[tuple[str, str], Cond] = {}
    for gap in gaps:
        merged[gap.what, gap.why] = merged.get((gap.what, gap.why), space.false) | gap.when
    present = sorted((key for key, when in merged.items() if (when & space.universe).satisfiable()))
    return tuple(Unchecked(what, why, format_condition(space, merged[what, why])) for what, why in present)
