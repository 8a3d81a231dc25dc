"""The files that changed, including generated ones, and the units and commands that may use them."""

import os
import re
from collections.abc import Iterator
from functools import cache

from everybuild.changes.revision import Revision
from everybuild.changes.sequences import mismatches, united
from everybuild.model import Project
from everybuild.model.places import BUILD
from everybuild.preprocessor import Preprocessed, UnitSource
from everybuild.preprocessor.scan import SourceFile
from everybuild.preprocessor.summary import Summary
from everybuild.run.inputs import named_files
from everybuild.space import Cond
from everybuild.store.trees import IN_SOURCE, tree_files
from everybuild.toolchains.services import Services

_PROSE = (".md", ".rst", ".adoc", ".png", ".jpg", ".svg", ".pdf")
_EMBEDS = frozenset({"embed", "incbin"})


class ChangedFiles:
    """The files that differ from an earlier revision, and what they may affect."""

    def __init__(self, services: Services, revision: Revision, preprocessed: Preprocessed) -> None:
        self.preprocessed, self.store, self.checkout = preprocessed, services.store, services.checkout
        self.prefix = "\0"
        """The directory that holds the copy of the earlier revision, once there is one."""
        self.names = set(revision.files)
        self._added = {os.path.basename(path) for path, old in revision.files.items() if old is None}
        self._gone = {os.path.basename(path) for path in revision.files if not os.path.exists(path)}
        self._relinked = any((old and old.is_link) or os.path.islink(path) for path, old in revision.files.items())
        self._edited = {path for path, old in revision.files.items() if old and os.path.exists(path)}
        self._in_tree = re.compile(rf"^{re.escape(str(self.store.home))}/trees/\w+")
        self.name, self.version, self.entered_by = cache(self._name), cache(self._version), cache(_files_of)
        self._read = {self.name(file) for source in preprocessed.unit_sources.values() for file in self.read_by(source)}
        self._may_differ = cache(self._is_touched)

    def _name(self, file: SourceFile) -> str:
        """A name for the file that is the same in both revisions."""
        name = self._in_tree.sub(BUILD, file.path.removeprefix(self.prefix))
        if (path := name.removeprefix(f"{BUILD}/{IN_SOURCE}")) != name:
            return f"{BUILD}/{IN_SOURCE}/{self.checkout.name(path.removeprefix(self.prefix))}"
        return name

    def _version(self, file: SourceFile) -> str:
        return file.path if self.name(file) in self.names else self.name(file)

    def read_by(self, unit_source: UnitSource) -> set[SourceFile]:
        return set().union(*map(self.entered_by, unit_source.summaries))

    def may_change_commands(self) -> bool:
        """False if only documents and plain source were edited. The build files may read or glob for anything else."""
        project = self.preprocessed.project
        sources = {os.path.basename(unit.label) for unit in project.units}
        copied = {os.path.basename(name) for name in self._read if name.startswith(BUILD)}
        for path in self.names:
            base = os.path.basename(path)
            if not (path.endswith(_PROSE) or (path in self._edited and path in self._read)) or base in copied:
                return True
            if base not in sources and project.in_build_files(re.escape(base), ""):
                return True
        return False

    def add_generated(self, old: Project) -> None:
        for (name, _), _ in mismatches(self._generated(old), self._generated(self.preprocessed.project)):
            self.names.add(f"{BUILD}/{name}")
            self._gone.add(os.path.basename(name))  # it may be missing in some configurations

    def _generated(self, project: Project) -> Iterator[tuple[tuple[str, str], Cond]]:
        trees = united((case.command.tree, case.when) for target in project.targets.values() for case in target.cases)
        return ((file, when) for tree, when in trees.items() if tree for file in tree_files(self.store, tree).items())

    def touch(self, unit_source: UnitSource) -> bool:
        """Whether the unit must be read in the earlier revision too, even if its commands are the same."""
        return self._relinked or any(map(self._may_differ, self.read_by(unit_source)))

    def is_unaffected(self, summary: Summary) -> bool:
        """Whether the summary of a header also holds in the earlier revision."""
        return not summary.children and all(map(self._is_apart, self.entered_by(summary)))

    def _is_apart(self, file: SourceFile) -> bool:
        """Whether it lies outside the project, and the change does not affect it."""
        return not (file.name or self._relinked or self.name(file).startswith(BUILD) or self._may_differ(file))

    def _is_touched(self, file: SourceFile) -> bool:
        if self.name(file) in self.names:
            return True
        if not self._added and not self._gone:
            return False
        directives = [item for block in file.blocks for item in (*block.items, block.guard) if item]
        plain = [item for item in directives if not isinstance(item, list)]
        if file.name and self._gone and any("include" in d.kind and not d.text.startswith(("<", '"')) for d in plain):
            return True
        said = " ".join(directive.macro.text if directive.macro else directive.text for directive in plain)
        return any(base in said for base in (*self._added, *self._gone))

    def beyond_the_walk(self, unit_source: UnitSource) -> Iterator[Cond]:
        """Where a unit embeds a changed file, or includes a deleted one."""
        if unread := self._unread():
            embedding = (file for file in unit_source.own_files if not _EMBEDS.isdisjoint(file.words))
            for block in (block for file in embedding for block in file.blocks):
                if block in unit_source.blocks and any(base in text for text in block.texts for base in unread):
                    yield unit_source.blocks[block]
        absences = (absence for summary in unit_source.summaries for absence in summary.absences)
        lost = {os.path.basename(name) for name in self.names if os.path.isabs(name)} & self._gone
        yield from (absence.when for absence in absences if os.path.basename(absence.header) in lost)
        if os.path.basename(unit_source.unit.label) in lost:
            yield unit_source.unit.when

    def stale(self, old: UnitSource) -> Iterator[Cond]:
        """Where an absolute path led the earlier revision to today's file."""
        return (old.blocks[file.body] for file in self.read_by(old) if file.path in self.names)

    def are_named_by(self, argv: tuple[str, ...]) -> bool:
        """Whether a command names a changed file, such as a linker script or a library."""
        return not self._unread().isdisjoint(named_files(argv))

    def _unread(self) -> set[str]:
        return {os.path.basename(name) for name in self.names - self._read}


def _files_of(summary: Summary) -> frozenset[SourceFile]:
    return frozenset(block.file for block, _ in summary.blocks if not block.parent)
