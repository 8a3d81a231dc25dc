"""Make and autotools: run them in a copy, with compilers that only write down how they were called."""

from everybuild.buildsystems.make.backend import Make, detect

__all__ = ["Make", "detect"]
