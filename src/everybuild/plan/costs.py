"""A guess at how long a unit or a link takes, from its source alone: the same on every machine."""

from everybuild.model import Target
from everybuild.plan.classes import InputClasses

# An empty CUDA file takes the first. The second is a rough guess from one template-heavy project.
_SECONDS_AT_LEAST = 1.5
_SECONDS_A_KILOBYTE = 0.1
_SECONDS_A_LINK = 0.5


def guessed_seconds(classes: InputClasses, target: Target) -> float:
    if not target.source:
        return _SECONDS_A_LINK
    blocks = (block for file in classes.preprocessed.unit_sources[target.name].own_files for block in file.blocks)
    return _SECONDS_AT_LEAST + _SECONDS_A_KILOBYTE * sum(len(text) for block in blocks for text in block.texts) / 1000
