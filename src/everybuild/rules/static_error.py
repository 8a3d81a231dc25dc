"""An `#error` is reached, in the project or in a header that it includes.

Toolkit headers state their requirements this way: `<cuda/barrier>` needs sm_70. Guard the include, or exclude the
configuration. A failing `static_assert` has this kind too, but only a compiler finds it.
"""

from collections.abc import Iterator
from typing import Final

from everybuild.model import Phase
from everybuild.outline import note_at
from everybuild.rules.context import Context, Suspect

KIND: Final = "static-error"


def suspects(context: Context) -> Iterator[Suspect]:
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
