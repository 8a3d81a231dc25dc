"""`--since`: for each unit and link, the configurations in which a change alters its input. When unsure, it does."""

import glob
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from everybuild.changes import Revision
from everybuild.changes.commands import CommandComparer
from everybuild.changes.files import ChangedFiles
from everybuild.changes.linkage import keeps_symbols
from everybuild.changes.rereading import Rereader
from everybuild.changes.revision import lay_out
from everybuild.changes.sources import Comparer, Difference, Expansions
from everybuild.changes.widening import added_by
from everybuild.engine.session import Session, load_project
from everybuild.errors import EverybuildError, Unavailable
from everybuild.model import Location, Project, Target
from everybuild.model.project import UserFile
from everybuild.preprocessor import Preprocessed, UnitSource
from everybuild.preprocessor.units import deep_work
from everybuild.settings import FILE_NAME, load
from everybuild.space import Cond, unite
from everybuild.store import Damaged


class ChangeImpact:
    """The comparison of a project with an earlier revision."""

    def __init__(
        self, revision: Revision, session: Session, preprocessed: Preprocessed, config: Path | None, literal: bool
    ) -> None:
        """Compare at once. If `literal`, changed comments and moved lines count as changes too."""
        self.revision, self.session, self.preprocessed, self.config = revision, session, preprocessed, config
        self.literal, self.events = literal, session.services.events
        self.project, self.space = preprocessed.project, preprocessed.space
        self.affected: dict[Target, Cond] = {}
        self.old_refusals: set[Location] = set()
        """Where the build files stop as they did before."""
        self.doubt = revision.doubt
        """Why everything counts as affected."""
        self._added = self.space.false
        self._same_symbols: set[str] = set()
        """The changed units that no link can tell from their earlier versions."""
        try:
            with ExitStack() as self._stack, deep_work():
                self._files = ChangedFiles(session.services, revision, preprocessed)
                self.affected = {} if self.doubt else self._compare()
        except (EverybuildError, Unavailable, Damaged, OSError) as error:
            self.doubt = f"the earlier revision could not be read ({error})"
        if self.doubt:
            self.affected, self.old_refusals = {target: target.when for target in self.project.targets.values()}, set()

    @cached_property
    def _earlier(self) -> Session:
        store = self.session.services.store
        self.events.status(f"laying out {self.revision.title}")
        prefix = self._stack.enter_context(store.scratch())
        self._files.prefix = str(prefix)
        return self.session.at(lay_out(self.revision, self.session.services.checkout, prefix))

    def _compare(self) -> dict[Target, Cond]:
        old = self._earlier_project() if self._files.may_change_commands() else self.project
        commands = CommandComparer(
            any(str(self.project.root / n) in self.revision.files for n in self.project.build_files)
        )
        differences = {t: commands.compare(old.targets.get(t.name), t) for t in self.project.targets.values()}
        self._compare_sources(old, differences)
        macros = {name for difference in differences.values() for name in difference if name}
        expansions = Expansions(self.preprocessed, macros) if macros else None
        names_a_file = cache(self._files.are_named_by)

        @cache
        def affected(name: str) -> Cond:
            difference = differences[target := self.project.targets[name]]
            places = [self._added, difference.get("", self.space.false)]
            for case in target.cases:
                inputs = (needed for needed in case.inputs if needed not in self._same_symbols)
                taken = (affected(needed) & target.takes.get(needed, case.when) for needed in inputs)
                places.append(case.when if names_a_file(case.command.argv) else case.when & self.space.any(taken))
            if unit_source := self.preprocessed.unit_sources.get(name):
                places += self._files.beyond_the_walk(unit_source)
                places += expansions.of_changed(unit_source, difference) if expansions else ()
                places += [target.when] if unit_source.problem and self.revision.files else []
            return self.space.in_any_pass(self.space.any(places)) & target.when

        self._compare_refusals(old)
        return {target: affected(target.name) for target in differences}

    def _earlier_project(self) -> Project:
        session, root = self._earlier, self._earlier.services.root
        build = session.settings.build
        path = (self.config or self.project.root / FILE_NAME).resolve()
        if str(path) in self.revision.files:
            if self.revision.files[str(path)] is None or not path.exists():
                raise Unavailable(f"only one of the two has {path.name}")
            old, new = load(root, Path(f"{self._files.prefix}{path}")), load(self.project.root, path)
            self._added = added_by(old, new, self.space)
            if old.library != new.library:
                self._added = self.space.true
            if old.build != new.build and build != new.build:  # the rest was inferred from today's source
                self._added = self.space.true
            build = old.build if build == new.build else build
        if build.sources is not None:
            patterns = tuple(p for p in build.sources if glob.glob(p, root_dir=root, recursive=True))
            if not (build := replace(build, sources=patterns)).sources and not session.settings.library.headers:
                return replace(self.project, targets={})
        project = load_project(replace(session, settings=replace(session.settings, build=build)), exact=self.literal)
        self._files.add_generated(project)
        return replace(project, targets={**project.targets, **self._same_users(project)})

    def _same_users(self, old: Project) -> dict[str, Target]:
        """The files of the library's users that the earlier revision would have had too, with the same commands."""
        earlier = {unit.name: unit for unit in (*old.units, *old.consumers)}
        today = {unit.name for unit in (*self.project.units, *self.project.consumers)}

        def is_same(user: UserFile) -> bool:
            template, before = user.template, earlier.get(user.template.name)
            has_flags = template.name not in today or (
                before and (before.cases, before.switches) == (template.cases, template.switches)
            )
            return bool(has_flags) and all(
                old.public.get(name) == self.project.public.get(name) for name in user.headers
            )

        return {name: target for name, target in self.project.targets.items() if target.user and is_same(target.user)}

    def _compare_sources(self, old: Project, differences: dict[Target, Difference]) -> None:
        unit_sources = self.preprocessed.unit_sources
        touched = [
            unit
            for unit in self.project.units
            if not unit_sources[unit.name].problem
            and (unit.when & ~differences[unit].get("", self.space.false) & ~self._added).satisfiable()
            and (differences[unit] or self._files.touch(unit_sources[unit.name]))
        ]
        if not touched:
            return
        rereader = Rereader(self.preprocessed, old, self._earlier.services, self._files)
        comparer = Comparer(self._files, self.literal)
        for number, unit in enumerate(touched, 1):
            self.events.status(f"comparing {unit.label} ({number} of {len(touched)})")
            self.session.services.processes.raise_if_stopped()
            earlier = rereader.unit_source(old.targets[unit.name], same_commands="" not in differences[unit])
            found = {"": unit.when} if earlier.problem else comparer.compare(earlier, unit_sources[unit.name])
            is_plain = not (self.literal or differences[unit] or earlier.problem or self._reads_more(unit, earlier))
            if is_plain and keeps_symbols(self.preprocessed, earlier, unit_sources[unit.name]):
                self._same_symbols.add(unit.name)
            for name, when in (*found.items(), *(("", when) for when in self._files.stale(earlier))):
                unite(differences[unit], name, when)

    def _reads_more(self, unit: Target, earlier: UnitSource) -> bool:
        """Whether the change reaches the unit in other ways than through its text."""
        files, today = self._files, self.preprocessed.unit_sources[unit.name]
        old, new = ({files.version(file) for file in files.read_by(each) if not file.name} for each in (earlier, today))
        is_named = any(files.are_named_by(case.command.argv) for case in unit.cases)
        beyond = self.space.any([*files.beyond_the_walk(today), *files.stale(earlier)])
        return old != new or is_named or beyond.satisfiable()

    def _compare_refusals(self, old: Project) -> None:
        fresh = set()
        for refusal in self.project.refusals:
            known = self.space.any(earlier.when for earlier in old.refusals if earlier.at.note == refusal.at.note)
            place = Location(refusal.at.file, refusal.at.line)
            self.old_refusals.add(place)
            if (refusal.when & (~known | self._added)).satisfiable():
                fresh.add(place)
        self.old_refusals -= fresh
