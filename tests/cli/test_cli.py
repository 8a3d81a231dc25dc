import json
import os
import pty
import subprocess
import sys

import pytest
from support import EVERYBUILD, KERNEL, REPOSITORY

import everybuild
from everybuild.cli.arguments import seconds

FAULTY = "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800\nint x = missing; // \x1b[2J\n#endif\n"


def on_a_terminal(project, *words, typed=b"", **env):
    outer, inner = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | env
    with subprocess.Popen([*EVERYBUILD, *words], cwd=project.root, stdin=inner, stdout=inner, stderr=inner, env=env):
        os.close(inner)
        os.write(outer, typed)
        shown = b""
        try:
            while piece := os.read(outer, 4096):
                shown += piece
        except OSError:  # the other end has closed
            os.close(outer)
    return shown.decode()


def test_version_imports_nothing_heavy():
    code = "import sys; from everybuild.cli import main; main(['--version']); print(*sys.modules)"
    version, modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert version == f"everybuild {everybuild.__version__}"
    assert not {"rich", "oxidd", "msgspec", "rattler", "argparse"} & set(modules.split())


def test_the_text_report(project):
    done = project.write({"a.cu": FAULTY}).settings(arch=["sm_75", "sm_80"]).run("check")
    lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert lines[:10] == [
        'error[undeclared]: identifier "missing" is undefined',
        "  --> a.cu:2",
        "   |",
        " 1 | #if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800",
        "   | ------------------------------------------------- true in device code when arch <= sm_75",
        " 2 | int x = missing; // ?[2J",
        "   |         ^^^^^^^",
        "",
        "  fails when  arch <= sm_75     1 of 2 configurations, confirmed by nvcc 12.2",
        "  builds with sm_80     (from sm_75)",
    ]
    assert lines[-4].split() == ["cuda-12.2", "✗", "✓"]
    assert "100% of the plan done" in lines[-2]
    assert lines[-1] == "1 finding. 1 file and 1 region were compiled, with cuda-12.2 and sm_75 to sm_80."
    assert "found[undeclared] a.cu:2" in done.stderr


def test_json_is_the_librarys_report(project, tmp_path):
    project.write({"a.cu": FAULTY}).settings(arch=["sm_75", "sm_80"])
    assert project.run("check", "--format", "json", "--output", str(tmp_path / "report.json")).stdout == ""
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["schema"], report["configurations"], report["complete"], report["hazards"]) == (1, 2, True, [])
    assert report["findings"][0]["witness"] == {"toolkit": "cuda-12.2", "arch": "sm_75"}
    assert report["findings"][0]["reproduce"] == project.finding().reproduce


def test_colour_and_a_bar_on_a_terminal(project):
    project.write({"a.cu": FAULTY}).settings(arch=["sm_75"])
    shown = on_a_terminal(project, "check")
    assert "\x1b[1;31merror[undeclared]" in shown and "━" in shown
    assert "\x1b[1;31m" not in on_a_terminal(project, "check", NO_COLOR="1")


def test_a_terminal_that_has_only_ascii(project):
    project.write({"a.cu": FAULTY + "#error é\n"}).settings(arch=["sm_75", "sm_80"])
    done = project.run("check", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 1 and done.stdout.isascii()


def test_a_download_is_asked_for_once_and_can_be_declined(project, tmp_path):
    project.write({"a.cu": KERNEL}).settings(["cuda-12.1", "cuda-12.4"])
    shown = on_a_terminal(project, "check", typed=b"n\n", EVERYBUILD_TOOLCHAINS=str(tmp_path / "none"))
    assert shown.count("[Y/n]") == 1 and "End User License Agreement" in shown and " MB " in shown
    assert shown.count("was declined") == 2


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["check", "nowhere"], "nowhere does not exist"),
        (["check", "--config", "none.toml"], "cannot read the settings file none.toml"),
        (["check", "--arch", "ampere"], "`ampere` is not an architecture"),
        (["check", "--toolkit", "cuda-12.7"], "--toolkit: cuda-12.7 does not exist"),
        (["check", "--only", "X"], "no axis is named `X`"),
        (["check", "--budget", "soon"], "`soon` is not a duration"),
        (["check", "--jobs", "0"], "at least 1"),
        (["check", "--output", "no/directory/report"], "cannot write to"),
        (["check", "everybuild.toml"], "nothing that is checked compiles or includes"),
        (["toolchains", "remove", "cuda-9.0"], "did not install cuda-9.0"),
        (["toolchains", "install", "ldd"], "did you mean `lld`"),
    ],
)
def test_bad_usage(project, words, said):
    done = project.write({"a.cu": KERNEL}).settings().run(*words)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr and "Traceback" not in done.stderr


def test_a_directory_that_is_no_project(project):
    assert "has no .cu or .hip file" in project.run("check").stderr
    done = project.write({"a.cu": KERNEL}).run("check", "--build-system", "make")
    assert done.returncode == 2 and "has no Makefile" in done.stderr


def test_durations():
    assert list(map(seconds, ["90", "5m", "1h30m", "1.5s", "none"])) == [90, 300, 5400, 1.5, float("inf")]


@pytest.mark.tools
def test_the_example_shows_what_the_readme_says():
    report = everybuild.check(REPOSITORY / "examples/blur", depth="quick")
    assert [(finding.kind, finding.condition) for finding in report.findings] == [
        ("undeclared", "toolkit >= cuda-13.0"),
        ("redefinition", "arch <= sm_52 and BLUR_HALF"),
        ("undeclared", "arch == sm_75 and BLUR_STATS"),
    ]
    assert report.findings[1].condition in (REPOSITORY / "README.md").read_text()


def test_explain_and_fix_stay_functions_when_their_packages_are_imported():
    code = "import everybuild.fix.verify, everybuild.explain.replay, everybuild as e; print(e.fix, e.explain)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).count("<function") == 2


def test_a_call_refuses_a_keyword_that_only_another_call_takes():
    with pytest.raises(TypeError, match="dry_run"):
        everybuild.fix(dry_run=True)
