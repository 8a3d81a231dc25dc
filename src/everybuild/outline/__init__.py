"""The outline of a translation unit: its declarations and uses, each with its condition."""

from everybuild.outline.records import Assembly, Declaration, Outline, Use
from everybuild.outline.symbols import Placed, SymbolIndex, UnitSymbols, note_at

__all__ = ["Assembly", "Declaration", "Outline", "Placed", "SymbolIndex", "UnitSymbols", "Use", "note_at"]
