"""Install programs and packages, each into its own directory.

A directory counts as installed only once it has a marker file. The marker is written last, under a lock that dies with
its process, so two runs may install at once, and what a killed run left is discarded. So is a directory whose files
have changed in size, since a damaged compiler would report errors in the project.
"""

import json
import math
import os
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

from everybuild.errors import Stopped, Unavailable
from everybuild.model import Events
from everybuild.toolchains.conda import Channel, Records, megabytes_of, wait_for
from everybuild.toolchains.libraries import LIBRARIES

TOOLCHAINS_VARIABLE = "EVERYBUILD_TOOLCHAINS"
CHANNEL_VARIABLE = "EVERYBUILD_CHANNEL"
NVIDIA_LICENCE = "NVIDIA's End User License Agreement (https://docs.nvidia.com/cuda/eula/)"
_MARKER, _SIZES = ".installed", ".sizes"
_ANSWER_LIFETIME = 24 * 3600
"""For how long to trust a registry's answer on what it has, in seconds."""


class NotOffered(Unavailable):
    """The registry does not have the requested packages."""


class Installer:
    """Installs, lists and removes the toolchains in everybuild's own directory."""

    def __init__(self, cache: Path, events: Events, offline: bool) -> None:
        self.home = Path(os.environ.get(TOOLCHAINS_VARIABLE) or cache / "toolchains").expanduser().resolve()
        self.events, self.offline = events, offline
        self.channel = Channel(os.environ.get(CHANNEL_VARIABLE) or "conda-forge", self.home / ".index")
        self._consent: bool | None = None
        self._checked: set[str] = set()

    def prefix(self, name: str) -> Path | None:
        return self.home / name if (self.home / name / _MARKER).is_file() else None

    def _intact(self, name: str) -> Path | None:
        prefix = self.prefix(name)
        if not prefix or (name not in self._checked and _is_damaged(prefix)):
            return None
        self._checked.add(name)
        return prefix

    def installed(self) -> list[str]:
        return sorted(marker.parent.name for marker in self.home.glob(f"*/{_MARKER}"))

    def setup_command(self, path: str) -> str | None:
        """The command that installs the toolchain containing `path` without everybuild, if everybuild installed it."""
        if not Path(path).is_relative_to(self.home):
            return None
        prefix = self.home / Path(path).relative_to(self.home).parts[0]
        return install_command(str(prefix), self.packages_of(prefix.name))

    def packages_of(self, name: str) -> list[str]:
        """What an installed directory was made from."""
        return (prefix / _MARKER).read_text().split() if (prefix := self.prefix(name)) else []

    def ensure(self, name: str, packages: Sequence[str]) -> Path:
        return self.made(name, lambda prefix: self.unpack(name, packages, prefix, True, name), packages)

    def made(self, name: str, make: Callable[[Path], None], packages: Sequence[str]) -> Path:
        """The directory of this name. If it is not installed, `make` fills it."""
        if prefix := self._intact(name):
            return prefix
        if self.offline:
            state = "damaged" if self.prefix(name) else "not installed"
            raise Unavailable(f"{name} is {state}, and --offline forbids a download: run once without it")
        with self._installing(name):
            if not self._intact(name):
                self._install(name, make, packages)
        return self.home / name

    def unpack(
        self, title: str, packages: Sequence[str], prefix: Path, with_dependencies: bool, name: str = ""
    ) -> None:
        """For a `make`. `name` is the argument for `toolchains install`, if there is one."""
        if not (records := wait_for((self.channel.solve if with_dependencies else self.channel.alone)(packages))):
            raise NotOffered(f"{self.channel.name} does not offer {title} for this machine")
        self._ask(title, records, name)
        self._download(records, prefix)

    def executable(self, name: str, program: str, packages: Sequence[str]) -> str:
        return str(self.ensure(name, packages) / "bin" / program)

    def libraries(self, toolkit: str, version: tuple[int, ...], packages: Sequence[str]) -> dict[str, Path]:
        """Install the headers and stubs of the packages that are available, and return their directories."""
        names = {package: f"{toolkit}+{package}" for package in packages}

        def missing() -> list[str]:
            return [package for package, name in names.items() if not self._intact(name) and self._answer(name) != "no"]

        if missing() and not self.offline and self._consent is not False:
            try:
                with self._installing(f"the libraries of {toolkit}"):
                    self._install_libraries(toolkit, version, {package: names[package] for package in missing()})
            except Unavailable as error:
                self.events.notice(str(error))
        return {package: prefix for package, name in names.items() if (prefix := self._intact(name))}

    def _install_libraries(self, toolkit: str, version: tuple[int, ...], names: Mapping[str, str]) -> None:
        found = {}
        for package, name in names.items():
            if records := wait_for(self.channel.small_part(package, version, LIBRARIES[package].tied)):
                found[package] = records
            else:
                self._remember(name, "no")
        if found:
            title = ", ".join(f"{package} {records[0].version}" for package, records in found.items())
            self._ask(f"{title} for {toolkit}", [record for records in found.values() for record in records], "")
        for package, records in found.items():
            self._install(names[package], partial(self._download, records), [package])

    def has_libraries(self, toolkit: str, version: tuple[int, ...], packages: Sequence[str]) -> bool:
        """Whether these libraries are installed for a toolkit or can be. If that cannot be learned, it is assumed."""
        names = {package: f"{toolkit}+{package}" for package in packages}
        unknown = [package for package, name in names.items() if not self.prefix(name) and not self._answer(name)]
        if unknown and not self.offline:
            with suppress(Unavailable), self._installing(f"the libraries of {toolkit}"):
                for package in unknown:
                    found = wait_for(self.channel.small_part(package, version, LIBRARIES[package].tied))
                    self._remember(names[package], "yes" if found else "no")
        return all(self.prefix(name) or self._answer(name) != "no" for name in names.values())

    def solve(self, packages: Sequence[str]) -> Records:
        return wait_for(self.channel.solve(packages))

    @contextmanager
    def asking(self) -> Iterator[None]:
        """For questions to a registry whose answers are not needed. The download will tell of any trouble."""
        with suppress(Unavailable), self._installing("the list of packages"):
            yield

    def offers(self, choices: Mapping[str, Sequence[str]]) -> list[str]:
        """The names whose packages are installed or can be. Offline, only those that are installed."""
        if self.offline:
            return list(filter(self.prefix, choices))
        if unknown := {name: choices[name] for name in choices if not self.prefix(name) and not self._answer(name)}:
            with suppress(Unavailable), self._installing("the list of toolkits"):
                for name, packages in unknown.items():
                    self._remember(name, "yes" if wait_for(self.channel.solve(packages)) else "no")
        return [name for name in choices if self.prefix(name) or self._answer(name) == "yes"]

    def releases(self, name: str, ask: Callable[[], Mapping[str, str]]) -> dict[str, str]:
        """A registry's versions of something, each with its day. Offline, its last answer. Empty if unknown."""
        name = f"releases-{name}"
        if not self._answer(name) and not self.offline:
            with suppress(Unavailable), self._installing(f"the list of {name}"):
                self._remember(name, json.dumps(ask(), separators=(",", ":")))
        with suppress(ValueError):
            return dict(json.loads(self._answer(name, math.inf)))
        return {}

    def _answer(self, name: str, lifetime: float = _ANSWER_LIFETIME) -> str:
        """The registry's recent answer, such as `yes` or `no`. Empty if unknown."""
        with suppress(OSError):
            path = self.home / ".answers" / name
            answer, _, channel = path.read_text().partition(" ")
            if channel == self.channel.name and time.time() - path.stat().st_mtime < lifetime:
                return answer
        return ""

    def _remember(self, name: str, answer: str) -> None:
        (self.home / ".answers").mkdir(exist_ok=True)
        (self.home / ".answers" / name).write_text(f"{answer} {self.channel.name}")

    def remove(self, name: str) -> None:
        """Remove a toolchain, with the libraries that were installed for it."""
        with self._locked():
            for prefix in (self.home / name, *self.home.glob(f"{name}+*")):
                (prefix / _MARKER).unlink(missing_ok=True)
                shutil.rmtree(prefix, ignore_errors=True)
            # Installed files are links to these or copies of them, so the other toolchains do not need them.
            shutil.rmtree(self.home / ".packages", ignore_errors=True)

    def _locked(self) -> AbstractContextManager[object]:
        self.home.mkdir(parents=True, exist_ok=True)
        return self._lock

    @cached_property
    def _lock(self) -> AbstractContextManager[object]:
        """One object, so that a thread may take it again."""
        from filelock import FileLock

        return FileLock(self.home / ".lock")

    @contextmanager
    def _installing(self, name: str) -> Iterator[None]:
        try:
            with self._locked():
                yield
        except (Unavailable, Stopped):
            raise
        except Exception as error:  # rattler's errors have no common base
            if isinstance(error, OSError) and error.errno:
                remedy = f"set {TOOLCHAINS_VARIABLE} to a directory with space"
                raise Unavailable(f"{name} could not be installed ({error.strerror}): {remedy}") from error
            said = next(iter(str(error).splitlines()), type(error).__name__)
            raise Unavailable(
                f"{name} could not be installed ({said}): check the network and the free disk space, "
                f"or set {CHANNEL_VARIABLE} and PIP_INDEX_URL to mirrors"
            ) from error

    def _download(self, records: Records, prefix: Path) -> None:
        import rattler

        wait_for(
            rattler.install(
                records, prefix, cache_dir=self.home / ".packages", show_progress=megabytes_of(records) > 10
            )
        )

    def _install(self, name: str, make: Callable[[Path], None], packages: Sequence[str]) -> None:
        prefix = self.home / name
        if self.prefix(name):  # it is damaged, and its files may be links to the downloads
            shutil.rmtree(self.home / ".packages", ignore_errors=True)
        (prefix / _MARKER).unlink(missing_ok=True)
        shutil.rmtree(prefix, ignore_errors=True)
        make(prefix)
        sizes = {str(path.relative_to(prefix)): path.lstat().st_size for path in prefix.rglob("*") if not path.is_dir()}
        (prefix / _SIZES).write_text(json.dumps(sizes))
        (draft := prefix / f"{_MARKER}.new").write_text(" ".join(packages))
        draft.replace(prefix / _MARKER)

    def _ask(self, title: str, records: Records, name: str) -> None:
        nvidia = any("NVIDIA" in (record.license or "") for record in records)
        licence = NVIDIA_LICENCE if nvidia else max(records, key=lambda record: record.size or 0).license
        self.announce(title, megabytes_of(records), self.channel.name, licence or "", name)

    def announce(self, title: str, megabytes: float, source: str, licence: str, name: str = "") -> None:
        """Announce a download and ask for consent. `name` is its argument for `toolchains install`, if it has one."""
        if self._consent is not False:
            size = max(megabytes, 0.1)
            self.events.notice(
                f"{title}: downloading {size:.{1 if size < 10 else 0}f} MB from {source} into {self.home}. "
                f"It is under {licence or 'the licence in its package'}."
            )
        if self._consent is None:
            self._consent = self.events.may_download()
        if not self._consent:
            advice = f": run `everybuild toolchains install {name}`" if name else ""
            raise Unavailable(f"the download of {title} was declined{advice}")


def _is_damaged(prefix: Path) -> bool:
    if not (prefix / _SIZES).exists():  # an earlier version installed it
        return False
    try:
        sizes = json.loads((prefix / _SIZES).read_bytes())
        return any(os.lstat(f"{prefix}/{name}").st_size != size for name, size in sizes.items())
    except (OSError, ValueError):
        return True


def install_command(prefix: str, packages: Sequence[str]) -> str:
    return f"micromamba create -y -p {shell_path(prefix)} -c conda-forge {shlex.join(packages)}"


def shell_path(path: str) -> str:
    """A path as a shell word, from `$HOME` if it lies there, so that the command also runs on another machine."""
    home = os.path.expanduser("~").rstrip("/")
    if home and f":{home}/" in path:  # a search path
        return ":".join(map(shell_path, path.split(":")))
    return f'"$HOME"{shlex.quote(path[len(home) :])}' if home and path.startswith(f"{home}/") else shlex.quote(path)
