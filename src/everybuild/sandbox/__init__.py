"""Keep the tools that a project controls from writing anywhere but in their scratch directory."""

from everybuild.sandbox.denials import denied_paths, why_denied
from everybuild.sandbox.start import Sandbox, why_not_started

__all__ = ["Sandbox", "denied_paths", "why_denied", "why_not_started"]
