"""Measure everybuild against one ordinary compile and against building the matrix outright, in one run.

With no PROJECT it generates one. Nothing is written to a project: the edit is made in a copy.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from generated import generate

import everybuild
from everybuild.diagnose.reproduce import reproduction
from everybuild.engine.check import prepare
from everybuild.engine.options import Options
from everybuild.engine.results import Progress
from everybuild.engine.scope import Selection
from everybuild.engine.session import load_project, open_session
from everybuild.model import Events, Target
from everybuild.plan.policy import CoverPolicy
from everybuild.report.wording import summary
from everybuild.space import parse_condition

EVERYBUILD = [sys.executable, "-m", "everybuild"]
PARTS = ("predict", "first", "plans", "cover", "scaling", "start")
_FILES, _SWITCHES = 40, 6


class Cost(NamedTuple):
    seconds: float
    cpu: float
    """With that of the tools."""
    megabytes: float
    output: str


def cost(command: list[str], cwd: Path) -> Cost:
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command} exited with {process.returncode}")
    return Cost(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, output)


class Bench:
    def __init__(self, root: Path, config: Path | None, baseline: str) -> None:
        self.root, self.check = root, [*EVERYBUILD, "check", *(["--config", str(config)] if config else [])]
        self.config = config
        self.session = open_session(root, Options(config=config, jobs=1))
        self.project = load_project(self.session)
        self.ordinary = parse_condition(self.project.space, baseline)
        self.units = [unit for unit in self.project.units if (unit.when & self.ordinary).satisfiable()]

    def compile(self, unit: Target) -> Cost:
        """As the project's own build would."""
        chosen, services = self.project.space.pick(unit.when & self.ordinary), self.session.services
        command, _ = reproduction(
            services, self.session.matrix.space.toolchain(chosen), "", self.project.script(unit, chosen)
        )
        return cost(["sh", "-c", command], self.root)

    def report(self, *words: str) -> tuple[Cost, Any]:
        done = cost([*self.check, "--format", "json", *words], self.root)
        return done, json.loads(done.output)

    def one(self, unit: Target) -> float:
        seconds = statistics.median(self.compile(unit).cpu for _ in range(3))
        print(f"one compile of {unit.label}: {seconds:.1f} CPU s")
        return seconds

    def predict(self, unit: Target) -> None:
        one = self.one(unit)
        self.report("--depth", "predict")  # learns the facts about the toolchains
        cold, _ = self.report("--depth", "predict", "--no-cache")
        print(f"predict, no results cached: {cold.cpu / one:.2f} compiles, in {cold.megabytes:.0f} MB")
        for title, paths in (("the project", []), ("that file alone", [unit.label])):
            with open(self.root / unit.label, "a") as source:
                source.write(f"\nint added_by_the_benchmark_{len(paths)}(int x) {{ return x + 1; }}\n")
            edited, _ = self.report("--depth", "predict", *paths)
            print(f"predict after an edit, of {title}: {edited.cpu / one:.2f} compiles")

    def first(self, unit: Target) -> None:
        one, command = self.one(unit), [sys.executable, str(Path(__file__).with_name("first_compile.py"))]
        _, until_then = (float(cost(command, self.root).output) for _ in range(2))  # the first learns the facts
        print(f"with no settings, until the first compile starts: {until_then / one:.2f} compiles")

    def plans(self) -> None:
        for depth in ("cover", "exact"):
            plan = self.report("--depth", depth, "--dry-run")[1]["plan"]
            fewer = plan["matrix_compiles"] / plan["compiles"]
            print(f"{depth}: {plan['compiles']:,} of {plan['matrix_compiles']:,} compiles, {fewer:.1f} times fewer")

    def build(self, count: int) -> float:
        """The CPU time of one ordinary build, from files that are picked evenly."""
        units = [self.units[(2 * n + 1) * len(self.units) // (2 * count)] for n in range(count)]
        seconds = statistics.mean(self.compile(unit).cpu for unit in units) * len(self.units)
        print(f"one build of {len(self.units)} files, from {count} of them: {seconds:,.0f} CPU s", flush=True)
        return seconds

    def cover(self, count: int, budget: float | None, last_round: str | None, has_settings: bool) -> None:
        build, began = self.build(min(count, len(self.units))), cpu_so_far()

        class Rounds(Events):
            def round_finished(self, name: str) -> None:
                print(f"  up to the round `{name}`: {(cpu_so_far() - began) / build:.2f} builds", flush=True)
                if name == last_round:
                    raise KeyboardInterrupt

        config = self.config if has_settings else None
        report = everybuild.check(self.root, config=config, cache=False, budget=budget, events=Rounds())
        print(f"cover: {(cpu_so_far() - began) / build:.2f} builds. {summary(report)}")
        print(*(f"  {each}" for each in (*report.rounds, report.work, *report.notes, *report.unchecked)), sep="\n")

    def sample(self, files: int, count: int, has_settings: bool) -> None:
        """Estimate `cover` from compiles that are picked evenly. Stages that compiles would share are paid by each."""
        build, began = self.build(min(files, len(self.units))), cpu_so_far()
        options, progress = Options(config=self.config if has_settings else None, cache=False), Progress()
        executor = prepare(progress, open_session(self.root, options), Selection(), options, CoverPolicy(screens=True))
        assert progress.work
        classes, tasks, until_plan = executor.classes, progress.work.planner.first_tasks, cpu_so_far() - began
        compiles = [task for task in tasks if task.target.source]
        picked = [compiles[(2 * n + 1) * len(compiles) // (2 * count)] for n in range(count)]
        configurations, began = {classes.witness(task) for task in tasks}, cpu_so_far()
        for task in picked:
            classes.job(task)
        configuring = (cpu_so_far() - began) / len(set(map(classes.witness, picked))) * len(configurations)
        began = cpu_so_far()
        with executor:
            executor.run(picked, count)
        compiling = (cpu_so_far() - began) / count * len(compiles)
        print(
            f"in builds: {until_plan / build:.2f} until the plan, {configuring / build:.2f} for the configures of "
            f"{len(configurations)} configurations, {compiling / build:.2f} for {len(compiles):,} compiles "
            f"(from {count}). Its {len(tasks) - len(compiles)} links were not timed"
        )


def cpu_so_far() -> float:
    return sum(os.times()[:4])


def scaling(folder: Path) -> None:
    sizes = {"": (_FILES, _SWITCHES), "files": (10 * _FILES, _SWITCHES), "switches": (_FILES, 10 * _SWITCHES)}
    for name, size in sizes.items():
        generate(folder / f"more-{name}", *size)
    growth(folder / "more-", {f"ten times the {name}": folder / f"more-{name}" for name in sizes if name})


def growth(base: Path, larger: dict[str, Path]) -> None:
    for words in (["--depth", "predict"], ["--dry-run"]):
        # The first run learns the facts about the toolchains.
        _, small, *large = (
            cost([*EVERYBUILD, "check", "--no-cache", *words], root) for root in (base, base, *larger.values())
        )
        for title, done in zip(larger, large, strict=True):
            time_, memory = done.cpu / small.cpu, done.megabytes / small.megabytes
            print(f"{' '.join(words)}, {title}: {time_:.1f} times the time, {memory:.1f} the memory")


def start(folder: Path) -> None:
    commands = ([sys.executable, "-c", ""], [str(Path(sys.executable).with_name("everybuild")), "--version"])
    bare, version = (statistics.median(cost(command, folder).seconds for _ in range(21)) for command in commands)
    print(f"--version: {version / bare:.2f} times a bare Python ({bare * 1000:.0f} ms)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path, nargs="?")
    parser.add_argument(
        "--unit", help="the file whose compile is the baseline, and that is edited (default: the first)"
    )
    parser.add_argument("--config", type=Path)
    parser.add_argument("--baseline", default="always", help="a condition for the configuration of an ordinary build")
    parser.add_argument("--files", type=int, default=12, help="how many files stand for an ordinary build")
    parser.add_argument("--budget", type=float, help="seconds after which `cover` is stopped")
    parser.add_argument("--last-round", help="the round after which `cover` is stopped")
    parser.add_argument(
        "--infer", action="store_true", help="run `cover` with no settings: --config is for the baseline"
    )
    parser.add_argument("--sample", type=int, help="estimate `cover` from so many of its compiles")
    parser.add_argument("--larger", type=Path, help="for `scaling`: a larger project to compare with PROJECT")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve() / "project"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        os.environ["PYTHONPYCACHEPREFIX"] = str(root.with_name("bytecode"))
        if args.project:
            shutil.copytree(args.project, root, symlinks=True)
        else:
            generate(root, _FILES, _SWITCHES)
        bench = Bench(root, args.config and args.config.resolve(), args.baseline)
        if not (named := [unit for unit in bench.units if args.unit in (None, unit.label)]):
            sys.exit(f"no unit {args.unit or ''} is compiled when {args.baseline}")
        if "plans" in args.parts:
            bench.plans()
        if "predict" in args.parts:
            bench.predict(named[0])
        if "first" in args.parts and args.project:
            bench.first(named[0])
        if "cover" in args.parts and args.sample:
            bench.sample(args.files, args.sample, not args.infer)
        elif "cover" in args.parts:
            bench.cover(args.files, args.budget, args.last_round, not args.infer)
        if "scaling" in args.parts and args.larger:
            growth(root, {args.larger.name: args.larger})
        elif "scaling" in args.parts:
            scaling(Path(name))
        if "start" in args.parts:
            start(root)


if __name__ == "__main__":
    main()
