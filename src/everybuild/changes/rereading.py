"""Preprocess units again, from other versions of some files. The work on the remaining headers is reused."""

import os
from collections.abc import Callable
from functools import cache, partial

from everybuild.changes.files import ChangedFiles
from everybuild.errors import Unavailable
from everybuild.model import Project, Target
from everybuild.preprocessor import Preprocessed, UnitSource
from everybuild.preprocessor.limits import Unmodelled
from everybuild.preprocessor.passes import Passes, passes_of
from everybuild.preprocessor.search import SourceFiles
from everybuild.preprocessor.summary import Summary
from everybuild.preprocessor.walk import Walker
from everybuild.store import Damaged
from everybuild.toolchains.services import Services


class Rewalker:
    """Walks units through the files of `library`, and reuses those of today's summaries that still hold."""

    def __init__(self, today: Preprocessed, library: SourceFiles, still_holds: Callable[[Summary], bool]) -> None:
        self.today, self.library, self.still_holds = today, library, still_holds
        self._walkers: dict[object, Walker] = {}

    def walk(self, unit: Target, passes: Passes, same_commands: bool = True) -> UnitSource:
        """The unit's source, with only its summaries and passes filled in."""
        lender = self.today.unit_sources[unit.name].walker if same_commands else None
        key = (passes.paths, tuple((asked.answers_key, where) for asked, where in passes.oracles), lender)
        if key not in self._walkers:
            self._walkers[key] = Walker(self.today.space, passes, self.library, self.today.oracle)
            if lender:
                self._walkers[key].borrow(lender, self.still_holds)
        summary = self._walkers[key].walk(unit.source or "", passes)
        return UnitSource(unit, tuple(summary.with_descendants()), passes=passes)


class Rereader:
    """Preprocesses the units of an earlier revision."""

    def __init__(self, today: Preprocessed, project: Project, services: Services, files: ChangedFiles) -> None:
        library = SourceFiles(services.root, services.store)
        library.macros = today.library.macros
        library.by_path |= {path: file for path, file in today.library.by_path.items() if not file.name}
        self._passes = cache(partial(passes_of, project=project, services=services, macros=library.macros))
        self._rewalker = Rewalker(today, library, files.is_unaffected)

    def unit_source(self, unit: Target, same_commands: bool) -> UnitSource:
        try:
            passes = self._passes(unit.cases, unit.switches, os.path.splitext(unit.source or "")[1])
            return self._rewalker.walk(unit, passes, same_commands)
        except (Unmodelled, Unavailable, Damaged, OSError, RecursionError) as error:
            return UnitSource(unit, problem=str(error))
