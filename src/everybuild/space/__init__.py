"""Axes, conditions over them, the condition language, and samples of a space."""

from everybuild.space.axes import Axis, Config, Space, Value, spell
from everybuild.space.condition import Cond, implies, unite
from everybuild.space.language import parse_condition
from everybuild.space.roles import ARCH, BUILT_IN_AXES, TOOLKIT, Role
from everybuild.space.shortest import boxes, format_condition
from everybuild.space.toolchain import ToolchainId

__all__ = [
    "ARCH",
    "BUILT_IN_AXES",
    "TOOLKIT",
    "Axis",
    "Cond",
    "Config",
    "Role",
    "Space",
    "ToolchainId",
    "Value",
    "boxes",
    "format_condition",
    "implies",
    "parse_condition",
    "spell",
    "unite",
]
