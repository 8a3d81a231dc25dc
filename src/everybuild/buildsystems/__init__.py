"""Ask a project's build systems what they compile and link."""

from everybuild.buildsystems.systems import CHOICES, ROOT_FILES, SYSTEMS

__all__ = ["CHOICES", "ROOT_FILES", "SYSTEMS"]
