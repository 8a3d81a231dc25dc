"""The symbolic preprocessor: read the source once, for all configurations."""

from everybuild.preprocessor.units import Preprocessed, UnitSource

__all__ = ["Preprocessed", "UnitSource"]
