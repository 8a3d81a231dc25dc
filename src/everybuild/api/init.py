"""`everybuild.init`."""

import os
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Unpack

from everybuild.api.roots import project_root
from everybuild.engine.options import Options, ToolOptions
from everybuild.engine.session import load_project, open_session, within_requirements
from everybuild.errors import EverybuildError
from everybuild.preprocessor.units import preprocess
from everybuild.report.output import StrPath
from everybuild.settings import FILE_NAME
from everybuild.settings.writer import settings_text
from everybuild.space import ARCH, Axis, names


def init(path: StrPath = ".", **keywords: Unpack[ToolOptions]) -> Path:
    """Write the space that `check` would infer into the project's everybuild.toml, which must not exist yet."""
    options, (root, _) = Options.of(keywords, ToolOptions), project_root([path])
    file = root / FILE_NAME
    exists = EverybuildError(f"{file} exists, and `init` never overwrites it: edit it, or move it away first")
    if os.path.lexists(file):
        raise exists
    if not os.access(root, os.W_OK):
        raise EverybuildError(f"cannot write to {root}: make it writable, or keep settings elsewhere and give --config")
    session = open_session(root, options)
    if session.inference.unreached:
        raise EverybuildError(load_project(session).gaps[-1].why)
    session, source = within_requirements(session, preprocess(session.services, load_project(session)))
    exclude = {restriction.condition: restriction.why for restriction in session.restrictions}
    system = options.build_system
    notes = [] if system == "auto" else [f"Written for --build-system {system}: give that to each command."]
    axes, origins, own = list(source.space.axes), session.settings.origins, session.inference.own_archs
    if own and "arch" not in session.settings.overridden:
        axes[ARCH] = _own_and_ends(axes[ARCH], own, " ".join(exclude))
        origins = origins | {"arch": "the project's own, and the lowest and highest of the rest"}
    text = settings_text(axes, origins, exclude, notes, session.inference.unset_macros)
    try:
        with open(file, "x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        raise exists from None
    return file


def _own_and_ends(axis: Axis, own: Sequence[str], conditions: str) -> Axis:
    """An architecture that a condition names must stay too."""
    kept = {*own, names.DEFAULT_ARCH, *re.findall(r"\w+", conditions)}
    plain = sorted((key for key in axis.keys if key not in kept and not names.is_specific(key)), key=names.arch_rank)
    for _, of_vendor in groupby(plain, lambda key: names.arch_rank(key)[0]):
        rest = list(of_vendor)
        kept |= {rest[0], rest[-1]}
    keys = tuple(key for key in axis.keys if key in kept)
    return Axis(axis.name, axis.role, keys, keys)
