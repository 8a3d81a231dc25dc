"""One module a build system, each giving the same `Project`."""

from collections.abc import Callable
from pathlib import Path
from typing import get_args

from everybuild.buildsystems import cmake, compdb, make, torch
from everybuild.buildsystems.backend import BackendFactory
from everybuild.errors import EverybuildError, suggestion
from everybuild.model.report import BuildSystem
from everybuild.settings import Settings

__all__ = ["SYSTEMS", "build_systems_of"]

SYSTEMS: dict[str, tuple[Callable[[Path], bool], BackendFactory, str]] = {
    "torch": (torch.detect, torch.Torch, "setup.py that uses torch.utils.cpp_extension"),
    "cmake": (cmake.detect, cmake.CMake, "CMakeLists.txt"),
    "make": (make.detect, make.Make, "Makefile or configure script"),
    "compdb": (compdb.detect, compdb.Compdb, compdb.NAME),
}
"""In order of preference: how to detect each, its back end, and what shows it."""


def build_systems_of(root: Path, settings: Settings, asked: BuildSystem) -> list[str]:
    """Keys of `SYSTEMS`, the likeliest first. Refuses early, before any toolkit is downloaded."""
    if asked not in get_args(BuildSystem):
        raise EverybuildError(f"there is no build system `{asked}`; {suggestion(asked, get_args(BuildSystem))}")
    if asked in SYSTEMS and not SYSTEMS[asked][0](root):
        raise EverybuildError(f"{root} has no {SYSTEMS[asked][2]}: give the project's root, or another --build-system")
    if settings.build.sources is not None or asked == "none":
        return []
    return [asked] if asked in SYSTEMS else [name for name, (detect, *_) in SYSTEMS.items() if detect(root)]
