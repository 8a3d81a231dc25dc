"""One module a build system, each giving the same `Project`."""

from pathlib import Path

from everybuild.errors import EverybuildError
from everybuild.model import Events, Project
from everybuild.projects.cmake import cmake_project
from everybuild.projects.matrix import Matrix, matrix_of
from everybuild.projects.sources import sources_project
from everybuild.settings import FILE_NAME, Settings
from everybuild.toolchains.site import Site

__all__ = ["Matrix", "load_project", "matrix_of", "require_project"]


def require_project(root: Path, settings: Settings) -> None:
    """Refuse early, before any toolkit is downloaded."""
    if settings.build.sources is None and not (root / "CMakeLists.txt").is_file():
        raise EverybuildError(
            f"{root} has no CMakeLists.txt, and no settings name its sources. "
            f"Write {FILE_NAME} there (or elsewhere, with --config):\n"
            '  [build]\n  sources = ["src/*.cu"]\n  flags = ["-Iinclude"]'
        )


def load_project(site: Site, settings: Settings, matrix: Matrix, events: Events) -> Project:
    if settings.build.sources is not None:
        return sources_project(site, settings, matrix)
    return cmake_project(site, settings, matrix, events)
