"""One back end for each build system. To add one, write its module and add a line to `SYSTEMS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from everybuild.buildsystems import compdb
from everybuild.buildsystems.backend import FolderBackend
from everybuild.buildsystems.cmake import backend as cmake
from everybuild.buildsystems.environment import CMAKE_CODE, MAKE_CODE, MESON_CODE
from everybuild.buildsystems.make import backend as make
from everybuild.buildsystems.meson import backend as meson
from everybuild.buildsystems.torch import backend as torch


class BuildSystem(NamedTuple):
    """How to recognise a build system, and the back end that asks it."""

    detect: Callable[[Path], bool]
    backend: FolderBackend
    shown_by: str
    """What `detect` looks for, in words."""
    root_files: tuple[str, ...]
    """The usual names of its main file."""
    code: str = ""
    """A pattern for the names of its other files."""


SYSTEMS = {
    "torch": BuildSystem(torch.detect, torch.Torch, "setup.py that uses torch.utils.cpp_extension", ("setup.py",)),
    "cmake": BuildSystem(cmake.detect, cmake.CMake, "CMakeLists.txt", ("CMakeLists.txt",), CMAKE_CODE),
    "meson": BuildSystem(meson.detect, meson.Meson, "meson.build", ("meson.build",), MESON_CODE),
    "make": BuildSystem(make.detect, make.Make, "Makefile or configure script", ("Makefile", "GNUmakefile"), MAKE_CODE),
    "compdb": BuildSystem(compdb.detect, compdb.Compdb, compdb.NAME, (compdb.NAME,)),
}
"""By the name that `--build-system` takes, in order of preference."""
CHOICES = ("auto", *SYSTEMS, "none")
ROOT_FILES = tuple(name for system in SYSTEMS.values() for name in system.root_files)
