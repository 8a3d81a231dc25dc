"""Install programs from conda-forge, each into a folder of its own.

A folder counts only once its marker is there, and the marker is written last, under a lock that dies with its process.
So two runs may install at once, and what a killed run left is thrown away.
"""

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from everybuild.errors import Unavailable
from everybuild.model import Events

if TYPE_CHECKING:
    from rattler import RepoDataRecord

TOOLCHAINS_VARIABLE = "EVERYBUILD_TOOLCHAINS"
CHANNEL_VARIABLE = "EVERYBUILD_CHANNEL"
_MARKER = ".installed"
_NVIDIA_LICENCE = "NVIDIA's End User License Agreement (https://docs.nvidia.com/cuda/eula/)"


class NotOffered(Unavailable):
    """The channel has no such packages."""


class Installer:
    def __init__(self, cache: Path, events: Events, offline: bool) -> None:
        self.home = Path(os.environ.get(TOOLCHAINS_VARIABLE) or cache / "toolchains").expanduser().resolve()
        self.events, self.offline = events, offline
        self.channel = os.environ.get(CHANNEL_VARIABLE) or "conda-forge"
        self._consent: bool | None = None

    def prefix(self, name: str) -> Path | None:
        return self.home / name if (self.home / name / _MARKER).is_file() else None

    def installed(self) -> list[str]:
        return sorted(marker.parent.name for marker in self.home.glob(f"*/{_MARKER}"))

    def setup_command(self, path: str) -> str | None:
        """How to install, without everybuild, the folder of ours in which `path` lies."""
        if not Path(path).is_relative_to(self.home):
            return None
        prefix = self.home / Path(path).relative_to(self.home).parts[0]
        return install_command(str(prefix), (prefix / _MARKER).read_text().split())

    def ensure(self, name: str, packages: Sequence[str]) -> Path:
        if prefix := self.prefix(name):
            return prefix
        if self.offline:
            raise Unavailable(f"{name} is not installed, and --offline forbids a download: run once without it")
        try:
            with self._locked():
                if not self.prefix(name):
                    self._install(name, packages)
        except OSError as error:
            raise Unavailable(
                f"{name} could not be installed ({error.strerror}): set {TOOLCHAINS_VARIABLE} to a folder with room"
            ) from error
        return self.home / name

    def remove(self, name: str) -> None:
        with self._locked():
            (self.home / name / _MARKER).unlink(missing_ok=True)
            shutil.rmtree(self.home / name, ignore_errors=True)
            # Installed files are links to these or copies of them, so the other toolchains do not need them.
            shutil.rmtree(self.home / ".packages", ignore_errors=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        self.home.mkdir(parents=True, exist_ok=True)
        with FileLock(self.home / ".lock"):
            yield

    def _install(self, name: str, packages: Sequence[str]) -> None:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            asyncio.run(self._fetch(name, packages))
        else:  # a notebook already runs a loop on this thread
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, self._fetch(name, packages)).result()
        marker = self.home / name / _MARKER
        marker.with_suffix(".new").write_text(" ".join(packages))
        marker.with_suffix(".new").replace(marker)

    async def _fetch(self, name: str, packages: Sequence[str]) -> None:
        import rattler
        from rattler.exceptions import SolverError

        try:
            records = await rattler.solve(
                [self.channel],
                list(packages),
                gateway=rattler.Gateway(cache_dir=self.home / ".index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            self._ask(name, records)
            shutil.rmtree(self.home / name, ignore_errors=True)
            await rattler.install(records, self.home / name, cache_dir=self.home / ".packages", show_progress=True)
        except SolverError as error:
            raise NotOffered(f"{self.channel} does not offer {name} for this machine") from error
        except Unavailable:
            raise
        except Exception as error:  # rattler's errors have no common base
            raise Unavailable(
                f"{name} could not be installed from {self.channel} ({str(error).splitlines()[0]}): "
                f"check the network and the free disk space, or set {CHANNEL_VARIABLE} to a mirror"
            ) from error

    def _ask(self, name: str, records: Sequence["RepoDataRecord"]) -> None:
        if self._consent is not False:
            megabytes = sum(record.size or 0 for record in records) / 1e6
            nvidia = any("NVIDIA" in (record.license or "") for record in records)
            licence = _NVIDIA_LICENCE if nvidia else records[0].license or "the licence in its package"
            self.events.notice(
                f"{name}: downloading {megabytes:.0f} MB from {self.channel} into {self.home}. It is under {licence}."
            )
        if self._consent is None:
            self._consent = self.events.may_download()
        if not self._consent:
            raise Unavailable(f"the download of {name} was declined: run `everybuild toolchains install {name}`")


def install_command(prefix: str, packages: Sequence[str]) -> str:
    return f"micromamba create -y -p {shell_path(prefix)} -c conda-forge {shlex.join(packages)}"


def shell_path(path: str) -> str:
    """A path as a shell word, from `$HOME` if it lies there, so that the command also runs on another machine."""
    home = os.path.expanduser("~").rstrip("/")
    return f'"$HOME"{shlex.quote(path[len(home) :])}' if home and path.startswith(f"{home}/") else shlex.quote(path)
