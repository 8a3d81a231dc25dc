"""The outline of a unit: its declarations and uses, each with its condition."""

from everybuild.outline.records import Assembly, Body, Declaration, Outline, Use
from everybuild.outline.symbols import Placed, SymbolIndex, UnitSymbols

__all__ = ["Assembly", "Body", "Declaration", "Outline", "Placed", "SymbolIndex", "UnitSymbols", "Use"]
