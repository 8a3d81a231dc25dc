"""Make a copy of the project look as if it had never been built in."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from everybuild.model.places import C_LIKE
from everybuild.store.copy import Copy

CODE = re.compile(rf".*(?:{C_LIKE.pattern}|\.S)")
MAKEFILE = re.compile(r"(?i)(?:.*/)?(?:(?:GNU)?makefile[^/]*|make\.[^/]+|[^/]*\.(?:mk|mak|make))")
OBJECT = re.compile(r".*\.(?:o|lo|obj)")
_PRODUCT = re.compile(r".*\.(?:o|lo|obj|a|la|so[.\d]*|ptx|cubin|fatbin|hsaco)")
_SCRIPT = re.compile(r"(?:.*/)?(?:configure|meson\.build|[^/]*\.(?:sh|bash|ac|am|m4|inc|config|conf))")
_LONG_AGO = 10**9


def prepare(copy: Copy, added: Mapping[str, Path], redirected: Callable[[str], str]) -> list[str]:
    """Makes an earlier build's outputs out of date, and redirects the build files. Returns the removed files."""
    names, taken_out = dict.fromkeys(copy.names), []
    was_built = any(OBJECT.fullmatch(name) for name in names if not name.startswith("../"))
    for name, path in added.items():
        shutil.copy2(path, copy.vacated(name), follow_symlinks=False)
    for name in names | dict.fromkeys(added):
        path = copy.root / name
        if not path.is_file():
            continue
        is_product = _PRODUCT.fullmatch(name) or _starts_with(path, b"\x7fELF")
        if was_built and _PRODUCT.fullmatch(name) and not name.startswith("../"):
            taken_out.append(name)
            path.unlink()
            continue
        if path.is_symlink():
            if not is_product or os.readlink(path) != copy.checkout.path(name):
                continue
            shutil.copy(copy.checkout.path(name), copy.vacated(name))  # it is large, and was only linked
        changed = _LONG_AGO if is_product else path.stat().st_mtime_ns
        if MAKEFILE.fullmatch(name) or _SCRIPT.fullmatch(name) or _starts_with(path, b"#!"):
            text = os.fsdecode(path.read_bytes())
            if (new := redirected(text)) != text:
                path.write_bytes(os.fsencode(new))
        os.utime(path, ns=(0, changed))
    copy.watch()
    return taken_out


def bring_back(copy: Copy, taken_out: list[str], wanted: Iterable[str]) -> bool:
    """Restores the removed files that make needs, since they came with the project. True if there were any."""
    bases = set(map(os.path.basename, wanted))
    names = [name for name in taken_out if os.path.basename(name) in bases]
    for name in names:
        taken_out.remove(name)
        shutil.copy2(copy.checkout.path(name), copy.vacated(name), follow_symlinks=False)
        copy.watch(name)
    return bool(names)


def _starts_with(path: Path, magic: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(magic)) == magic
    except OSError:
        return False
