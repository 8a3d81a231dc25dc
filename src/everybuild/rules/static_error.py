"""An `#error` is reached, in the project or in a header that it includes.

Toolkit headers state their requirements this way: `<cuda/barrier>` needs sm_70. Guard the include, or exclude the
configuration. A failing `static_assert` has this kind too. It is predicted if it is made of plain integer constants,
also in a function template whose arguments are spelled out.
"""

from collections.abc import Iterator
from typing import Final

from everybuild.model import Phase
from everybuild.outline import note_at
from everybuild.rules.context import Context, Suspect
from everybuild.rules.instances import instances_of

KIND: Final = "static-error"


def suspects(context: Context) -> Iterator[Suspect]:
    yield from _directives(context)
    yield from _assertions(context)


def _assertions(context: Context) -> Iterator[Suspect]:
    for outline, views in context.viewers.items():
        for owner in {d.body: d for d in outline.declarations if d.body.expressions}.values():
            assertions = [each for each in owner.body.expressions if each.role == "assertion"]
            for instance in (
                instances_of(context, views, owner) if assertions and views[0].scope_of(outline.file) else ()
            ):
                view = instance.constants.view
                for assertion in assertions:
                    if (fails := instance.constants.values(assertion.words).get(0)) is not None:
                        when, at = (
                            fails & assertion.when & instance.when & ~view.opaque,
                            note_at(outline.file, assertion.line),
                        )
                        message = f"static assertion failed: {' '.join(assertion.words)}"
                        sure = instance.sure and (assertion.gate is None or not owner.is_template)
                        yield Suspect(KIND, message, at, when, view.unit, related=instance.related, sure=sure)


def _directives(context: Context) -> Iterator[Suspect]:
    for index, view in context.indexes():
        for block, when in (item for item in index.summary.blocks if item[0].guard):
            for text, line in zip(block.texts, block.starts, strict=True):
                if not text.startswith("#error"):
                    continue
                at = note_at(block.file, line)
                if not block.file.name:
                    if not (entry := view.entry(block.file, when)):
                        continue
                    at = note_at(entry.block.file, entry.line, f"the error is at {at.file}:{line}")
                # A missing header might have defined the macro that the guard tests.
                for where, sure in ((when & ~view.opaque, True), (when & view.opaque, False)):
                    yield Suspect(KIND, text, at, where, view.unit, phase=Phase.PREPROCESS, sure=sure)
