"""Take files out of their makers' wheels. Headers are a small part of a large wheel, so they are read by ranges."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from email import message_from_bytes
from email.message import Message
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile, ZipInfo

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from everybuild.toolchains.installer import NotOffered

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage, PyPISimple

INDEX_VARIABLE = "PIP_INDEX_URL"
HEADERS = re.compile(r"(?:[\w.-]+/)*?(include(?:/\w[\w.+-]*)+)")
_TIMEOUT = 60
_NEAR = 1 << 18
"""In bytes. To read past a smaller gap costs less than another request."""


def _index() -> "PyPISimple":
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, PyPISimple

    return PyPISimple(os.environ.get(INDEX_VARIABLE) or PYPI_SIMPLE_ENDPOINT)


@cache
def _wheels(project: str) -> dict[Version, "DistributionPackage"]:
    """A wheel for this machine of each final release."""
    from pypi_simple import NoSuchProjectError

    with _index() as index:
        try:
            files = index.get_project_page(project, timeout=_TIMEOUT).packages
        except NoSuchProjectError:
            files = []
    suits = re.compile(rf".*(?:linux\w*_{os.uname().machine}|-any)\.whl")
    wheels = {Version(f.version): f for f in files if f.version and not f.is_yanked and suits.fullmatch(f.filename)}
    return {version: file for version, file in wheels.items() if not version.is_prerelease}


def releases_of(project: str) -> dict[str, str]:
    """Each version with its day, if the index tells that."""
    return {str(version): str(file.upload_time or "")[:10] for version, file in _wheels(project).items()}


@dataclass(frozen=True)
class Wheel:
    """One release of a project, of which only the list of files and the description have been read."""

    version: Version
    file: "DistributionPackage"
    members: Sequence[ZipInfo]
    directory_at: int
    about: Message

    @classmethod
    def newest(cls, project: str, versions: str = "") -> "Wheel":
        """`versions` is a specifier, as in `==2.27.*`."""
        from remotezip import RemoteZip  # type: ignore[import-untyped]

        if not (version := max(SpecifierSet(versions).filter(_wheels(project)), default=None)):
            raise NotOffered(f"the package index has no wheel of {project}{versions} for this machine")
        file = _wheels(project)[version]
        with _index() as index, RemoteZip(file.url, session=index.s, timeout=_TIMEOUT) as wheel:
            about = wheel.read(next(name for name in wheel.namelist() if re.fullmatch(r"[^/]+-info/METADATA", name)))
            return cls(version, file, wheel.infolist(), wheel.start_dir, message_from_bytes(about))

    @property
    def licence(self) -> str:
        return str(self.about["License-Expression"] or self.about["License"] or "").partition("\n")[0]

    def megabytes(self, wanted: re.Pattern[str]) -> float:
        return sum(member.compress_size for member in self.members if wanted.fullmatch(member.filename)) / 1e6

    def unpack(self, wanted: re.Pattern[str], prefix: Path) -> None:
        """Download it all, so that the index's hash vouches for it. The pattern's group is a file's new name."""
        with tempfile.NamedTemporaryFile(dir=prefix.parent) as whole, _index() as index:
            index.download_package(self.file, whole.name, timeout=_TIMEOUT)
            _extract(ZipFile(whole.name), wanted, prefix)

    def unpack_by_ranges(self, wanted: re.Pattern[str], prefix: Path) -> None:
        """The same for files that never run. Each is held against its own checksum."""
        with tempfile.TemporaryFile(dir=prefix.parent) as sparse, _index() as index:
            for start, end in self._spans(lambda name: bool(wanted.fullmatch(name))):
                span = {"Range": f"bytes={start}-{end - 1 if end else ''}"}
                (answer := index.s.get(self.file.url, headers=span, timeout=_TIMEOUT)).raise_for_status()
                sparse.seek(start)
                sparse.write(answer.content)
            _extract(ZipFile(sparse), wanted, prefix)

    def _spans(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[int, int | None]]:
        names = {member.header_offset: member.filename for member in self.members}
        spans: list[tuple[int, int]] = []
        for start, end in pairwise([*sorted(names), self.directory_at]):
            if is_wanted(names[start]):
                spans.append((spans.pop()[0] if spans and start - spans[-1][1] < _NEAR else start, end))
        yield from spans
        yield self.directory_at, None


def _extract(archive: ZipFile, wanted: re.Pattern[str], prefix: Path) -> None:
    for member in archive.infolist():
        if found := wanted.fullmatch(member.filename):
            (path := prefix / found[1]).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.read(member))
            path.chmod(0o755 if "bin" in path.relative_to(prefix).parts else 0o644)
