"""End the tools of a run that was killed, and so could not end them itself."""

import subprocess
import weakref
from collections.abc import Iterable
from contextlib import suppress

_WATCH = 'while read -r line; do groups=$line; done; [ -z "$groups" ] || kill -s KILL -- $groups'


class Watcher:
    """A shell that is told which process groups are running, and kills them when its input ends."""

    def __init__(self) -> None:
        self._shell: subprocess.Popen[bytes] | None = None

    def watch(self, groups: Iterable[int]) -> None:
        """Watch exactly these process groups. If the watcher cannot start, the tools still work."""
        with suppress(OSError):
            if not self._shell:
                quiet = subprocess.DEVNULL
                self._shell = subprocess.Popen(
                    ["/bin/sh", "-c", _WATCH], bufsize=0, cwd="/", stdin=subprocess.PIPE, stdout=quiet, stderr=quiet,
                    start_new_session=True,
                )  # fmt: skip
                weakref.finalize(self, _dismiss, self._shell)
            assert self._shell.stdin
            self._shell.stdin.write(" ".join(f"-{group}" for group in groups).encode() + b"\n")


def _dismiss(shell: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):  # a forked child may hold the pipe open
        shell.communicate(timeout=1)
