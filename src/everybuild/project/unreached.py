"""A project whose build could not be reached. Nothing is compiled on a guess: most of what that finds is false."""

from collections.abc import Mapping

from everybuild.model import Project, UncheckedRegion
from everybuild.project.matrix import Matrix
from everybuild.toolchains.services import Services
from everybuild.words import listed

_OFFER = "`--build-system none` checks the sources without the build's flags"


def unreached_project(services: Services, matrix: Matrix, reasons: Mapping[str, str]) -> Project:
    """`reasons` says for each main build file why it gave no GPU code."""
    advice = [_OFFER]
    if empty := services.checkout.empty_submodules:
        advice.insert(0, f"These submodules are empty: {listed(empty)}. Run `git submodule update --init --recursive`")
    *others, (file, why) = reasons.items()
    gaps = (UncheckedRegion(matrix.space.universe, *item) for item in [*others, (file, ". ".join([why, *advice]))])
    return Project(services.root, matrix.space, {}, matrix.switches, lambda *_: [], gaps=tuple(gaps), is_inferred=True)
