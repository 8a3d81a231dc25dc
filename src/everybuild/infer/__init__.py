"""Complete a project's settings from its source and its build files."""

from everybuild.infer.inference import Inference

__all__ = ["Inference"]
