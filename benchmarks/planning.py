"""Time planning and prediction against one real compile, and `--version` against a bare Python, in one run.

usage: python benchmarks/planning.py PROJECT UNIT [--config FILE] [--baseline CONDITION]
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from everybuild.api.session import open_session
from everybuild.diagnose.reproduce import reproduction
from everybuild.model import Events
from everybuild.store import Processes, Store

EVERYBUILD = str(Path(sys.executable).with_name("everybuild"))


def timed(command: list[str], cwd: Path, env: dict[str, str] | None = None) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), stdout=subprocess.PIPE, text=True)
    if done.returncode > 1:
        sys.exit(f"{command} exited with {done.returncode}")
    return time.perf_counter() - started, done.stdout


def median(command: list[str], cwd: Path, runs: int) -> float:
    return statistics.median(timed(command, cwd)[0] for _ in range(runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("unit", help="the source file whose compile is the baseline")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--baseline", help="the configuration in which to compile it")
    args = parser.parse_args()
    root, config = args.project.resolve(), args.config and args.config.resolve()

    options = {"config": config, "toolkit": None, "arch": None, "only": args.baseline, "offline": False}
    session = open_session(root, Store(), Processes(), Events(), **options)
    project = session.project(Events())
    unit = next(unit for unit in project.units if unit.label == args.unit)
    chosen = project.space.pick(unit.when)
    command, _ = reproduction(session.site.toolbox, session.matrix.toolkit(chosen), "", project.script(unit, chosen))
    compile_ = median(["sh", "-c", command], root, 3)
    print(f"one compile of {args.unit}: {compile_:.1f} s")

    for depth in ("cover", "exact"):
        plan = [EVERYBUILD, "check", "--dry-run", "--depth", depth, "--format", "json"]
        plan += ["--config", str(config)] if config else []
        with tempfile.TemporaryDirectory() as cache:
            env = {"EVERYBUILD_CACHE": cache, "EVERYBUILD_TOOLCHAINS": str(session.site.toolbox.installer.home)}
            (cold, _), (warm, output) = timed(plan, root, env), timed(plan, root, env)
        sizes = json.loads(output)["plan"]
        print(
            f"{depth}: {sizes['compiles']:,} of {sizes['matrix_compiles']:,} compiles, planned in "
            f"{cold / compile_:.2f} compiles with an empty cache, {warm / compile_:.2f} with toolchain facts"
        )

    predict = [EVERYBUILD, "check", "--depth", "predict", "--no-cache", *(["--config", str(config)] if config else [])]
    _, (seconds, _) = timed(predict, root), timed(predict, root)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"predict: {seconds / compile_:.2f} compiles with toolchain facts; no process took over {peak:.0f} MB")

    bare, version = (median(words, root, 21) for words in ([sys.executable, "-c", ""], [EVERYBUILD, "--version"]))
    print(f"--version: {version / bare:.2f} times a bare Python ({bare * 1000:.0f} ms)")


if __name__ == "__main__":
    main()
