"""Lay out an earlier revision: a copy of the work tree with each change undone.

So the files that git ignores, such as a generated header, are there as well.
"""

import os
import shutil
from pathlib import Path

from everybuild.changes.revision import Revision
from everybuild.projects.mirror import Mirror


def lay_out(revision: Revision, root: Path, prefix: Path, cache: Path) -> Path:
    """Gives the project's root in the copy, where each file lies at its own path below `prefix`."""
    copy = Mirror(root, prefix, cache).root
    for name, content in sorted(revision.files.items(), key=lambda item: item[1] is not None):
        path = _vacated(prefix, Path(name))
        if content and content.is_link:
            path.symlink_to(os.fsdecode(content.data))
        elif content:
            path.write_bytes(content.data)
            path.chmod(0o755 if content.executable else 0o644)
    return copy


def _vacated(prefix: Path, real: Path) -> Path:
    """The file's place in the copy, empty, and reached through no link: a link may lead into the user's files."""
    for folder in reversed(real.parents[:-1]):
        here = prefix / folder.relative_to(folder.anchor)
        if here.is_symlink() or not here.is_dir():
            here.unlink(missing_ok=True)
            here.mkdir()
            for name in os.listdir(folder) if folder.is_dir() and not folder.is_symlink() else ():
                (here / name).symlink_to(folder / name)
    path = prefix / real.relative_to(real.anchor)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return path
