"""Read and validate `everybuild.toml`."""

from everybuild.settings.reader import FILE_NAME, SYSTEM, Build, Settings, arch_list, load, toolkit_list

__all__ = ["FILE_NAME", "SYSTEM", "Build", "Settings", "arch_list", "load", "toolkit_list"]
