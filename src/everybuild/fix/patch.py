"""A draft as a diff, and written to the project: all its files, or none."""

import difflib
import io
import os
import re
import stat
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from everybuild.errors import EverybuildError
from everybuild.fix.draft import Draft, is_inside

_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def diff_of(draft: Draft) -> bytes:
    """It has no `diff --git` lines: with those, git skips every file of a project that is not the repository's top."""
    parts = []
    for name, data in sorted(draft.changed.items()):
        old, new = (io.BytesIO(text).readlines() for text in (draft.originals[name], data))  # git splits at LF alone
        lines = difflib.diff_bytes(difflib.unified_diff, old, new, _header(f"a/{name}"), _header(f"b/{name}"))
        parts += [line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines]
    return b"".join(parts)


def _header(name: str) -> bytes:
    plain = os.fsencode(name)
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], plain)
    return b'"%b"' % escaped if escaped != plain else plain + b"\t" * (b" " in plain)


def write(draft: Draft) -> None:
    """Old and new texts are both put beside each file first, so that going on and going back are only renames."""
    with ExitStack() as cleanup:
        try:
            _require_unchanged(draft)
            staged = [
                (draft.root / name, *(_beside(draft.root / name, d, cleanup) for d in (data, draft.originals[name])))
                for name, data in draft.changed.items()
            ]
            _require_unchanged(draft)
            with ExitStack() as undo:
                for path, new, old in staged:
                    undo.callback(_restore, path, new, old)
                    os.replace(new, path)
                undo.pop_all()
        except OSError as error:
            raise EverybuildError(
                f"the patch could not be written, and no file was changed ({error}): "
                "make the folder writable, or print the patch with `everybuild fix`"
            ) from error


def _restore(path: Path, new: Path, old: Path) -> None:
    if not new.exists():
        os.replace(old, path)


def _require_unchanged(draft: Draft) -> None:
    for name in draft.changed:
        if not is_inside(draft.root, name) or (draft.root / name).read_bytes() != draft.originals[name]:
            raise EverybuildError(f"{name} changed while the patch was verified, so nothing was written: run again")


def _beside(path: Path, data: bytes, cleanup: ExitStack) -> Path:
    status = path.stat()
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".everybuild-")
    cleanup.callback(Path(name).unlink, missing_ok=True)
    with open(handle, "wb") as file:
        file.write(data)
        file.flush()
        with suppress(PermissionError):
            os.fchown(handle, status.st_uid, status.st_gid)
        os.fchmod(handle, stat.S_IMODE(status.st_mode))
        os.fsync(handle)
    return Path(name)
