"""Finding and installing toolchains, and installing everybuild itself."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from support import CUDA, CUDA_ID, EVERYBUILD, KERNEL, REPOSITORY, ROCM, script, session_of

from everybuild.diagnose.reproduce import reproduction
from everybuild.errors import EverybuildError
from everybuild.space.sample import combinations


@pytest.fixture
def no_toolchains(tmp_path, monkeypatch):
    monkeypatch.setenv("EVERYBUILD_TOOLCHAINS", str(tmp_path / "toolchains"))
    return tmp_path / "toolchains"


def listed(project):
    tools = json.loads(project.run("toolchains", "--format", "json").stdout)["toolchains"]
    return {(tool["name"], tool["origin"]): tool for tool in tools}


def test_offline_downloads_nothing(project, no_toolchains):
    report = project.write({"a.cu": KERNEL}).settings(["cuda-12.1"]).check(offline=True)
    assert report.exit_code() == 3 and "--offline" in report.unchecked[0].why
    assert not no_toolchains.exists()


def test_a_channel_that_does_not_answer(project, no_toolchains, tmp_path, monkeypatch):
    monkeypatch.setenv("EVERYBUILD_CHANNEL", (tmp_path / "no-channel").as_uri())
    done = project.write({"a.cu": KERNEL}).settings(["cuda-12.1"]).run("check")
    assert done.returncode == 3 and "could not be installed" in done.stdout
    assert done.stdout.splitlines()[-1] == "No finding, but 1 unchecked. No file was compiled."


def test_installing_survives_a_kill_and_a_rival(project, no_toolchains):
    install = [*EVERYBUILD, "toolchains", "install", "cuda-12.1"]
    with subprocess.Popen(install, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as doomed:
        while doomed.poll() is None and not (no_toolchains / "cuda-12.1/bin").exists():
            time.sleep(0.002)
        doomed.kill()
    rivals = [subprocess.Popen(install, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(rival.communicate()[1] for rival in rivals)
    assert [rival.returncode for rival in rivals] == [0, 0] and said.count("downloading") <= 1
    assert project.write({"a.cu": KERNEL}).settings(["cuda-12.1"]).check(offline=True).complete
    assert "sm_90a" in listed(project)["cuda-12.1", "installed"]["archs"]
    assert project.run("toolchains", "remove", "CUDA-12.1").returncode == 0
    assert ("cuda-12.1", "installed") not in listed(project)


@pytest.mark.parametrize("way", ["CUDA_HOME", "wrapper on PATH"])
def test_a_toolkit_on_the_machine_is_used(project, tmp_path, monkeypatch, way):
    real = session_of(project.settings().root).services.toolbox.toolchain(CUDA_ID).installation
    monkeypatch.setenv("EVERYBUILD_TOOLCHAINS", str(tmp_path / "none"))
    if way == "CUDA_HOME":
        monkeypatch.setenv("CUDA_HOME", real.root)
    else:
        script(tmp_path / "bin/nvcc", f'exec {real.compiler} "$@"')
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert (CUDA, "machine") in listed(project)
    assert project.write({"a.cu": KERNEL}).check(offline=True).complete


def test_a_host_compiler_that_is_too_new_is_replaced(project, tmp_path, monkeypatch):
    for name in ("gcc", "g++", *(f"g++-{major}" for major in range(7, 13))):
        script(
            tmp_path / "bin" / name,
            f'[ "$1" = -dumpversion ] && echo 99 && exit; exec {shutil.which("g++")} -D__GNUC__=99 "$@"',
        )
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    code = KERNEL + "#ifdef BAD\nint x = missing;\n#endif\n"
    finding = project.write({"a.cu": code}).settings(macros={"BAD": [False, True]}, build={"link": "shared"}).finding()
    assert finding.condition == "BAD" and "install gcc-12" in finding.setup
    assert "missing" in project.shell(finding.reproduce).stdout


def test_the_host_axis(project):
    """cuda-12.2 accepts gcc up to 12, so gcc-13 is outside the space and is not fetched."""
    project.write({"a.cu": "#ifdef __clang__\nint x = missing;\n#endif\n"})
    report = project.settings(host=["gcc-12", "Clang-15", "gcc-13"]).check(offline=True)
    (finding,) = report.findings
    assert report.configurations == 2 and not report.unchecked and "gcc-13 is left out" in report.notes[0]
    assert finding.witness["host"] == "Clang-15" and finding.condition == "host == clang-15"
    assert "missing" in project.shell(finding.reproduce).stdout


def test_hosts_in_conditions_and_with_rocm(project):
    project.write({"a.cu": KERNEL})
    hosts = {"host": ["gcc-12", "gcc-11", "clang-15"], "exclude": ["host <= gcc-11"]}
    matrix = session_of(project.settings([CUDA, ROCM], ["sm_80", "gfx906"], **hosts).root).matrix
    keys = [
        matrix.space.toolchain(matrix.space.pick(part)) for part in combinations(matrix.space, matrix.usable, [0, 1, 2])
    ]
    assert [key.host for key in keys if key.toolkit == CUDA_ID] == ["gcc-12", "clang-15"]
    assert [key.host for key in keys if key.platform == "rocm"] == [""]


@pytest.mark.parametrize(("host", "said"), [("gcc", "not a host compiler"), ("gcc-40", "reject every host")])
def test_a_host_that_cannot_be(project, host, said):
    with pytest.raises(EverybuildError, match=said):
        project.write({"a.cu": KERNEL}).settings(host=[host]).check()


def test_a_cmake_that_is_new_enough(project, tmp_path, monkeypatch):
    old = script(tmp_path / "bin/cmake", "echo cmake version 3.16.3")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    services = session_of(project.settings().root).services
    toolbox = services.toolbox
    assert toolbox.cmake((3, 16)) == old
    command, setup = reproduction(services, CUDA_ID, "", [[toolbox.cmake((3, 28)), "--version"]])
    assert "version 3.31" in project.shell(command).stdout and "cmake=3.31" in setup


def test_the_toolkits_on_offer(project):
    toolbox = session_of(project.settings().root).services.toolbox
    offered = list(map(str, toolbox.offered("cuda")))
    assert offered.index("cuda-12.4") < offered.index("cuda-12.9") and "cuda-12.7" not in offered
    toolbox.installer.offline = True
    assert CUDA_ID in toolbox.offered("cuda")
    assert set(toolbox.offered("cuda")) <= set(toolbox.at_hand("cuda"))


@pytest.mark.tools
def test_a_wheel_checks_the_example_from_outside_the_checkout(tmp_path, empty_cache):
    """Its dependencies are borrowed from this environment, to keep the test quick."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, REPOSITORY], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True)
    assert (tmp_path / "site/everybuild/py.typed").exists()
    example = shutil.copytree(REPOSITORY / "examples/blur", tmp_path / "blur")
    command = [tmp_path / "site/bin/everybuild", "check", "--toolkit", CUDA, "--arch", "sm_52", "--only", "BLUR_HALF"]
    command += ["--depth", "quick", "--html", tmp_path / "page.html"]  # the page is made of files in the package
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(command, cwd=example, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "error[redefinition]" in done.stdout
