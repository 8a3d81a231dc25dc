"""What could not be checked is neither a finding nor a pass, and is not remembered."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest
from support import CUDA, EVERYBUILD, KERNEL, is_running, long_sleep, script


def assert_unchecked(report, words):
    assert (report.findings, report.complete, report.exit_code()) == ((), False, 3)
    assert words in report.unchecked[0].why


@pytest.fixture
def gcc_with(tmp_path, monkeypatch):
    """A real gcc that first does something else, while the file `trouble` exists, when it compiles `slow.cpp`."""
    gcc, trouble = shutil.which("gcc"), tmp_path / "trouble"
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def install(action):
        trouble.touch()
        test = f'case " $* " in *" -c "*slow.cpp*) if [ -e {trouble} ]; then {action}; fi;; esac'
        script(tmp_path / "bin/gcc", f'{test}\nexec {gcc} "$@"')
        return trouble

    return install


@pytest.mark.parametrize(
    ("action", "words", "options"),
    [
        ("kill -KILL $$", "was killed", {}),
        ("exec sleep 600", "timed out", {"timeout": 8}),
        (f"exec {shutil.which('gcc')} -xc -S /dev/null -o /dev/full", "the disk is full", {}),
    ],
    ids=["killed", "timeout", "full disk"],
)
def test_a_tool_that_gives_no_verdict(project, gcc_with, action, words, options):
    trouble = gcc_with(action)
    project.write({"slow.cpp": "int x;\n"}).settings(sources=["*.cpp"])
    assert_unchecked(project.check(**options), words)
    trouble.unlink()
    assert project.check().complete


def test_a_full_cache(project, empty_cache):
    project.write({"a.cu": KERNEL}).settings()
    limited = f"ulimit -f 100; trap '' XFSZ; exec {' '.join(EVERYBUILD)} check --format json"
    done = project.shell(limited)
    assert done.returncode == 3 and "the disk is full" in done.stdout
    assert project.check().complete


def test_the_projects_own_words_are_not_taken_for_the_machines(project):
    code = "#error No space left on device\n"
    assert project.write({"a.cu": code}).settings().finding().kind == "static-error"


def test_a_header_that_no_configuration_finds(project):
    project.write({"a.cu": "#ifdef BIND\n#include <torch/extension.h>\n#endif\n"})
    report = project.settings(macros={"BIND": [False, True]}, build={"flags": ["-Ideps"], "link": "shared"}).check()
    assert_unchecked(report, "torch/extension.h was not found: install torch")
    assert (report.unchecked[0].what, report.unchecked[0].condition) == ("a.cu", "BIND")
    assert project.write({"deps/torch/extension.h": ""}).check().complete


def test_a_library_header_that_only_one_toolkit_has_installed(project):
    project.write({"a.cu": "#include <nccl.h>\n", "../deps/nccl.h": ""})
    assert_unchecked(
        project.settings(flags={"deps": {"with": [f"-I{project.root.parent}/deps"], "without": []}}).check(),
        "nccl",
    )


def test_a_missing_library(project):
    project.write({"a.cu": KERNEL}).settings(build={"link": "shared", "link-flags": ["-lnowhere"]})
    assert_unchecked(project.check(), "-lnowhere was not found")


@pytest.mark.parametrize(
    ("toolkit", "arch", "words"), [("rocm-4.0", "gfx906", "ROCM_PATH"), ("cuda-9.0", "sm_80", "CUDA_HOME")]
)
def test_a_toolkit_that_is_unavailable(project, toolkit, arch, words):
    report = project.write({"a.cu": KERNEL}).settings([CUDA, toolkit], ["sm_80", arch]).check()
    assert_unchecked(report, words)
    assert (report.configurations, report.work.finished_runs) == (2, 1)


def test_a_project_in_which_nothing_is_compiled(project):
    assert_unchecked(project.write({"a.cu": KERNEL}).settings(build={"ignore": ["**"]}).check(), "compiles nothing")


def slow_project(project, gcc_with):
    project.write({"a.cpp": "int x = missing;\n", "slow.cpp": ""}).settings(sources=["*.cpp"])
    return gcc_with(f"exec {long_sleep()}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_compilers_and_reports_what_is_known(project, gcc_with, number):
    trouble = slow_project(project, gcc_with)
    command = [*EVERYBUILD, "check", "--format", "json", "--jobs", "2"]
    listen = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, cwd=project.root, stdout=-1, stderr=-1, text=True, preexec_fn=listen) as run:
        assert "found[undeclared]" in run.stderr.readline()
        for _ in range(600):
            if is_running(long_sleep()):
                break
            time.sleep(0.1)
        run.send_signal(number)
        report = json.loads(run.communicate(timeout=60)[0])
    assert (run.returncode, report["stopped"], report["complete"], len(report["findings"])) == (
        130,
        "interrupt",
        False,
        1,
    )
    assert not is_running(long_sleep())
    trouble.unlink()
    assert project.check().work.compiler_runs == 1


def test_a_budget_stops_the_run_and_the_next_goes_on(project, gcc_with):
    trouble = slow_project(project, gcc_with)
    project.write({"a.cpp": "int x;\n"})
    assert project.run("check", "a.cpp").returncode == 0
    done = project.run("check", "--budget", "6s")
    assert done.returncode == 3 and "50% of the plan done" in done.stdout
    assert not is_running(long_sleep())
    assert project.run("check", "--budget", "0s", "--no-require-complete").returncode == 0
    trouble.unlink()
    assert project.check().work.compiler_runs == 1


def test_an_ignored_unit_that_keeps_a_link_from_being_checked(project):
    blocks = "".join(f"#ifdef S{n}\nint v{n};\n#endif\n" for n in range(4))
    files = {"a.cpp": blocks, "vendor.cpp": "#if defined(S0) && defined(S1) && defined(S2)\n#error no\n#endif\n"}
    macros = {f"S{n}": [False, True] for n in range(4)}
    project.write(files).settings(macros=macros, sources=["*.cpp"], build={"link": "shared", "ignore": ["vendor.cpp"]})
    assert_unchecked(project.check(), "it is ignored and does not compile")
