"""The axes that everybuild itself defines."""

from typing import Literal

Role = Literal["toolkit", "arch", "host", "std", "linker", "compiler", "package", "macro", "option", "member", "flags"]

BUILT_IN_AXES: tuple[Role, ...] = ("toolkit", "arch", "std", "host", "linker")
"""Each has its role as its name. No macro or option may take one of these names."""
TOOLKIT, ARCH = 0, 1
"""The positions of the two axes that every space has."""
