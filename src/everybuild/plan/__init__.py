"""Choose what to build at each depth, with the work most likely to find a fault first. Nothing here runs a tool."""

from everybuild.plan.classes import InputClasses, Task
from everybuild.plan.planner import Planner

__all__ = ["InputClasses", "Planner", "Task"]
