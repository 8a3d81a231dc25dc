"""`everybuild.init`."""

import os
from pathlib import Path

from everybuild.api.roots import project_root
from everybuild.engine.session import Names, StrPath, quick_session
from everybuild.errors import EverybuildError
from everybuild.model import Events
from everybuild.model.report import BuildSystem
from everybuild.settings import FILE_NAME
from everybuild.settings.writer import settings_text


def init(
    path: StrPath = ".",
    *,
    toolkit: Names = None,
    arch: Names = None,
    build_system: BuildSystem = "auto",
    offline: bool = False,
    sandbox: bool = True,
    events: Events | None = None,
) -> Path:
    """Write the space that `check` would infer into the project's everybuild.toml, which must not exist yet."""
    events, (root, _) = events or Events(), project_root([path])
    file = root / FILE_NAME
    exists = EverybuildError(f"{file} exists, and `init` never overwrites it: edit it, or move it away first")
    if os.path.lexists(file):
        raise exists
    if not os.access(root, os.W_OK):
        raise EverybuildError(f"cannot write to {root}: make it writable, or keep settings elsewhere and give --config")
    session = quick_session(
        root, events, config=None, toolkit=toolkit, arch=arch, only=None, offline=offline, sandbox=sandbox,
        build_system=build_system,
    )  # fmt: skip
    if session.inference.is_fallback:
        raise EverybuildError(f"{session.unchecked[0].why}. With --build-system none, the folder is read instead")
    space = session.read(events).space
    exclude = {restriction.condition: restriction.why for restriction in session.restrictions}
    notes = [f"Written for --build-system {build_system}: give that to each command."] * (build_system != "auto")
    text = settings_text(space.axes, session.settings.origins, exclude, notes)
    try:
        with open(file, "x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        raise exists from None
    return file
