"""The outline of a unit: its declarations and uses, each with its condition."""

from everybuild.outline.atlas import Atlas, Placed, View
from everybuild.outline.records import Assembly, Body, Declaration, Outline, Use

__all__ = ["Assembly", "Atlas", "Body", "Declaration", "Outline", "Placed", "Use", "View"]
