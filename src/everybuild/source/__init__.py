"""The symbolic preprocessor: read the source once, for all configurations."""

from everybuild.source.survey import Reading, Survey

__all__ = ["Reading", "Survey"]
