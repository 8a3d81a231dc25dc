"""Evaluate a preprocessor test as if it stood at some line, for all configurations at once."""

from collections.abc import Mapping

from everybuild.fix.faults import EditSite
from everybuild.outline import UnitSymbols
from everybuild.outline.variants import MacroChange
from everybuild.preprocessor.arithmetic import Malformed
from everybuild.preprocessor.expand import ScopeWithoutCompiler, truth
from everybuild.preprocessor.limits import Unmodelled
from everybuild.preprocessor.macros import Macro, MacroEntry, assigned
from everybuild.space import Cond


class ScopeAt(ScopeWithoutCompiler):
    """The macros that one unit has at a site. `bodies` gives some of them another text."""

    def __init__(self, view: UnitSymbols, site: EditSite, bodies: Mapping[str, str] | None = None) -> None:
        self.view, self.site, self.bodies = view, site, bodies or {}
        self._entries: dict[str, MacroEntry[Macro] | None] = {}

    def values(self, text: str) -> dict[int, Cond] | None:
        """Each value of an expression, and where it has it. None if it is invalid, or cannot be evaluated here."""
        try:
            values = truth(self, text, self.view.passes.whole)
        except (Unmodelled, Malformed):
            return None
        return None if None in values else {number[0]: where for number, where in values.items() if number}

    def holds(self, text: str) -> Cond | None:
        values = self.values(text)
        return None if values is None else self.view.space.any(where for value, where in values.items() if value)

    def changes(self, name: str) -> list[MacroChange]:
        """The definitions and #undefs of a macro that come before the site, in their order."""
        view = self.view

        def position(change: MacroChange) -> tuple[int, ...]:
            return view.position(change.file, change.line, change.when) if change.file else ()

        def is_earlier(change: MacroChange) -> bool:
            return position(change) < view.position(self.site.file, self.site.line, change.when)

        return sorted(filter(is_earlier, view.changes(name)), key=position)

    # The remaining methods are the interface that the macro expander needs.

    def lookup(self, name: str) -> MacroEntry[Macro] | None:
        if name not in self._entries:
            entry: MacroEntry[Macro] | None = None
            for change in self.changes(name):
                replaced = name in self.bodies and change.macro and change.file
                entry = assigned(entry, change.when, Macro(f"{name} {self.bodies[name]}") if replaced else change.macro)
            self._entries[name] = entry
        return self._entries[name]

    def undefined(self, name: str, where: Cond) -> None:
        """It counts as 0, as it does to the compiler."""
