"""Which of the headers that a build offers belong to a GPU library of the project's own."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from everybuild.buildsystems.backend import Public
from everybuild.buildsystems.conventions import VENDORED
from everybuild.buildsystems.gpu import vendors_in
from everybuild.model.places import HEADER
from everybuild.store.checkout import Checkout

_DIRECTIVE = re.compile(rb'(?m)^#\s*(?:pragma once|ifndef (\w+)\s+#\s*define \1|include\s*[<"])')
_DEVICE_CODE = re.compile(rb"\b__(?:global|device)__\b")


def is_header(path: Path) -> bool:
    """One with no suffix, in the style of the standard library, is told by its directives."""
    with suppress(OSError):
        if not path.suffix and path.is_file():
            return _DIRECTIVE.search(path.read_bytes()) is not None
    return HEADER.search(path.name) is not None


def own_headers(checkout: Checkout, names: Iterable[str]) -> list[str]:
    """Without those of other projects that are copied in."""
    own = (name for name in set(names) if checkout.is_own(name) and not VENDORED.search(name))
    return sorted(name for name in own if is_header(checkout.root / name))


def has_gpu_header(checkout: Checkout, names: Iterable[str]) -> bool:
    for name in names:
        with suppress(OSError):
            text = (checkout.root / name).read_bytes()
            if name.endswith(".cuh") or _DEVICE_CODE.search(text) or vendors_in(name, text):
                return True
    return False


def of_gpu_library(checkout: Checkout, public: Public) -> Public:
    """Nothing if users get only a plain C or C++ interface: no toolkit or architecture can break that."""
    headers = [name for name in own_headers(checkout, public.headers) if (checkout.root / name).is_file()]
    if not has_gpu_header(checkout, headers):
        return Public()
    libraries = {
        name: folders
        for name, folders in public.libraries.items()
        if any(header.startswith(folders) for header in headers)
    }
    return replace(public, headers=tuple(headers), libraries=libraries)
