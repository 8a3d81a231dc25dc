"""Read the log of a failed build, and relate it to a project. Nothing here runs a tool."""

from everybuild.explain.logs.reading import read_log

__all__ = ["read_log"]
