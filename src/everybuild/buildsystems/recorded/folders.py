"""Point the include and library folders of any CUDA or ROCm at the toolkit that is asked for."""

import os
import re
from glob import glob

from everybuild.model.places import TOOLKIT
from everybuild.toolchains import Toolchain

_INSIDE = r"/(?P<kind>include|lib)(?:64)?(?P<rest>/.*)?"
_TARGET = r"/targets/\w+-linux"
_FOLDERS = {
    "cuda": re.compile(rf"(?:/.*/(?i:cuda(?:-?toolkit)?)(?:[-_/]v?[\d.]+)?(?:{_TARGET})?|/.*{_TARGET}){_INSIDE}"),
    "rocm": re.compile(rf"/.*/rocm(?:[-_/][\d.]+)?(?:/hip)?{_INSIDE}"),
}


def family_of(path: str) -> str | None:
    """The vendor in whose toolkit a concealed path lies, if it is not the one that is asked for."""
    return next((family for family, pattern in _FOLDERS.items() if pattern.fullmatch(path)), None)


def in_toolkit(path: str, toolchain: Toolchain) -> str | None:
    """A concealed path as this toolchain has it. None if the compilers look there by themselves."""
    own = re.fullmatch(rf"{re.escape(TOOLKIT)}(?:{_TARGET})?{_INSIDE}", path)
    if not (found := own or _FOLDERS[toolchain.vendor.family].fullmatch(path)):
        return path
    root, kind, rest = toolchain.installation.root, found["kind"], found["rest"] or ""
    layouts = [*sorted(glob(f"targets/{os.uname().machine}-*/{kind}", root_dir=root)), f"{kind}64", kind]
    folder = next((folder for folder in layouts if os.path.isdir(f"{root}/{folder}")), None)
    if not folder or (root == "/usr" and not rest):  # -isystem /usr/include breaks the C++ library's #include_next
        return None
    return f"{TOOLKIT}/{folder}{rest}"
