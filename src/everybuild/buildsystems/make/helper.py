"""Runs in place of a program that was only recorded. The build needs it, say for a header, so it is built now."""

import os
import re
import stat
import subprocess
import sys
from pathlib import Path

from everybuild.buildsystems.make.standins import IN_RECIPE, LOG, recorded_calls
from everybuild.buildsystems.recorded.calls import Invocation, invocation


def _file(path: str) -> str:
    return re.sub(r"(?<=\.so)[.\d]+$", "", os.path.basename(path))


def _needed(log: Path, last: str) -> list[Invocation]:
    """The call that made the program, after the calls that made its inputs."""
    calls = recorded_calls(log)
    needed: list[Invocation] = []
    wanted: set[str] = set()
    for name in reversed(list(calls)[: list(calls).index(last) + 1]):
        call = invocation(calls[name])
        if call and (name == last or wanted & set(map(_file, call.outputs))):
            needed.insert(0, call)
            wanted |= set(map(_file, call.values("")))
            wanted |= {f"lib{library}.{kind}" for library in call.values("-l") for kind in ("a", "so")}
    return needed


def main(call: str, program: str, *arguments: str) -> int:
    needed = _needed(Path(os.environ[LOG]), call)
    if not needed or any(step.tool in ("cuda", "rocm") for step in needed):
        if stat.S_ISREG(os.fstat(1).st_mode):  # an empty file would pass for what it prints
            print(f"{os.path.basename(program)} has GPU code, so everybuild does not run it", file=sys.stderr)
            return 1
        return 0
    env = {name: value for name, value in os.environ.items() if name != IN_RECIPE}
    for step in needed:
        if step.tool == "ar":
            Path(step.path(step.output)).unlink(missing_ok=True)
        if code := subprocess.run(step.call.argv, cwd=step.call.cwd, env=env, stdout=sys.stderr).returncode:
            return code
    built = needed[-1].path(needed[-1].output)
    return subprocess.run([program, *arguments], executable=built).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
