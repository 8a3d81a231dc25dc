"""Start a tool so that it can write in its scratch directory and nowhere else."""

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from everybuild.errors import EverybuildError
from everybuild.sandbox import kernel

T = TypeVar("T")

_HIPCC_IN_TMPDIR = (
    r"-M5;BEGIN{if($0=~/hipcc/){require(q(File/Temp.pm));my$real=\&File::Temp::mkdtemp;local$SIG{__WARN__}=sub{};"
    r"*File::Temp::mkdtemp=sub{$real->($_[0]=~s{^/tmp/}{$ENV{TMPDIR}/}r)}}}"
)
"""In older ROCm, hipcc is a Perl script that unpacks static libraries in /tmp. Perl allows no space in this option."""


@dataclass(frozen=True)
class Sandbox:
    """How the tools of a run are confined."""

    enabled: bool = True
    offline: bool = False

    def require(self) -> None:
        if self.enabled and not kernel.landlock_version() and not has_namespaces():
            raise EverybuildError(
                "this machine cannot confine the project's build scripts: it offers neither Landlock (Linux 5.13 or "
                "later) nor user namespaces. With --no-sandbox they run unconfined, and can change any file of yours"
            )

    def environment(self, env: Mapping[str, str], scratch: Path) -> dict[str, str]:
        """The variables that keep a tool's temporary files in its scratch directory."""
        perl = {"PERL5OPT": f"{_HIPCC_IN_TMPDIR} {env.get('PERL5OPT', '')}".strip()} if self.enabled else {}
        return {"TMPDIR": str(scratch), **env, **perl}

    def start(self, launch: Callable[[Sequence[str]], T], argv: Sequence[str], scratch: Path, is_script: bool) -> T:
        """Calls `launch` with the command line to start.

        Entering namespaces takes a further process. Compilers are many and only write files, so Landlock does for them.
        """
        if not self.enabled:
            return launch(argv)
        if (is_script or not kernel.landlock_version()) and has_namespaces():
            return launch([*_in_namespaces(scratch, self.offline), *argv])
        self.require()

        def confined() -> T:
            kernel.enter_landlock(str(scratch), offline=self.offline)
            return launch(argv)

        with ThreadPoolExecutor(1) as pool:  # the thread stays confined, so it serves this tool alone
            return pool.submit(confined).result()


def why_not_started(code: int, stderr: str) -> str | None:
    """The cause, if this is how a tool ended that the sandbox could not start."""
    is_ours = code == kernel.FAILED and stderr.startswith(kernel.FAILURE_MARK)
    return stderr.removeprefix(kernel.FAILURE_MARK).strip() if is_ours else None


def _in_namespaces(scratch: Path, offline: bool) -> list[str]:
    return [sys.executable, "-ISB", kernel.__file__, str(scratch), "offline" if offline else "online"]


@cache
def has_namespaces() -> bool:
    """Only trying tells: Docker forbids them, and Ubuntu lets a user make one but mount nothing in it."""
    nothing = _in_namespaces(Path(__file__).resolve().parent, offline=True)
    return not subprocess.run(nothing, cwd="/", capture_output=True).returncode
