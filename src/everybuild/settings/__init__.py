"""Read and validate `everybuild.toml`."""

from everybuild.settings.reader import FILE_NAME, arch_list, load, toolkit_list
from everybuild.settings.records import SYSTEM, Build, Settings

__all__ = ["FILE_NAME", "SYSTEM", "Build", "Settings", "arch_list", "load", "toolkit_list"]
