"""Lay out an earlier revision: a copy of the work tree with each change undone.

So the files that git ignores, such as a generated header, are there as well.
"""

import os
from pathlib import Path

from everybuild.changes.revision import Revision
from everybuild.store.checkout import Checkout
from everybuild.store.copy import Copy


def lay_out(revision: Revision, checkout: Checkout, prefix: Path) -> Path:
    """Gives the project's root in the copy, where each file lies at its own path below `prefix`."""
    copy = Copy(checkout, prefix)
    for name, content in sorted(revision.files.items(), key=lambda item: item[1] is not None):
        path = copy.vacated(name)
        if content and content.is_link:
            path.symlink_to(os.fsdecode(content.data))
        elif content:
            path.write_bytes(content.data)
            path.chmod(0o755 if content.executable else 0o644)
    return copy.root
