"""Separate new findings from those that a project already knows, and record the known ones in a file."""

from everybuild.baseline.compare import Baselines
from everybuild.baseline.scope import BaselineScope

__all__ = ["BaselineScope", "Baselines"]
