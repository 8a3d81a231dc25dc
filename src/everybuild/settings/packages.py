"""How to recognise a dependency of a project, and where to get it."""

from collections.abc import Mapping
from typing import Any

import msgspec


class Package(msgspec.Struct, frozen=True):
    """One entry of the table of packages. docs/packages.md explains the keys."""

    name: str
    headers: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    wheel: str = ""
    libraries: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    homes: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    wrappers: dict[str, str] = {}
    cuda: dict[str, str] = {}

    def has(self, header: str) -> bool:
        return any(header.startswith(own) if own.endswith("/") else header == own for own in self.headers)


def packages_in(table: Mapping[str, Mapping[str, Any]]) -> dict[str, Package]:
    return {name: msgspec.convert({**entry, "name": name}, Package) for name, entry in table.items()}
