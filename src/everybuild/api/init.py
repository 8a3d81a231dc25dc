"""`everybuild.init`."""

import os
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
    if session.inference.is_fallback:
        raise EverybuildError(f"{session.unchecked[0].why}. With --build-system none, the directory is read instead")
    session, source = within_requirements(session, preprocess(session.services, load_project(session)))
    exclude = {restriction.condition: restriction.why for restriction in session.restrictions}
    system = options.build_system
    notes = [] if system == "auto" else [f"Written for --build-system {system}: give that to each command."]
    text = settings_text(source.space.axes, session.settings.origins, exclude, notes)
    try:
        with open(file, "x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        raise exists from None
    return file
