"""The files that a run is asked to write."""

import os
from pathlib import Path

from everybuild.errors import EverybuildError

StrPath = str | os.PathLike[str]


def require_writable(output: StrPath | None, option: str = "--output") -> None:
    """Before the work, so that an hour's result is not lost to a typing slip."""
    if output is not None:
        path = Path(output)
        if path.is_dir() or not os.access(path if path.exists() else path.absolute().parent, os.W_OK):
            raise EverybuildError(
                f"cannot write to {output}: give {option} a file in a folder that exists and is writable"
            )
