"""Predict faults from the source. Each kind of fault has one module, which is listed below.

The module has a `KIND`, a function `suspects(context)`, and a docstring that becomes its section of the manual.
"""

from importlib import import_module

from everybuild.rules import hazards
from everybuild.rules.context import Context, Suspect

__all__ = ["RULES", "Context", "Suspect", "hazards"]

_MODULES = (
    "unsupported_arch",
    "missing_include",
    "static_error",
    "unbalanced",
    "redefinition",
    "conflicting_declaration",
    "undeclared",
    "no_matching_overload",
    "unused",
    "unsupported_instruction",
    "resource_limit",
    "duplicate_symbol",
    "undefined_symbol",
)
RULES = tuple(import_module(f"{__name__}.{name}") for name in _MODULES)
