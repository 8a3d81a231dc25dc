"""The packages of one run: those that all configurations get, and the releases of those that are axes."""

import os
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from everybuild.errors import Unavailable
from everybuild.settings.packages import Package
from everybuild.toolchains import supply
from everybuild.toolchains.installer import Installer
from everybuild.toolchains.stubs import Stubs


class Dependencies:
    """Fetches packages, and knows where each one is."""

    def __init__(self, installer: Installer, stubs: Callable[[], Stubs]) -> None:
        self._installer, self._stubs = installer, stubs
        self.table = dict(supply.known_packages())
        self.supplied: dict[str, Path] = {}
        """The directory of each package that was fetched for all configurations."""
        self.unsupplied: dict[str, str] = {}
        """Why each of the others could not be fetched."""
        self.on_machine: dict[tuple[str, str], Path] = {}
        """By name and release: what is used in place of a download."""
        self._fetched: dict[tuple[str, str], Path] = {}

    def supply(self, package: Package) -> Path | None:
        try:
            return self.supplied.setdefault(package.name, supply.install(package, self._installer, self._stubs()))
        except Unavailable as error:
            self.unsupplied[package.name] = str(error)
            return None

    def releases(self, name: str) -> dict[str, str]:
        return supply.releases(self.table[name], self._installer)

    def release(self, name: str, release: str) -> Path:
        """Raises `Unavailable`."""
        if name not in self.table:
            raise Unavailable(f"{name} is not in everybuild's own table of packages: run without --cluster")
        if (key := (name, release)) not in self.on_machine and key not in self._fetched:
            self._fetched[key] = supply.install(self.table[name], self._installer, self._stubs(), release)
        return self.on_machine.get(key) or self._fetched[key]

    @property
    def fetched(self) -> dict[str, Path]:
        """The directory of each package and release that the machine does not have."""
        return self.supplied | {" ".join(key): prefix for key, prefix in self._fetched.items()}

    def _ours(self, packages: Mapping[str, Path]) -> Iterator[tuple[Package, Path]]:
        return (
            (self.table[name], prefix) for name, prefix in packages.items() if prefix not in self.on_machine.values()
        )

    def variables(self, env: Mapping[str, str], packages: Mapping[str, Path]) -> dict[str, str]:
        """The environment, with what leads to these packages."""
        env = dict(env)
        for package, prefix in self._ours(packages):
            env |= supply.with_package(ChainMap(env, os.environ), package, prefix)
        return env

    def programs(self, packages: Mapping[str, Path]) -> list[str]:
        """The directories for PATH, also of the packages that all configurations get."""
        return [path for item in self._ours(self.supplied | dict(packages)) for path in supply.programs_of(*item)]

    def arguments(self, packages: Mapping[str, Path]) -> list[str]:
        """For `everybuild toolchains install`. It does not read the user's own entries."""
        releases = (key for key, prefix in self._fetched.items() if prefix in packages.values())
        wanted = [*((name,) for name in self.supplied), *releases]
        return ["-".join(key) for key in wanted if key[0] in supply.known_packages()]
