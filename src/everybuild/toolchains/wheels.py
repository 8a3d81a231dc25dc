"""Take the headers out of a maker's wheel. They are kilobytes of hundreds of megabytes, so it is read by ranges."""

import os
import re
from collections.abc import Callable
from email import message_from_bytes
from pathlib import Path

from everybuild.errors import Unavailable

INDEX_VARIABLE = "PIP_INDEX_URL"
_TIMEOUT = 60
_HEADER = re.compile(r"(?:[\w.-]+/)*?(include(?:/\w[\w.+-]*)+)")


def fetch_headers(project: str, prefix: Path, announce: Callable[[str, float, str], None]) -> None:
    """Writes the newest release's `include`. `announce` gets the version, the size in MB and the licence first."""
    from packaging.version import Version
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, NoSuchProjectError, PyPISimple
    from remotezip import RemoteZip  # type: ignore[import-untyped]

    with PyPISimple(os.environ.get(INDEX_VARIABLE) or PYPI_SIMPLE_ENDPOINT) as index:
        try:
            files = index.get_project_page(project, timeout=_TIMEOUT).packages
        except NoSuchProjectError:
            files = []
        suits = re.compile(rf".*(?:linux\w*_{os.uname().machine}|-any)\.whl")
        wheels = {Version(f.version): f for f in files if f.version and not f.is_yanked and suits.fullmatch(f.filename)}
        if not (newest := max((version for version in wheels if not version.is_prerelease), default=None)):
            raise Unavailable(f"the package index has no wheel of {project} for this machine")
        with RemoteZip(wheels[newest].url, session=index.s, timeout=_TIMEOUT) as wheel:
            members = [(m, found[1]) for m in wheel.infolist() if (found := _HEADER.fullmatch(m.filename))]
            about = message_from_bytes(wheel.read(next(n for n in wheel.namelist() if n.endswith("-info/METADATA"))))
            licence = (about["License-Expression"] or about["License"] or "").partition("\n")[0]
            announce(str(newest), sum(member.compress_size for member, _ in members) / 1e6, licence)
            for member, name in members:
                (prefix / name).parent.mkdir(parents=True, exist_ok=True)
                (prefix / name).write_bytes(wheel.read(member))
