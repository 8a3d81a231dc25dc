"""What it costs to schedule jobs that do nothing: on this machine, and on a Dask cluster on loopback.

usage: python benchmarks/scheduling.py [--jobs N]

All but the tools is real: orders, files, replies and the client's cache. The cost is the CPU time of the client, the
scheduler and the workers together.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import psutil
from distributed import Client, LocalCluster
from msgspec.structs import replace

from everybuild.engine.options import Options
from everybuild.engine.session import load_project, open_session
from everybuild.model import Job, Outcome
from everybuild.plan import InputClasses, Task
from everybuild.preprocessor.units import preprocess
from everybuild.run import Builder, Scheduler
from everybuild.run.cluster import ClusterScheduler, connected
from everybuild.store.cache import CACHE_VARIABLE, cache_home
from everybuild.toolchains.installer import TOOLCHAINS_VARIABLE

_SAMPLES = 5


def stand_in(runs: int = 0) -> None:
    Builder.outcome = lambda self, job, inputs=(): self.steps.count(runs) or Outcome("built")


def measure(title: str, scheduler: Scheduler, job: Job, count: int) -> None:
    """Feeds it as a run does: as many jobs at a time as it asks for."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]

    def cpu() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    scheduler.submit(job).result()
    running, memory, started, used = set(), [], time.perf_counter(), cpu()
    for number in range(1, count + 1):
        running.add(scheduler.submit(replace(job, output=f"{number}.o")))
        while len(running) >= (scheduler.width if number < count else 1):
            done = scheduler.wait(running, 1)
            assert all(future.result().status == "built" for future in done)
            running -= done
        if number % (count // _SAMPLES) == 0:
            memory.append(sum(process.memory_info().rss for process in processes) >> 20)
    costs = (1000 * seconds / count for seconds in (cpu() - used, time.perf_counter() - started))
    print(
        title, "{:.2f} ms of CPU and {:.2f} ms of wall time a job;".format(*costs), "MB by fifths:", memory, flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=50_000)
    count = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault(TOOLCHAINS_VARIABLE, str(cache_home() / "toolchains"))
        os.environ[CACHE_VARIABLE] = f"{folder}/cache"
        (root := Path(folder, "project")).mkdir()
        (root / "a.cpp").write_text("int a;\n")
        (root / "everybuild.toml").write_text(
            '[matrix]\ntoolkit = ["cuda-12.2"]\narch = ["80"]\n[build]\nsources = ["a.cpp"]\n'
        )
        session = open_session(root, Options())
        preprocessed = preprocess(session.services, load_project(session))
        unit = preprocessed.project.units[0]
        job = InputClasses(preprocessed.project, preprocessed).job(Task(unit, unit.when))
        stand_in()
        measure("local:", Scheduler(Builder(session.services)), job, count)
        size = {"n_workers": 2, "threads_per_worker": 4, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(**size) as cluster, Client(cluster) as client:
            # Jobs that say that they ran a tool are sent one by one, as real compiles are.
            for title, runs, jobs in (("cluster:", 0, count), ("cluster, unbatched:", 1, count // 50)):
                client.run(stand_in, runs)
                with connected(cluster.scheduler_address, 60) as connection:
                    scheduler = ClusterScheduler(Builder(session.services), connection, preprocessed)
                    measure(title, scheduler, replace(job, source=f"{runs}.cpp"), jobs)


if __name__ == "__main__":
    main()
