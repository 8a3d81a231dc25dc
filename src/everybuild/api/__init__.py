"""The library calls. Each turns its arguments into options, calls the engine and returns a record."""

from everybuild.api.check import check
from everybuild.api.explain import explain
from everybuild.api.fix import fix
from everybuild.api.init import init
from everybuild.api.matrix import matrix
from everybuild.api.when import when

__all__ = ["check", "explain", "fix", "init", "matrix", "when"]
