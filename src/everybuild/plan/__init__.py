"""What to build at a depth, most promising first. Nothing here runs a tool."""

from everybuild.plan.classes import InputClasses, Task
from everybuild.plan.planner import Planner

__all__ = ["InputClasses", "Planner", "Task"]
