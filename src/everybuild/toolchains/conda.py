"""Install programs from conda-forge, each into a folder of its own.

A folder counts only once its marker is there, and the marker is written last, under a lock that dies with its process.
So two runs may install at once, and what a killed run left is thrown away. So is a folder whose files have lost their
sizes, since the compiler would blame the project.
"""

import json
import os
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from everybuild.errors import Unavailable
from everybuild.model import Events
from everybuild.toolchains.channel import Channel, Records, finished
from everybuild.toolchains.libraries import LIBRARIES

TOOLCHAINS_VARIABLE = "EVERYBUILD_TOOLCHAINS"
CHANNEL_VARIABLE = "EVERYBUILD_CHANNEL"
_MARKER, _SIZES = ".installed", ".sizes"
_ANSWERS_LAST = 24 * 3600
"""For how long the channel is believed that it has something or has not, in seconds."""
_NVIDIA_LICENCE = "NVIDIA's End User License Agreement (https://docs.nvidia.com/cuda/eula/)"


class NotOffered(Unavailable):
    """The channel has no such packages."""


class Installer:
    def __init__(self, cache: Path, events: Events, offline: bool) -> None:
        self.home = Path(os.environ.get(TOOLCHAINS_VARIABLE) or cache / "toolchains").expanduser().resolve()
        self.events, self.offline = events, offline
        self.channel = Channel(os.environ.get(CHANNEL_VARIABLE) or "conda-forge", self.home / ".index")
        self._consent: bool | None = None
        self._checked: set[str] = set()

    def prefix(self, name: str) -> Path | None:
        return self.home / name if (self.home / name / _MARKER).is_file() else None

    def _whole(self, name: str) -> Path | None:
        prefix = self.prefix(name)
        if not prefix or (name not in self._checked and _is_damaged(prefix)):
            return None
        self._checked.add(name)
        return prefix

    def installed(self) -> list[str]:
        return sorted(marker.parent.name for marker in self.home.glob(f"*/{_MARKER}"))

    def setup_command(self, path: str) -> str | None:
        """How to install, without everybuild, the folder of ours in which `path` lies."""
        if not Path(path).is_relative_to(self.home):
            return None
        prefix = self.home / Path(path).relative_to(self.home).parts[0]
        return install_command(str(prefix), (prefix / _MARKER).read_text().split())

    def ensure(self, name: str, packages: Sequence[str]) -> Path:
        if prefix := self._whole(name):
            return prefix
        if self.offline:
            state = "damaged" if self.prefix(name) else "not installed"
            raise Unavailable(f"{name} is {state}, and --offline forbids a download: run once without it")
        with self._installing(name):
            if not self._whole(name):
                if not (records := finished(self.channel.solve(packages))):
                    raise NotOffered(f"{self.channel.name} does not offer {name} for this machine")
                self._ask(name, records, name)
                self._install(name, records, packages)
        return self.home / name

    def libraries(self, toolkit: str, version: tuple[int, ...], packages: Sequence[str]) -> dict[str, Path]:
        """The folders with the headers and stubs of those packages that are to be had."""
        names = {package: f"{toolkit}+{package}" for package in packages}

        def missing() -> list[str]:
            return [package for package, name in names.items() if not self._whole(name) and self._said(name) != "no"]

        if missing() and not self.offline and self._consent is not False:
            try:
                with self._installing(f"the libraries of {toolkit}"):
                    self._install_libraries(toolkit, version, {package: names[package] for package in missing()})
            except Unavailable as error:
                self.events.notice(str(error))
        return {package: prefix for package, name in names.items() if (prefix := self._whole(name))}

    def _install_libraries(self, toolkit: str, version: tuple[int, ...], names: Mapping[str, str]) -> None:
        found = {}
        for package, name in names.items():
            if records := finished(self.channel.small_part(package, version, LIBRARIES[package].tied)):
                found[package] = records
            else:
                self._remember(name, "no")
        if found:
            title = ", ".join(f"{package} {records[0].version}" for package, records in found.items())
            self._ask(f"{title} for {toolkit}", [record for records in found.values() for record in records], "")
        for package, records in found.items():
            self._install(names[package], records, [package])

    def offers(self, choices: Mapping[str, Sequence[str]]) -> list[str]:
        """The names whose packages are installed or can be. With no network, only the former."""
        if self.offline:
            return [name for name in choices if self.prefix(name)]
        if unknown := {name: choices[name] for name in choices if not self.prefix(name) and not self._said(name)}:
            with suppress(Unavailable), self._installing("the list of toolkits"):
                solvable = finished(self.channel.solvable(unknown))
                for name in unknown:
                    self._remember(name, "yes" if name in solvable else "no")
        return [name for name in choices if self.prefix(name) or self._said(name) == "yes"]

    def _said(self, name: str) -> str:
        """What this channel lately answered on whether it has something."""
        with suppress(OSError):
            path = self.home / ".answers" / name
            answer, _, channel = path.read_text().partition(" ")
            if channel == self.channel.name and time.time() - path.stat().st_mtime < _ANSWERS_LAST:
                return answer
        return ""

    def _remember(self, name: str, answer: str) -> None:
        (self.home / ".answers").mkdir(exist_ok=True)
        (self.home / ".answers" / name).write_text(f"{answer} {self.channel.name}")

    def remove(self, name: str) -> None:
        """A toolkit takes its libraries with it."""
        with self._locked():
            for prefix in (self.home / name, *self.home.glob(f"{name}+*")):
                (prefix / _MARKER).unlink(missing_ok=True)
                shutil.rmtree(prefix, ignore_errors=True)
            # Installed files are links to these or copies of them, so the other toolchains do not need them.
            shutil.rmtree(self.home / ".packages", ignore_errors=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        self.home.mkdir(parents=True, exist_ok=True)
        with FileLock(self.home / ".lock"):
            yield

    @contextmanager
    def _installing(self, name: str) -> Iterator[None]:
        try:
            with self._locked():
                yield
        except Unavailable:
            raise
        except OSError as error:
            raise Unavailable(
                f"{name} could not be installed ({error.strerror}): set {TOOLCHAINS_VARIABLE} to a folder with room"
            ) from error
        except Exception as error:  # rattler's errors have no common base
            raise Unavailable(
                f"{name} could not be installed from {self.channel.name} ({str(error).splitlines()[0]}): "
                f"check the network and the free disk space, or set {CHANNEL_VARIABLE} to a mirror"
            ) from error

    def _install(self, name: str, records: Records, packages: Sequence[str]) -> None:
        import rattler

        if self.prefix(name):  # it is damaged, and its files may be links to these
            shutil.rmtree(self.home / ".packages", ignore_errors=True)
        (self.home / name / _MARKER).unlink(missing_ok=True)
        shutil.rmtree(self.home / name, ignore_errors=True)
        takes_long = _megabytes(records) > 10
        finished(
            rattler.install(records, self.home / name, cache_dir=self.home / ".packages", show_progress=takes_long)
        )
        _record_sizes(self.home / name)
        marker = self.home / name / _MARKER
        marker.with_suffix(".new").write_text(" ".join(packages))
        marker.with_suffix(".new").replace(marker)

    def _ask(self, title: str, records: Records, name: str) -> None:
        """`name` is what `toolchains install` takes for it, if anything."""
        if self._consent is not False:
            nvidia = any("NVIDIA" in (record.license or "") for record in records)
            largest = max(records, key=lambda record: record.size or 0)
            licence = _NVIDIA_LICENCE if nvidia else largest.license or "the licence in its package"
            size = _megabytes(records)
            self.events.notice(
                f"{title}: downloading {size:.{1 if size < 10 else 0}f} MB from {self.channel.name} into {self.home}. "
                f"It is under {licence}."
            )
        if self._consent is None:
            self._consent = self.events.may_download()
        if not self._consent:
            way_out = f": run `everybuild toolchains install {name}`" if name else ""
            raise Unavailable(f"the download of {title} was declined{way_out}")


def _record_sizes(prefix: Path) -> None:
    sizes = {str(path.relative_to(prefix)): path.lstat().st_size for path in prefix.rglob("*") if not path.is_dir()}
    (prefix / _SIZES).write_text(json.dumps(sizes))


def _is_damaged(prefix: Path) -> bool:
    if not (prefix / _SIZES).exists():  # an earlier version installed it
        return False
    try:
        sizes = json.loads((prefix / _SIZES).read_bytes())
        return any(os.lstat(f"{prefix}/{name}").st_size != size for name, size in sizes.items())
    except (OSError, ValueError):
        return True


def _megabytes(records: Records) -> float:
    return sum(record.size or 0 for record in records) / 1e6


def install_command(prefix: str, packages: Sequence[str]) -> str:
    return f"micromamba create -y -p {shell_path(prefix)} -c conda-forge {shlex.join(packages)}"


def shell_path(path: str) -> str:
    """A path as a shell word, from `$HOME` if it lies there, so that the command also runs on another machine."""
    home = os.path.expanduser("~").rstrip("/")
    return f'"$HOME"{shlex.quote(path[len(home) :])}' if home and path.startswith(f"{home}/") else shlex.quote(path)
