"""Find a project's builds: in its root, and in the directories below it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from everybuild.buildsystems.gpu import vendors_in
from everybuild.buildsystems.several import Build, Builds
from everybuild.buildsystems.systems import CHOICES, SYSTEMS
from everybuild.buildsystems.texts import SOURCE, texts_of
from everybuild.errors import EverybuildError, suggestion
from everybuild.settings import Settings
from everybuild.store.checkout import Checkout

_DECLARES_PROJECT = re.compile(r"(?im)^\s*project\s*\(")
_IN_BUILD_FILES = {"cuda": r"(?i)cuda|nvcc|\.cu\b", "rocm": r"(?i)(?<![a-z])hip|rocm|CUDAExtension"}
_ANY_DIRECTORY = r"\*/|\*\s*\)|\bfind \."


def builds_of(checkout: Checkout, settings: Settings, asked: str) -> list[Builds]:
    """What to try, the likeliest first. Refuses a bad choice before any toolkit is downloaded."""
    if asked not in CHOICES:
        raise EverybuildError(f"there is no build system `{asked}`; {suggestion(asked, CHOICES)}")
    if settings.build.sources is not None or asked == "none":
        return []
    systems = list(SYSTEMS) if asked == "auto" else [asked]
    found = [Builds((Build(name),)) for name in systems if SYSTEMS[name].detect(checkout.root)]
    if (settings.is_open or not found) and (below := tuple(_below(checkout, systems))):
        found.append(Builds(below))
    if not found and asked != "auto":
        remedy = "give the project's root, or another --build-system"
        raise EverybuildError(f"{checkout.root} has no {SYSTEMS[asked].shown_by}: {remedy}")
    return found


def _below(checkout: Checkout, systems: Sequence[str]) -> Iterator[Build]:
    """The outermost directories that have a build of their own, and GPU code."""
    code, taken = defaultdict[str, str](str), tuple[str, ...]()
    for name, text in texts_of(checkout, vendored=False, only=lambda name: not SOURCE.search(name)):
        if checkout.is_own(name):
            code[os.path.dirname(name)] += re.sub(r"#.*", "", text.decode("latin-1")) + "\n"
    for folder in filter(None, sorted(code)):
        inside, is_project = f"{folder}/", _DECLARES_PROJECT.search(code[folder])
        able = (name for name in systems if name != "compdb" and (is_project or name not in ("cmake", "meson")))
        system = next((name for name in able if SYSTEMS[name].detect(checkout.root / folder)), None)
        if system and not inside.startswith(taken) and not _is_configured(checkout, folder):
            own = "".join(text for name, text in code.items() if f"{name}/".startswith(inside))
            if vendors := _vendors(own, _in_sources(checkout, inside)):
                taken += (inside,)
                yield Build(system, folder, frozenset(vendors), _is_entered(folder, code))


def _in_sources(checkout: Checkout, inside: str) -> set[str]:
    texts = texts_of(checkout, vendored=False, only=lambda name: name.startswith(inside) and bool(SOURCE.search(name)))
    return set().union(*(vendors_in(name, text) for name, text in texts))


def _vendors(code: str, in_sources: set[str]) -> set[str]:
    """Those that both the build files and the sources speak of. A source may have a branch that nothing can choose."""
    if not in_sources and re.search(r"\.(?:cu|hip)\b", code):  # its sources lie elsewhere
        return vendors_in("", code.encode("latin-1"))
    return {vendor for vendor in in_sources if re.search(_IN_BUILD_FILES[vendor], code)}


def _is_configured(checkout: Checkout, folder: str) -> bool:
    """A tool has written the makefiles of such a directory."""
    above = (checkout.root / up for up in (folder, *_parents(folder)) if up)
    return any((up / name).exists() for up in above for name in ("CMakeCache.txt", "config.status"))


def _parents(folder: str) -> Iterator[str]:
    while folder:
        yield (folder := os.path.dirname(folder))


def _is_entered(folder: str, code: Mapping[str, str]) -> bool:
    """Whether a build file further up may lead to the directory."""
    names = {up: re.escape(os.path.relpath(folder, up or ".")) for up in _parents(folder)}
    return any(
        re.search(rf"(?<![\w-]){name}(?![\w-])|{_ANY_DIRECTORY}", code.get(up, "")) for up, name in names.items()
    )
