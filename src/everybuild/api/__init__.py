"""The library calls. They join the other packages, and do nothing else."""

from everybuild.api.builds import matrix
from everybuild.api.checking import check
from everybuild.api.explaining import explain
from everybuild.api.fixing import fix
from everybuild.api.initial import init
from everybuild.api.presence import when

__all__ = ["check", "explain", "fix", "init", "matrix", "when"]
