"""Which packages a project uses and neither brings along nor finds on the machine, from a quick look at its text."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Set
from glob import escape, glob

from everybuild.buildsystems.texts import INCLUDE, SOURCE, texts_of
from everybuild.errors import suggestion
from everybuild.settings import Settings
from everybuild.settings.packages import Package
from everybuild.store.checkout import Checkout
from everybuild.toolchains.services import Services
from everybuild.toolchains.supply import TORCH

_LOOKUP = re.compile(
    r"(?i)(?:find_(?:package|dependency|library|path)|pkg_\w+_modules?|\bdependency|AC_(?:CHECK_LIB|SEARCH_LIBS))"
    r"\s*\(([^)]*)|pkg-config ([^\n)`]*)|(?<!\w)-l(\w+)|\b(mpic\w+)"
)
_DOWNLOAD = re.compile(r"(?i)(?:FetchContent_Declare|ExternalProject_Add|CPM\w+Package)\s*\(([^)]*)")
_WORD = re.compile(r"[\w+-]+")
_PATH = re.compile(r"(?:^|[\s=:;,]|-[IL]|-isystem)(/[^\s=:;,]+)")
_NAMES_PATHS = re.compile(r"CPATH|\w*(?:INCLUDE_PATH|PREFIX_PATH|PREFIX|_ROOT|_DIR|_HOME)|\w*FLAGS")


def lacking_packages(services: Services, settings: Settings, has_build: bool, only: Set[str] | None) -> list[Package]:
    """Without those that the settings list as axes. `only` has the files that will be read, if that is known."""
    uses, table = _Uses(services.checkout, has_build, only), services.toolbox.dependencies.table
    table |= settings.packages
    listed = [axis.name for axis in settings.axes if axis.role == "package"]
    for name in listed:
        if name not in table or table[name].programs:
            problem = f"no such library is known; {suggestion(name, table)}. [packages.{name}] can add it"
            settings.document.reject(("matrix", "packages", name), problem)
    # A build needs more of torch than its headers.
    others = (package for name, package in table.items() if name not in (*listed, TORCH))
    return [package for package in others if uses.wants(package) and not _is_on_machine(package, services, settings)]


def notes_on_packages(services: Services) -> Iterator[str]:
    table, dependencies = services.toolbox.dependencies.table, services.toolbox.dependencies
    fetched = dict.fromkeys(name.partition(" ")[0] for name in dependencies.fetched)
    if libraries := [name for name in fetched if not table[name].programs and name != TORCH]:
        yield f"fetched as headers and stubs, since this machine does not have them: {', '.join(libraries)}"
    if unlinked := [name for name in libraries if table[name].wheel]:
        yield f"undefined symbols of {', '.join(unlinked)} are not checked, since only headers were fetched"
    yield from (f"{name} was not fetched: {why}" for name, why in dependencies.unsupplied.items())


class _Uses:
    def __init__(self, checkout: Checkout, has_build: bool, only: Set[str] | None) -> None:
        self.checkout, self.headers, code = checkout, set[str](), list[str]()
        for name, text in texts_of(checkout, vendored=False):
            if only is not None and name not in only:
                continue
            if SOURCE.search(name):
                self.headers.update(header.decode("latin-1") for header in INCLUDE.findall(text))
            elif has_build:
                code.append(re.sub(r"#.*", "", text.decode("latin-1")))
        self.code = "\n".join(code)
        self.looked_up = _words("".join(found) for found in _LOOKUP.findall(self.code))
        self.downloaded = _words(_DOWNLOAD.findall(self.code))

    def wants(self, package: Package) -> bool:
        if package.programs:
            return any(re.search(rf"\b{re.escape(n)}\b", self.code) for n in package.names)
        names = _words([package.name, *package.names, *(own.partition("/")[0] for own in package.headers)])
        is_looked_up = not self.looked_up.isdisjoint(_words(package.names))
        if not is_looked_up and not any(map(package.has, self.headers)):
            return False
        # Another version than the project's own would give errors that its users never see.
        if not names.isdisjoint(_words(self.checkout.submodules)) or self._holds(package):
            return False
        return is_looked_up or names.isdisjoint(self.downloaded)

    def _holds(self, package: Package) -> bool:
        """Whether the project has one of the headers that it includes by this package's name."""
        included = tuple(f"/{header}" for header in self.headers if package.has(header))
        return any(f"/{name}".endswith(included) for name, _ in self.checkout.listing)


def _words(texts: Iterable[str]) -> set[str]:
    return {word.lower() for text in texts for word in _WORD.findall(text)}


def _is_on_machine(package: Package, services: Services, settings: Settings) -> bool:
    path = services.toolbox.env()["PATH"]
    if package.programs:
        return all(shutil.which(name, path=path) for name in package.programs)
    if any(shutil.which(name, path=path) for name in package.wrappers):
        return True
    patterns = ("", "include/", "include/*/")
    places = (f"{escape(folder)}/{pattern}" for folder in _folders(services, settings) for pattern in patterns)
    return any(glob(place + escape(header)) for place in places for header in package.headers[:1])


def _folders(services: Services, settings: Settings) -> Iterator[str]:
    """Where a build may find packages: the usual prefixes, and those that the environment or the settings name."""
    build = settings.build
    env = [value for name, value in (os.environ | build.env).items() if _NAMES_PATHS.fullmatch(name)]
    flags = [*build.flags, *(flag for sets in settings.flag_sets.values() for each in sets.values() for flag in each)]
    yield from ("/usr", "/usr/local")
    for text in (*env, *flags, *build.configure_args):
        yield from (re.sub(r"/(?:lib\w*|share)/(?:\w+/)?cmake\b.*", "", path) for path in _PATH.findall(text))
    yield from (str(services.root / flag.removeprefix("-I")) for flag in flags if flag.startswith("-I"))
