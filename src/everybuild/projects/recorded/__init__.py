"""For build systems that only show command lines: record once for a toolkit and options, and adjust for each request.

`read_calls` turns what ran into edges, `adjusted` gives them a request's architecture and flags, and `commands` spells
out how to build one of them.
"""

from everybuild.projects.recorded.adjust import adjusted, commands, in_copy
from everybuild.projects.recorded.calls import Call
from everybuild.projects.recorded.edges import read_calls

__all__ = ["Call", "adjusted", "commands", "in_copy", "read_calls"]
