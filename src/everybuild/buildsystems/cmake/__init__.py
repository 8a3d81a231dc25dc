"""CMake projects: configure for real, in scratch space, and read what CMake says it would build."""

from everybuild.buildsystems.cmake.backend import CMake, detect

__all__ = ["CMake", "detect"]
