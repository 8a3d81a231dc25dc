"""Tell new findings from those that a project already knows, and keep the record of those."""

from everybuild.baseline.compare import Baselines
from everybuild.baseline.scope import Scope

__all__ = ["Baselines", "Scope"]
