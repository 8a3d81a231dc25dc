"""Walk some units of the earlier revision. Most of a walk is the toolkits' headers, and that part is taken over."""

import os
from functools import cache, partial

from everybuild.changes.files import ChangedFiles
from everybuild.errors import Unavailable
from everybuild.model import Project, Target
from everybuild.source import Reading, Survey
from everybuild.source.arithmetic import Unmodelled
from everybuild.source.passes import passes_of
from everybuild.source.search import Library
from everybuild.source.summary import Summary
from everybuild.source.walk import Walker
from everybuild.store import Damaged
from everybuild.toolchains.site import Site


class Rereader:
    def __init__(self, today: Survey, project: Project, site: Site, files: ChangedFiles) -> None:
        self.today, self.files = today, files
        self.library = Library(site.root, site.toolbox.files.store)
        self.library.macros = today.library.macros
        self.library.by_path |= {path: file for path, file in today.library.by_path.items() if not file.name}
        self._passes = cache(partial(passes_of, project=project, site=site, macros=self.library.macros))
        self._walkers: dict[object, Walker] = {}

    def reading(self, unit: Target, same_commands: bool) -> Reading:
        """Only its summaries and passes are filled in."""
        source = unit.source or ""
        try:
            passes = self._passes(unit.variants, unit.switches, os.path.splitext(source)[1])
            lender = self.today.readings[unit.name].walker if same_commands else None
            key = (passes.paths, tuple((asked.answers_key, where) for asked, where in passes.oracles), lender)
            if key not in self._walkers:
                self._walkers[key] = Walker(self.today.space, passes, self.library, self.today.oracle)
                if lender:
                    self._walkers[key].borrow(lender, self._still_holds)
            summaries = tuple(self._walkers[key].walk(source, passes).with_descendants())
        except (Unmodelled, Unavailable, Damaged, OSError, RecursionError) as error:
            return Reading(unit, (), problem=str(error))
        return Reading(unit, passes.contexts, summaries=summaries, passes=passes)

    def _still_holds(self, summary: Summary) -> bool:
        return not summary.children and all(map(self.files.is_apart, self.files.entered_by(summary)))
