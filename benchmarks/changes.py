"""For the last commits that touch a folder: the plan of `--since HEAD~1` beside the full one, and its CPU time.

usage: python benchmarks/changes.py CLONE FOLDER [--config FILE] [--commits N] [--skip N]

It checks each commit out, so give it a clone of its own.
"""

import argparse
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from everybuild.engine.check import prepare
from everybuild.engine.options import Options
from everybuild.engine.results import Progress
from everybuild.engine.scope import selection_of
from everybuild.engine.session import open_session
from everybuild.model import Events
from everybuild.plan import Planner
from everybuild.plan.policy import CoverPolicy


class Clock(Events):
    """Notes when the work begins that only `--since` does."""

    began: float | None = None

    def status(self, text: str) -> None:
        if self.began is None and text.startswith(("laying out", "planning")):
            self.began = time.process_time()


def measure(root: Path, config: Path | None) -> tuple[float, ...]:
    started, clock = time.perf_counter(), Clock()
    options, progress = Options(config=config, since="HEAD~1", dry_run=True, jobs=1, events=clock), Progress()
    prepare(progress, open_session(root, options), selection_of(root, [], options), options, CoverPolicy(screens=True))
    wall, cpu, planner = time.perf_counter() - started, time.process_time(), progress.work.planner
    full = Planner(planner.classes, planner.targets, "cover", policy=CoverPolicy(screens=True)).first_tasks
    return len(planner.first_tasks), len(full), cpu, clock.began + time.process_time() - cpu, wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("folder")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--commits", type=int, default=20)
    parser.add_argument("--skip", type=int, default=0)
    args = parser.parse_args()
    root, config = args.clone.resolve(), args.config and args.config.resolve()

    def git(*words: str) -> str:
        return subprocess.run(["git", *words], cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout

    def show(title: str, row: tuple[float, ...]) -> None:
        print(
            title, "{:,} of {:,} runs; CPU {:.1f} s, for the full plan {:.1f} s; wall {:.0f} s".format(*row), flush=True
        )

    head, rows = git("rev-parse", "HEAD").strip(), []
    for commit in git("log", f"-{args.commits}", f"--skip={args.skip}", "--format=%h", "--", args.folder).split():
        git("checkout", "-q", commit)
        with ProcessPoolExecutor(1) as fresh:
            rows.append(fresh.submit(measure, root, config).result())
        show(commit, rows[-1])
    git("checkout", "-q", head)
    show("median", tuple(map(statistics.median, zip(*rows, strict=True))))


if __name__ == "__main__":
    main()
