"""The text of a project's sources and build files, for a quick look before anything is asked."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from everybuild.buildsystems.conventions import VENDORED
from everybuild.buildsystems.systems import ROOT_FILES, SYSTEMS
from everybuild.model.places import C_LIKE
from everybuild.store.checkout import Checkout

SOURCE = re.compile(C_LIKE.pattern.removesuffix("$") + r"(?:\.in)?$")
INCLUDE = re.compile(rb'include[ \t]*[<"]([^<>"\n]+)[>"]')
_OTHER_LANGUAGE = re.compile(r"\.(?:metal|cl|comp|glsl|hlsl|slang|ispc|mu|muh|mm?|S|F(?:90)?)$")
"""The other languages that use the C preprocessor, and so may share a header with GPU code."""
_BUILD_NAMES = (*map(re.escape, ROOT_FILES), *(system.code for system in SYSTEMS.values() if system.code))
BUILD_FILE = re.compile(rf"(?i)(?:^|/)(?:{'|'.join(_BUILD_NAMES)})$")


def texts_of(
    checkout: Checkout, vendored: bool = True, only: Callable[[str], bool] = bool
) -> Iterator[tuple[str, bytes]]:
    """The name and contents of each source and build file. `vendored`: also of other projects that are copied in."""
    names = (name for name, _ in checkout.listing if only(name) and (SOURCE.search(name) or BUILD_FILE.search(name)))
    return _read(checkout, (name for name in names if vendored or not VENDORED.search(name)))


def other_languages_of(checkout: Checkout) -> Iterator[tuple[str, bytes]]:
    return _read(checkout, (name for name, _ in checkout.listing if _OTHER_LANGUAGE.search(name)))


def _read(checkout: Checkout, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    for name in names:
        with suppress(OSError):
            if (checkout.root / name).is_file():
                yield name, (checkout.root / name).read_bytes()
