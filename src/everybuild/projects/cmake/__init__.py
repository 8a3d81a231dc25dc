"""CMake projects: configure for real, in scratch space, and read what CMake says it would build."""

from everybuild.projects.cmake.project import cmake_project

__all__ = ["cmake_project"]
