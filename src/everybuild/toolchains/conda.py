"""Ask conda-forge, or a mirror of it, for packages."""

import atexit
import re
import time
from collections.abc import Coroutine, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from rattler import Gateway, MatchSpec, RepoDataRecord

T = TypeVar("T")
Records = list["RepoDataRecord"]

_SMALL = 10e6
"""In bytes. A library's headers and stubs are smaller than this, and its binaries are larger."""
_MINOR_VERSIONS = 10


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, in a new thread if this one already runs an event loop, as in a notebook."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, work).result()


class Channel:
    """Queries conda-forge, or a mirror of it."""

    def __init__(self, name: str, index: Path) -> None:
        self.name, self._index = name, index

    @cached_property
    def _gateway(self) -> "Gateway":
        import rattler

        # Python may crash if it shuts down while one of rattler's threads is still handing over a result.
        atexit.register(time.sleep, 0.05)
        return rattler.Gateway(cache_dir=self._index)

    async def solve(self, packages: Sequence[str]) -> Records:
        """The packages with all their dependencies; empty if they are unavailable."""
        import rattler
        from rattler.exceptions import SolverError

        try:
            machine = rattler.VirtualPackage.detect()
            return await rattler.solve([self.name], _specs(packages), gateway=self._gateway, virtual_packages=machine)
        except SolverError:
            return []

    async def alone(self, packages: Sequence[str]) -> Records:
        """The packages without their dependencies; empty if one is unavailable."""
        # A build with features only stands for a library that is installed in some other way.
        found = [[r for r in await self._newest_first(package) if not r.track_features][:1] for package in packages]
        return [records[0] for records in found] if all(found) else []

    async def small_part(self, package: str, version: tuple[int, ...], tied: bool) -> Records:
        """A CUDA library's development package, and of its dependencies only the library's own small ones."""
        minors = [version[1]] if tied else range(version[1], _MINOR_VERSIONS)
        records = await self._newest_first(package)
        chosen = next((record for minor in minors for record in records if _suits(record, version[0], minor)), None)
        if chosen is None:
            return []
        found = [chosen]
        for name in (spec.split()[0] for spec in chosen.depends):
            if name.startswith(package.removesuffix("-dev")):
                matching = [record for record in await self._newest_first(name) if record.version == chosen.version]
                found += [record for record in matching[:1] if (record.size or 0) < _SMALL]
        return found

    async def releases(self, name: str) -> dict[str, str]:
        """Each version of a package, with the day on which it first appeared."""
        records = sorted(await self._newest_first(name), key=lambda record: str(record.timestamp), reverse=True)
        return {str(record.version): str(record.timestamp or "")[:10] for record in records}

    async def _newest_first(self, name: str) -> Records:
        import rattler

        platforms = [rattler.Platform.current(), rattler.Platform("noarch")]
        lists = await self._gateway.query([self.name], platforms, _specs([name]), recursive=False)
        records = [record for listed in lists for record in listed]
        return sorted(records, key=lambda record: (record.version, record.build_number), reverse=True)


def _specs(packages: Sequence[str]) -> list["MatchSpec"]:
    """Strings would be read strictly, which refuses conda's usual name=version=build."""
    import rattler

    return list(map(rattler.MatchSpec, packages))


def _suits(record: "RepoDataRecord", major: int, minor: int) -> bool:
    import rattler

    specs = (re.match(r"cuda-version (\S+)", spec) for spec in record.depends)
    return any(rattler.VersionSpec(spec[1]).matches(rattler.Version(f"{major}.{minor}")) for spec in specs if spec)


def megabytes_of(records: Records) -> float:
    return sum(record.size or 0 for record in records) / 1e6
