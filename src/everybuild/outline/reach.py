"""Find the functions for which a translation unit generates code.

Calls are followed by name. A call *surely* happens only if no constant condition is around it and only one function
matches. Other calls *perhaps* happen, as do calls to the virtual functions of a class that is named.
"""

from collections import defaultdict

from everybuild.outline.records import Declaration, Use
from everybuild.outline.symbols import UnitSymbols
from everybuild.space import Cond, implies

_CallEdge = tuple[str, int | None]
"""A name and the number of its arguments."""


def fits(function: Declaration, use: Use) -> bool:
    if use.arguments is None or use.arguments < 0:
        return True
    open_ended = function.sort != "function" or any("..." in parameter for parameter in function.parameters)
    return open_ended or use.arguments <= len(function.parameters)


class Reachability:
    """The condition under which each function of a unit is surely, or perhaps, generated."""

    def __init__(self, view: UnitSymbols, *, surely: bool) -> None:
        self.view, self.surely, self.false = view, surely, view.space.false
        self.reached: dict[Declaration, Cond] = {}
        self._named: dict[str, Cond] = {}
        """Where reached code mentions each name."""
        self._followed: dict[_CallEdge, Cond] = {}
        self._callees: dict[_CallEdge, list[tuple[Declaration, Cond]]] = {}
        self._waiting: defaultdict[str, list[tuple[Declaration, Cond]]] = defaultdict(list)
        self._pending = [(root, root.when) for outline in view.outlines for root in outline.roots]
        while self._pending:
            self._visit(*self._pending.pop())
        for scaffold in (self._followed, self._callees, self._waiting):
            scaffold.clear()

    def of(self, declaration: Declaration) -> Cond:
        return self.reached.get(declaration, self.false)

    def mentions(self, name: str) -> Cond:
        return self._named.get(name, self.false)

    def _visit(self, declaration: Declaration, where: Cond) -> None:
        where &= declaration.when & ~self.of(declaration)
        if not where.satisfiable():
            return
        self.reached[declaration] = self.of(declaration) | where
        uses = declaration.body.outer_uses
        if declaration.sort == "instantiation":
            uses = [*uses, *(Use(name, 0, where) for name in (declaration.name, *declaration.template_arguments))]
        for use in uses:
            if (use.gate is None or not self.surely) and (used := use.when & where).satisfiable():
                self._follow(use, used)

    def _follow(self, use: Use, where: Cond) -> None:
        call = use.name, use.arguments
        followed = self._followed.get(call, self.false)
        if implies(where, followed):
            return
        self._followed[call] = followed | where
        if not implies(where, self.mentions(use.name)):
            self._named[use.name] = self.mentions(use.name) | where
            self._pending += [(member, called & where) for member, called in self._waiting.get(use.name, ())]
            if not self.surely:
                outlines = self.view.declaring(use.name)
                self._pending += [(member, where) for o in outlines for member in o.virtuals.get(use.name, ())]
        if call not in self._callees:
            self._callees[call] = self._meant_by(use)
        for function, meant in self._callees[call]:
            own, called = _owner(function), where & meant
            if own and function.sort == "function" and own.isidentifier():
                self._waiting[own].append((function, called))
                called &= self.mentions(own)
            self._pending.append((function, called))

    def _meant_by(self, use: Use) -> list[tuple[Declaration, Cond]]:
        found = (d for outline in self.view.declaring(use.name) for d in outline.by_name.get(use.name, ()))
        fitting = [d for d in found if d.defines and d.sort in ("function", "alias") and fits(d, use)]
        if not self.surely:
            return [(function, function.when) for function in fitting]
        by_class: defaultdict[str, list[Declaration]] = defaultdict(list)
        for function in fitting:
            by_class[_owner(function).partition("<")[0]].append(function)
        meant = []
        for function in fitting:
            own, shape = _owner(function), _shape(function)
            if not function.template_arguments and "<" not in own:  # choosing a specialisation needs types
                rivals = self.view.space.any(other.when for other in by_class[own] if _shape(other) != shape)
                meant.append((function, function.when & ~rivals))
        return meant


def _owner(function: Declaration) -> str:
    """A member function's class, or empty. A call can mean the member only if the class is named somewhere."""
    return function.scope.names[-1] if function.scope.in_class else ""


def _shape(function: Declaration) -> object:
    return function.parameters, function.template, function.template_arguments, function.scope.names
