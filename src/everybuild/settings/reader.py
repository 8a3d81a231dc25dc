"""Turn the TOML into `Settings`, or name the key, the line and the likely spelling of what is wrong."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from everybuild.errors import EverybuildError, suggestion
from everybuild.settings.document import Document
from everybuild.settings.encoding import text_of
from everybuild.settings.packages import Package, packages_in
from everybuild.settings.schema import validate
from everybuild.space import BUILT_IN_AXES, Axis, Role, names, spell
from everybuild.space.language import KEYWORDS

FILE_NAME = "everybuild.toml"
SYSTEM = "system"
"""The name of the toolkit that is installed on the machine."""


@dataclass(frozen=True)
class Build:
    """The [build] table: how to build one configuration."""

    sources: tuple[str, ...] | None = None
    flags: tuple[str, ...] = ()
    link: str = "none"
    link_flags: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    known_gaps: tuple[str, ...] = ()
    configure_args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    pass_env: tuple[str, ...] = ()
    python: str | None = None
    vendors: dict[str, str] = field(default_factory=dict)
    """If the sources were found by listing the directory: the vendor of each, or nothing if it may be for either."""


@dataclass(frozen=True)
class Library:
    """The [library] table. What is None is inferred."""

    headers: tuple[str, ...] | None = None
    beside: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Settings:
    """The settings file, after the command line and inference have been applied to it."""

    document: Document
    folder: Path
    """The directory from which a relative path to a toolkit starts."""
    toolkits: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    axes: tuple[Axis, ...] = ()
    """All axes except toolkit and architecture, whose values depend on the available toolchains."""
    exclude: tuple[str, ...] = ()
    flag_sets: dict[str, dict[str, tuple[str, ...]]] = field(default_factory=dict)
    build: Build = field(default_factory=Build)
    library: Library = field(default_factory=Library)
    packages: dict[str, Package] = field(default_factory=dict)
    """What the user adds to the table of packages."""
    overridden: frozenset[str] = frozenset()
    """The keys that the command line replaced."""
    is_open: bool = True
    """The file does not list the configurations, so they are inferred."""
    origins: dict[str, str] = field(default_factory=dict)
    """Where each inferred axis came from."""
    defaults: dict[str, str] = field(default_factory=dict)
    """The value that each inferred option has when it is not set."""


def load(root: Path, config: Path | None) -> Settings:
    path = config or root / FILE_NAME
    if config is None and not os.path.lexists(path):
        return Settings(Document(FILE_NAME), root)
    try:
        document = Document(str(config or FILE_NAME), text_of(path.read_bytes()))
    except OSError as error:
        raise EverybuildError(f"cannot read the settings file {config or FILE_NAME}: {error.strerror}") from error
    validate(document, data := document.parse())
    matrix = data.get("matrix", {})
    flag_sets = matrix.get("flags", {})
    return Settings(
        document,
        path.absolute().parent,
        toolkits=_distinct(matrix.get("toolkit", ()), partial(_canonical, document, "toolkit")),
        archs=_distinct(matrix.get("arch", ()), partial(_canonical, document, "arch")),
        axes=_with_packages(tuple(_axes(document, matrix)), matrix.get("packages", {})),
        exclude=tuple(matrix.get("exclude", ())),
        flag_sets={name: {label: tuple(flags) for label, flags in flag_sets[name].items()} for name in flag_sets},
        build=_build(data.get("build", {})),
        library=Library(**{key: tuple(words) for key, words in data.get("library", {}).items()}),
        packages=_packages(document, data.get("packages", {})),
        is_open=matrix.keys() <= {"toolkit", "host", "compiler", "packages", "exclude"},
    )


def toolkit_list(words: Iterable[str]) -> tuple[str, ...]:
    return _distinct(words, _toolkit)


def arch_list(words: Iterable[str]) -> tuple[str, ...]:
    return _distinct(words, _arch)


def _distinct(words: Iterable[str], key: Callable[[str], str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for word in words:
        first.setdefault(key(word), word)
    return tuple(first.values())


def _toolkit(word: str) -> str:
    if word.lower() == SYSTEM or "/" in word:
        return word
    if key := names.toolkit_key(word):
        return key
    version = re.search(r"\d+(\.\d+)?", word)
    vendor = "rocm" if re.search("roc|hip", word.lower()) else "cuda"
    likely = f"did you mean `{vendor}-{version[0]}{'' if version[1] else '.0'}`? " if version else ""
    raise EverybuildError(f"`{word}` is not a toolkit; {likely}Write `cuda-12.6`, `rocm-6.2`, `system` or a path")


def _arch(word: str) -> str:
    if key := names.arch_key(word):
        return key
    digits = re.search(r"\d[\da-f.]+", word.lower())
    guess = digits and names.arch_key(("gfx" if word.lower().startswith("g") else "") + digits[0])
    likely = f"did you mean `{guess}`? " if guess else ""
    examples = "`sm_80`, `gfx90a`, `sm_70+sm_90` or `default`"
    raise EverybuildError(f"`{word}` is not an architecture; {likely}Write {examples}")


def _std(word: str) -> str:
    if key := names.std_key(word):
        return key
    raise EverybuildError(f"`{word}` is not a C++ standard; {suggestion(word, ('c++14', 'c++17', 'c++20', 'c++23'))}")


def _host(word: str) -> str:
    if key := names.host_key(word):
        return key
    raise EverybuildError(f"`{word}` is not a host compiler; write its name and major version: `gcc-12`, `clang-15`")


_CANONICAL = {
    "toolkit": _toolkit,
    "arch": _arch,
    "std": _std,
    "host": _host,
    "linker": str.lower,
    "compiler": str.lower,
}


def _canonical(document: Document, axis: str, word: str) -> str:
    try:
        return _CANONICAL[axis](word)
    except EverybuildError as error:
        document.reject(("matrix", axis), str(error), word)


def _axes(document: Document, matrix: dict[str, Any]) -> Iterator[Axis]:
    roles: tuple[Role, ...] = (*BUILT_IN_AXES, "compiler")
    for role in roles:
        if role in matrix and role not in ("toolkit", "arch"):
            canonical = partial(_canonical, document, role)
            words = _distinct(matrix[role], canonical)
            yield Axis(role, role, words, tuple(map(canonical, words)))
    taken: set[str] = {*BUILT_IN_AXES, *matrix.keys() & roles}
    for table in ("macros", "options", "flags"):
        for name, values in matrix.get(table, {}).items():
            if name in taken or name.lower() in KEYWORDS:
                problem = "this name is taken by another axis or by the condition language"
                document.reject(("matrix", table, name), problem)
            taken.add(name)
            if table == "flags":
                yield Axis.plain(name, "flags", list(values))
            elif isinstance(values, dict):
                yield from (Axis.member_of(name, member) for member in dict.fromkeys(values["subsets"]))
            else:
                distinct = list({spell(value): value for value in values}.values())
                yield Axis.plain(name, "macro" if table == "macros" else "option", distinct)


def package_axis(name: str, releases: Iterable[str], default: str = "") -> Axis:
    """The default is the newest, unless one is given."""
    keys = tuple(sorted({*filter(None, map(names.release_key, releases))}, key=names.release_rank))
    return Axis(name.lower(), "package", keys, keys, keys.index(default or keys[-1]), rides=True)


def _with_packages(axes: tuple[Axis, ...], releases: dict[str, list[str]]) -> tuple[Axis, ...]:
    """An axis that has a package's name wins."""
    taken = {*BUILT_IN_AXES, *KEYWORDS, *(axis.setting for axis in axes)}
    packages = {axis.name: axis for axis in map(package_axis, releases, releases.values())}
    return (*axes, *(axis for name, axis in packages.items() if name not in taken))


def _packages(document: Document, table: dict[str, Any]) -> dict[str, Package]:
    for name, entry in table.items():
        if ("conda" in entry) == ("wheel" in entry) or {"wheel", "programs"} <= entry.keys():
            document.reject(("packages", name), "give either `conda`, or for a library's headers `wheel`")
        if not entry.get("names" if "programs" in entry else "headers"):
            document.reject(("packages", name), "give the `headers` of a library, or `programs` and their `names`")
    return packages_in(table)


def _build(table: dict[str, Any]) -> Build:
    """Each key of [build] is a field of `Build`."""
    fields: dict[str, Any] = {key.replace("-", "_"): tuple(v) if isinstance(v, list) else v for key, v in table.items()}
    fields["env"] = {name: str(value) for name, value in table.get("env", {}).items()}
    fields["link"] = table.get("link", Build.link).lower()
    return Build(**fields)
