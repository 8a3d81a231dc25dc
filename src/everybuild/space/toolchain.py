"""Which compilers a configuration uses."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

_NAME = re.compile(r"(cuda|rocm)-(\d{1,9})\.(\d{1,9})(?:\+([\w-]+))?(?:@(\d+))?")


class ToolchainId(Struct, frozen=True, order=True, cache_hash=True):
    """A toolkit, with the host compiler and the packages that were chosen. `str` gives its name, as in `cuda-12.2`."""

    platform: str
    """`cuda` or `rocm`."""
    version: tuple[int, int]
    compiler: str = ""
    """A compiler that replaces the toolkit's own, such as `clang-19`."""
    copy: int = 0
    """Distinguishes toolkits of the same version that were given by their paths."""
    host: str = ""
    releases: tuple[tuple[str, str], ...] = ()
    """The release of each package that is an axis."""

    @classmethod
    def named(cls, name: str) -> "ToolchainId":
        """Parse a canonical name, such as a key of the toolkit axis."""
        found = _NAME.fullmatch(name)
        assert found, name
        return cls(found[1], (int(found[2]), int(found[3])), found[4] or "", int(found[5] or 0))

    @property
    def toolkit(self) -> "ToolchainId":
        return replace(self, host="", releases=())

    @property
    def release(self) -> str:
        """The name without the platform, as in `12.2` or `5.2+clang-19`."""
        return f"{self.version[0]}.{self.version[1]}" + (f"+{self.compiler}" if self.compiler else "")

    def with_host(self, host: str | None) -> "ToolchainId":
        """The same toolkit with this host compiler. ROCm ignores it, because its clang is its own host compiler."""
        return replace(self, host=host if host and self.platform == "cuda" else "")

    def with_releases(self, releases: Mapping[str, str]) -> "ToolchainId":
        return replace(self, releases=tuple(sorted((dict(self.releases) | dict(releases)).items())))

    def __str__(self) -> str:
        return f"{self.platform}-{self.release}" + (f"@{self.copy}" if self.copy else "")
