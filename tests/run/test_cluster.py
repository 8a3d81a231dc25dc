"""`--cluster`, with a real scheduler and real workers on loopback, each with a cache of its own."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from msgspec.structs import replace
from support import Workspace, is_running, long_sleep, script

import everybuild
from everybuild import EverybuildError
from everybuild.model import Events


@contextmanager
def scheduler():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **options) as cluster:
        yield cluster.scheduler_address


@contextmanager
def worker(address, cache, **env):
    """Start a separate process, so that it can be killed."""
    words = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1", "--nthreads", "1"]
    words += ["--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    env = os.environ | {"EVERYBUILD_CACHE": str(cache)} | env
    with Client(address, set_as_default=False) as client:
        others = len(client.nthreads())
        with subprocess.Popen(words, env=env, stderr=subprocess.DEVNULL) as process:
            try:
                client.wait_for_workers(others + 1, timeout=120)
                yield process
            finally:
                process.kill()


@pytest.fixture(scope="module")
def first_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("worker")


@pytest.fixture(scope="module")
def address(first_cache):
    """A cluster with one worker."""
    with scheduler() as address, worker(address, first_cache):
        yield address


def verdicts(report):
    return replace(report, work=None, plan=replace(report.plan, estimated_seconds=0))


class Killer(Events):
    def __init__(self, victim):
        self.victim, self.left = victim, 0

    def progress(self, finished, planned, seconds_left):
        if finished >= planned / 3 and not self.left:
            self.victim.kill()
            self.left = planned - finished


def test_with_one_of_two_workers_killed_midway_the_report_is_the_local_one(project, tmp_path, address, first_cache):
    outside = Workspace(tmp_path / "outside").write({"third/party.h": "inline int third() { return 3; }\n"})
    lists = f"""
        cmake_minimum_required(VERSION 3.18)
        project(p CXX)
        configure_file(config.h.in config.h)
        include_directories(${{CMAKE_BINARY_DIR}} {outside.root})
        add_library(parts STATIC f.cpp g.cpp)
        add_executable(main main.cpp)
        target_link_libraries(main parts)
    """
    files = {"CMakeLists.txt": lists, "config.h.in": "#define MADE 1\n", "secret.txt": "stays here\n"}
    files["f.cpp"] = '#include "config.h"\n#ifndef A\nint f() { return MADE; }\n#endif\n'
    files["g.cpp"] = "#include <third/party.h>\n#if A && B\nint g = third(1);\n#endif\n"
    files["main.cpp"] = "int f();\nint main() { return f(); }\n"
    project.write(files).settings(macros={name: [False, True] for name in "AB"}, sources=None)
    caches = [first_cache, tmp_path / "second"]
    with worker(address, caches[1]) as victim:
        remote = project.check(cluster=address, events=(killer := Killer(victim)))
        again = project.check(cluster=address)
    local = project.check()
    assert killer.left
    assert sorted(finding.kind for finding in local.findings) == ["no-matching-overload", "undefined-symbol"]
    assert verdicts(remote) == verdicts(local) == verdicts(again)
    assert again.work.compiler_runs < remote.work.compiler_runs / 2
    sent = {path.name for cache in caches for path in (cache / "trees").rglob("*")}
    assert {"party.h", "config.h", "g.cpp"} <= sent
    assert "secret.txt" not in sent


def test_an_error_of_the_assembler_is_placed_as_it_is_locally(project, address):
    project.write({"a.cu": '__global__ void k() {\n  int x = 0;\n  asm volatile("cp.async.commit_group;");\n}\n'})
    finding = project.settings(arch=["sm_70"]).finding(cluster=address)
    assert (finding.kind, finding.location.line) == ("unsupported-instruction", 3)


def test_a_header_missing_only_on_a_worker_is_not_a_finding(project, address, tmp_path):
    outside = Workspace(tmp_path / "outside").write({"x.h": "int x;\n"})
    project.write({"a.cpp": '#define H "sent.h"\n#include H\n#ifdef A\n#include "nowhere/y.h"\n#endif\n', "sent.h": ""})
    # The walk does not support #import, so the unit's files outside the project are unknown.
    project.write({"b.cpp": "#import <x.h>\n", "nowhere/y.h": "#error own fault\n"})
    project.settings(macros={"A": [False, True]}, sources=["*.cpp"], build={"flags": [f"-I{outside.root}"]})
    report = project.check(cluster=address)
    assert [finding.location.file for finding in report.findings] == ["nowhere/y.h"]
    reasons = [(item.what, item.why.partition(",")[0]) for item in report.unchecked]
    assert reasons == [("b.cpp", "a worker is missing x.h")]


def test_the_tools_on_the_workers_are_confined_and_an_interrupt_ends_them(project, address, tmp_path):
    slow = f'case "$*" in *" -c "*a.cpp*|*a.cpp*" -c "*) echo >{tmp_path}/escaped; exec {long_sleep()};; esac'
    compiler = script(tmp_path / "bin" / "g++", f'{slow}\nexec g++ "$@"')
    project.write({"a.cpp": "int a;\n"}).settings(sources=["*.cpp"], build={"env": {"CXX": compiler}})

    class Interrupter(Events):
        def progress(self, finished, planned, seconds_left):
            if is_running(long_sleep()):
                raise KeyboardInterrupt

    report = project.check(cluster=address, events=Interrupter())
    assert (report.stopped, report.unchecked, report.work.finished_runs) == ("interrupt", (), 0)
    assert not (tmp_path / "escaped").exists()
    for _ in range(600):
        if not is_running(long_sleep()):
            return
        time.sleep(0.1)
    pytest.fail("the compiler still runs")


def test_without_workers_the_budget_holds_and_in_the_end_nothing_is_checked(project, capsys):
    project.write({"a.cpp": "int a;\n"}).settings(sources=["*.cpp"]).check(dry_run=True)
    with scheduler() as address:
        stopped, waited = project.check(cluster=address, budget=1), project.check(cluster=address, timeout=3)
    assert (stopped.stopped, stopped.work.finished_runs, stopped.unchecked) == ("budget", 0, ())
    assert (waited.exit_code(), "no worker for 3 s" in waited.unchecked[0].why) == (3, True)
    assert "the cluster has no worker" in capsys.readouterr().err


def test_a_scheduler_that_goes_away_leaves_the_rest_unchecked(project):
    project.write({"a.cpp": "int a;\n"}).settings(sources=["*.cpp"])
    with ExitStack() as stack:
        events = Events()
        events.notice = lambda text: stack.close()
        report = project.check(cluster=stack.enter_context(scheduler()), events=events)
    assert "connection to the scheduler was lost" in report.unchecked[0].why


def test_a_worker_with_other_code_is_refused(project, tmp_path):
    copy = shutil.copytree(Path(everybuild.__file__).parent, tmp_path / "other" / "everybuild")
    (copy / "version.py").write_text('__version__ = "0.0.0"\n')
    project.write({"a.cpp": "int a;\n"}).settings(sources=["*.cpp"])
    with scheduler() as address, ExitStack() as stack:
        late = Events()
        late.notice = lambda text: stack.enter_context(worker(address, tmp_path / "w", PYTHONPATH=str(copy.parent)))
        for events in (late, Events()):
            with pytest.raises(EverybuildError, match=r"has everybuild 0\.0\.0 .* install the same"):
                project.check(cluster=address, events=events)


def test_a_scheduler_that_does_not_answer_is_bad_usage(project):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        closed = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
    done = project.write({"a.cpp": ""}).settings(sources=["*.cpp"]).run("check", "--cluster", closed)
    assert (done.returncode, "no Dask scheduler answers" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    with pytest.raises(EverybuildError, match="the address is empty"):
        project.check(cluster="")


def test_without_dask_the_error_names_the_extra(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(EverybuildError, match=r"everybuild\[cluster\]"):
        project.write({"a.cpp": ""}).settings(sources=["*.cpp"]).check(cluster="unused")
