"""Walk some units of the earlier revision. Most of a walk is the toolkits' headers, and that part is taken over."""

import os
from functools import cache, partial

from everybuild.changes.files import ChangedFiles
from everybuild.errors import Unavailable
from everybuild.model import Project, Target
from everybuild.preprocessor import Preprocessed, UnitSource
from everybuild.preprocessor.arithmetic import Unmodelled
from everybuild.preprocessor.passes import passes_of
from everybuild.preprocessor.search import SourceFiles
from everybuild.preprocessor.summary import Summary
from everybuild.preprocessor.walk import Walker
from everybuild.store import Damaged
from everybuild.toolchains.services import Services


class Rereader:
    def __init__(self, today: Preprocessed, project: Project, services: Services, files: ChangedFiles) -> None:
        self.today, self.files = today, files
        self.library = SourceFiles(services.root, services.store)
        self.library.macros = today.library.macros
        self.library.by_path |= {path: file for path, file in today.library.by_path.items() if not file.name}
        self._passes = cache(partial(passes_of, project=project, services=services, macros=self.library.macros))
        self._walkers: dict[object, Walker] = {}

    def unit_source(self, unit: Target, same_commands: bool) -> UnitSource:
        """Only its summaries and passes are filled in."""
        source = unit.source or ""
        try:
            passes = self._passes(unit.cases, unit.switches, os.path.splitext(source)[1])
            lender = self.today.unit_sources[unit.name].walker if same_commands else None
            key = (passes.paths, tuple((asked.answers_key, where) for asked, where in passes.oracles), lender)
            if key not in self._walkers:
                self._walkers[key] = Walker(self.today.space, passes, self.library, self.today.oracle)
                if lender:
                    self._walkers[key].borrow(lender, self._still_holds)
            summaries = tuple(self._walkers[key].walk(source, passes).with_descendants())
        except (Unmodelled, Unavailable, Damaged, OSError, RecursionError) as error:
            return UnitSource(unit, problem=str(error))
        return UnitSource(unit, summaries, passes=passes)

    def _still_holds(self, summary: Summary) -> bool:
        return not summary.children and all(map(self.files.is_apart, self.files.entered_by(summary)))
