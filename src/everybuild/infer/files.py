"""The text of a project's sources and build files, for a quick look before anything is asked."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from everybuild.model.places import C_LIKE
from everybuild.store.folders import entries

GPU_SUFFIXES = (".cu", ".hip")
SOURCE = re.compile(C_LIKE.pattern.removesuffix("$") + r"(?:\.in)?$")
BUILD_FILE = re.compile(
    r"(?i)(?:^|/)(?:CMakeLists\.txt|(?:GNU)?makefile[^/]*|configure|setup\.py|compile_commands\.json)$"
    r"|\.(?:cmake|mk|mak|am|ac|m4)(?:\.in)?$"
)
VENDORED = re.compile(
    r"(?i)(?:^|/)(?:(?:third|3rd)[_-]?party|extern(?:als?)?|vendor(?:ed)?|deps|dependencies|contrib"
    r"|g(?:oogle)?test|gmock|catch2|doctest)/"
)


def project_files(root: Path, skip: Path) -> Iterator[tuple[str, bytes]]:
    for name, entered in entries(root, skip):
        if not entered and (SOURCE.search(name) or BUILD_FILE.search(name)) and (root / name).is_file():
            with suppress(OSError):
                yield name, (root / name).read_bytes()
