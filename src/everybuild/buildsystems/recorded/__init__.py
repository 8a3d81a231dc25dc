"""For build systems that only show command lines: record once per toolkit and options, and adjust for each request.

`read_calls` turns the recorded calls into edges, `adjusted` gives them a request's standard and flags, and
`commands` lists the commands that build them.
"""

from everybuild.buildsystems.recorded.adjust import adjusted, commands
from everybuild.buildsystems.recorded.calls import Call
from everybuild.buildsystems.recorded.edges import read_calls

__all__ = ["Call", "adjusted", "commands", "read_calls"]
