"""Complete a project's settings from its source."""

from everybuild.infer.folder import from_folder

__all__ = ["from_folder"]
