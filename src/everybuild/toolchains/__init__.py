"""Find or install compilers and linkers, ask what they support, write their commands and read their errors."""

from everybuild.toolchains.records import Recipe, Stage, Toolchain
from everybuild.toolchains.toolbox import Toolbox

__all__ = ["Recipe", "Stage", "Toolbox", "Toolchain"]
