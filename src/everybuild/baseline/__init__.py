"""Tell new findings from those that a project already knows, and keep the record of those."""

from everybuild.baseline.compare import Baselines
from everybuild.baseline.scope import BaselineScope

__all__ = ["BaselineScope", "Baselines"]
