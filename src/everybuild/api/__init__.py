"""The library calls. They join the other packages, and do nothing else."""

from everybuild.api.checking import check
from everybuild.api.presence import when

__all__ = ["check", "when"]
