"""One module a build system, each giving the same `Project`."""

from pathlib import Path
from typing import get_args

from everybuild.errors import EverybuildError, suggestion
from everybuild.model import Events, Project
from everybuild.model.report import BuildSystem
from everybuild.projects.cmake import cmake_project
from everybuild.projects.matrix import Matrix, matrix_of
from everybuild.projects.sources import sources_project
from everybuild.settings import FILE_NAME, Settings
from everybuild.toolchains.site import Site

__all__ = ["Matrix", "load_project", "matrix_of", "needs_inference"]


_OTHER_BUILD_FILES = ("Makefile", "GNUmakefile", "configure.ac", "setup.py", "meson.build", "BUILD", "BUILD.bazel")


def needs_inference(root: Path, settings: Settings, build_system: BuildSystem) -> bool:
    """Whether the sources must be taken from the folder. Refuses early, before any toolkit is downloaded."""
    has_cmake = (root / "CMakeLists.txt").is_file()
    if build_system not in get_args(BuildSystem):
        raise EverybuildError(
            f"there is no build system `{build_system}`; {suggestion(build_system, get_args(BuildSystem))}"
        )
    if build_system == "cmake" and not has_cmake:
        raise EverybuildError(f"{root} has no CMakeLists.txt: give the project's root, or another --build-system")
    if settings.build.sources is not None or (has_cmake and build_system != "none"):
        return False
    if build_system == "auto" and (
        other := next((name for name in _OTHER_BUILD_FILES if (root / name).is_file()), None)
    ):
        raise EverybuildError(
            f"everybuild cannot read {other}. Use --build-system none to take the folder's GPU sources as they are, "
            f"or name the sources and their flags in {FILE_NAME}:\n"
            '  [build]\n  sources = ["src/*.cu"]\n  flags = ["-Iinclude"]'
        )
    return True


def load_project(site: Site, settings: Settings, matrix: Matrix, events: Events) -> Project:
    if settings.build.sources is not None:
        return sources_project(site, settings, matrix)
    return cmake_project(site, settings, matrix, events)
