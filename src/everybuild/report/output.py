"""The files that a run is asked to write."""

import os
from pathlib import Path

from everybuild.errors import EverybuildError

StrPath = str | os.PathLike[str]


def require_writable(output: StrPath | None, option: str = "--output") -> None:
    """Check an output path before the work starts, so that an hour's result is not lost to a typo."""
    path = None if output is None else Path(output)
    if path and (path.is_dir() or not os.access(path if path.exists() else path.absolute().parent, os.W_OK)):
        raise EverybuildError(f"cannot write to {output}: give {option} a file in an existing, writable directory")
