"""A model of a build with too many configurations to configure each, learned from a few of them.

The model only steers: it is what the source is read and the plan is made with. Each job comes from a real configure.
"""

from everybuild.project.sampled.model import Model

__all__ = ["Model"]
