"""What a walk found in a file, and in all that the file includes."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from everybuild.preprocessor.macros import MacroEntry
from everybuild.preprocessor.scan import Block, SourceFile
from everybuild.space import Cond

MacroTable = dict[str, MacroEntry[Any] | None]
"""Besides macros, it holds `#pragma once` marks and `push_macro` stacks, under names that no macro can have."""


class Inclusion(NamedTuple):
    """An #include that finds `file` under the condition `when`."""

    block: Block
    line: int
    file: SourceFile
    when: Cond


class Absence(NamedTuple):
    """An #include that finds nothing under the condition `when`. Other configurations may find it `elsewhere`."""

    block: Block
    line: int
    header: str
    when: Cond
    elsewhere: tuple[str, ...]


@dataclass(eq=False)
class Summary:
    """The blocks, includes and macro changes of one walk through a file. `children` are for included files."""

    blocks: list[tuple[Block, Cond]] = field(default_factory=list)
    inclusions: list[Inclusion] = field(default_factory=list)
    children: "list[Summary]" = field(default_factory=list)
    verdicts: list[Cond] = field(default_factory=list)
    """The conditions under which a directive itself causes an error or a warning."""
    absences: list[Absence] = field(default_factory=list)
    undefined: list[tuple[Block, str, Cond]] = field(default_factory=list)
    """Where an #if in the project evaluates an undefined name as 0."""
    seen: MacroTable = field(default_factory=dict)
    """Each macro that it read or wrote, with its definitions at the start."""
    written: MacroTable = field(default_factory=dict)
    began: tuple[MacroTable, set[str]] | None = None
    """The table that its unit started from, and the few names that had changed since."""
    digest: object = None
    """A place to memoise what `units.py` computes from this summary."""

    @cached_property
    def errors(self) -> list[tuple[Block, Cond]]:
        """Its blocks that have an #error."""
        return [item for item in self.blocks if any(text.startswith("#error") for text in item[0].texts)]

    @cached_property
    def foreign_sizes(self) -> Counter[Cond]:
        """How many characters of code from outside the project it has under each condition."""
        sizes = Counter[Cond]()
        for block, when in self.blocks:
            if block.texts and not block.file.name:
                sizes[when] += sum(map(len, block.texts))
        return sizes

    def within(self, cut: Callable[[Cond], Cond], child: "Callable[[Summary], Summary]") -> "Summary":
        """What the walk would have found in a part of the space. `cut` gives that part of a condition."""
        return Summary(
            [(block, cut(when)) for block, when in self.blocks if cut(when).satisfiable()],
            [each._replace(when=cut(each.when)) for each in self.inclusions if cut(each.when).satisfiable()],
            list(map(child, self.children)),
            [cut(when) for when in self.verdicts if cut(when).satisfiable()],
            [each._replace(when=cut(each.when)) for each in self.absences if cut(each.when).satisfiable()],
            [(block, name, cut(when)) for block, name, when in self.undefined if cut(when).satisfiable()],
        )

    def with_descendants(self) -> Iterator["Summary"]:
        pending, met = [self], {self}
        while pending:
            yield (summary := pending.pop())
            fresh = [child for child in dict.fromkeys(summary.children) if child not in met]
            met.update(fresh)
            pending += reversed(fresh)
