"""Which files were changed lately. It only orders the work, so where git cannot say, none were."""

import os
from pathlib import Path

from everybuild.changes.revision import run_git
from everybuild.errors import EverybuildError

_COMMITS = 200


def history_of(root: Path) -> list[frozenset[str]]:
    """The files of each change, from the root: the uncommitted ones, and then each commit's, the latest first."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return []
    options = ("--name-only", "--relative", "--no-renames", "-z")
    try:
        changed = run_git(root, "diff-index", *options, "HEAD").stdout
        new = run_git(root, "ls-files", "--others", "--exclude-standard", "-z").stdout
        log = run_git(root, "log", f"-{_COMMITS}", "--no-merges", "--no-show-signature", "--format=%x01", *options)
    except EverybuildError:
        return []
    changes = [changed + new, *log.stdout.split(b"\x01")]
    return [frozenset(os.fsdecode(name).lstrip("\n") for name in change.split(b"\0")) - {""} for change in changes]
