"""One module a kind of fault. Its docstring is its explanation in the manual, and `suspects` finds it."""

from everybuild.rules import (
    conflicting_declaration,
    duplicate_symbol,
    hazards,
    missing_include,
    no_matching_overload,
    redefinition,
    static_error,
    unbalanced,
    undeclared,
    undefined_symbol,
    unsupported_arch,
    unsupported_instruction,
    unused,
)
from everybuild.rules.context import Context, Suspect

__all__ = ["RULES", "Context", "Suspect", "hazards"]

RULES = (
    unsupported_arch,
    missing_include,
    static_error,
    unbalanced,
    redefinition,
    conflicting_declaration,
    undeclared,
    no_matching_overload,
    unused,
    unsupported_instruction,
    duplicate_symbol,
    undefined_symbol,
)
