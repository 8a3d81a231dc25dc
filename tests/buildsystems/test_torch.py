"""PyTorch extensions, with the real setuptools and a CPU-only torch."""

import os
import sys
from contextlib import ExitStack

import pytest
from support import CUDA_ID, ROCM, Workspace, place, session_of

from everybuild.buildsystems.backend import Request
from everybuild.buildsystems.gpu import archs_in
from everybuild.buildsystems.torch.backend import Torch, detect
from everybuild.buildsystems.torch.reading import VariableRead
from everybuild.buildsystems.torch.switches import options_of
from everybuild.errors import EverybuildError
from everybuild.project.configures import Configures
from everybuild.store import Processes

PYTHON = os.environ.get("EVERYBUILD_TEST_TORCH_PYTHON", sys.executable)
SETUP = """
    import glob, os, torch
    from setuptools import setup
    from torch.utils.cpp_extension import CUDA_HOME, ROCM_HOME, BuildExtension, CUDAExtension

    flags = ["-O2"]
    if os.getenv("WITH_EXTRA", "0") == "1":
        raise RuntimeError("the extra kernels need a newer toolkit")
    extensions = []
    if torch.cuda.is_available() and (CUDA_HOME or ROCM_HOME):
        own = ["-gencode", "arch=compute_80,code=sm_80", "-gencode=arch=compute_86,code=sm_86"] * bool(CUDA_HOME)
        extensions = [CUDAExtension("ops._C", glob.glob("csrc/*.cu"), extra_compile_args={"nvcc": flags + own})]
    setup(name="ops", ext_modules=extensions, cmdclass={"build_ext": BuildExtension})
"""
SCALE = """
    #include <cuda_runtime.h>
    #if (defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800) || defined(__gfx1030__)
    __device__ int slow() { return missing; }
    #endif
    __global__ void scale(float *out) { *out *= 2; }
    int TORCH_EXTENSION_NAME() { return cudaDeviceSynchronize(); }
"""


def extension(project, python=PYTHON, **settings):
    project.write({"setup.py": SETUP, "csrc/scale.cu": SCALE})
    return project.settings(sources=None, build={"python": python}, **settings)


def backend_of(project):
    session = session_of(project.root)
    return Torch(session.services, session.settings, ExitStack())


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    project = extension(Workspace(tmp_path_factory.mktemp("torch") / "ops"), arch=["sm_75", "sm_80"])
    before = project.contents()
    report = project.check()
    assert project.contents() == before
    return project, report


def test_a_fault_below_the_projects_own_architectures(checked):
    project, report = checked
    (finding,) = report.findings
    assert not report.unchecked and report.plan.links
    assert (place(finding.location), finding.condition) == ("csrc/scale.cu:3", "arch <= sm_75")
    assert '"missing"' in project.shell(finding.reproduce).stdout


def test_the_recording_serves_every_architecture_and_the_next_run(checked, monkeypatch):
    session = session_of(checked[0].root)
    configures = Configures(Torch, session.services, session.settings)
    monkeypatch.setattr(Processes, "run", lambda self, argv, *_, **__: pytest.fail(f"{argv[0]} was started"))
    default, chosen = (configures.ask(Request(CUDA_ID, arch)) for arch in ("default", "sm_90a"))
    assert [archs_in(each.edges[0].argv) for each in (default, chosen)] == [{"sm_80", "sm_86"}, {"sm_90a"}]
    assert [(option.name, option.values, place(option.at)) for option in default.options] == [
        ("WITH_EXTRA", ("0", "1"), "setup.py:6")
    ]


def test_what_torch_adds_is_not_reported_as_a_replaced_architecture(project):
    setup = """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        setup(name="ops", ext_modules=[CUDAExtension("ops", ["a.cu"])], cmdclass={"build_ext": BuildExtension})
    """
    project.write({"setup.py": setup, "a.cu": "__global__ void kernel() {}"})
    project.settings(sources=None, build={"python": PYTHON}, arch=["sm_75", "default"])
    report = project.check(depth="predict")
    assert not report.unchecked and not [note for note in report.notes if "is replaced" in note]


def test_a_requirement_that_setup_py_states(checked):
    stop = backend_of(checked[0]).configured(Request(CUDA_ID, options=(("WITH_EXTRA", "1"),))).stop
    assert (stop.blame, place(stop.at)) == ("requirement", "setup.py:7") and "newer toolkit" in stop.at.note


def test_an_error_in_hipified_code_is_shown_in_its_source(project):
    finding = extension(project, toolkit=[ROCM], arch=["gfx1030"]).finding()
    assert place(finding.location) == "csrc/scale.cu:3"
    assert "'missing'" in project.shell(finding.reproduce).stdout
    assert not list(project.root.rglob("*.hip"))


def test_a_python_without_torch(project, tmp_path):
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    (tmp_path / "python").chmod(0o755)
    stop = backend_of(extension(project, str(tmp_path / "python"))).configured(Request(CUDA_ID)).stop
    assert stop.blame == "machine" and "install torch" in stop.remedy


def test_a_python_that_is_not_there(project):
    with pytest.raises(EverybuildError, match=r"no program `\.venv/bin/python`"):
        extension(project, ".venv/bin/python").check()


def test_detection(project):
    assert not detect(project.write({"setup.py": "from setuptools import setup\nimport tools.ext"}).root)
    assert detect(project.write({"tools/ext.py": "from torch.utils.cpp_extension import CUDAExtension"}).root)


@pytest.mark.parametrize(
    ("code", "default", "values"),
    [
        ('on = os.getenv("X", "FALSE") == "TRUE"', "FALSE", ("FALSE", "TRUE")),
        ('on = os.environ.get(name, "on").upper() in ("ON", "1")', "on", ("on", "off")),
        ('x = os.getenv("X")\nif x != "0": pass', "", ("", "0")),
        ('if int(os.getenv("X", 1)): pass', "1", ("1", "0")),
        ('if "X" in os.environ: pass', "", ("", "1")),
        ('x = os.getenv("X")\nif x == "a" or x == "b": pass', "", ("", "a", "b")),
        ('x = os.getenv("X")\nif x is None: x = "a"\nprint(x)', "", None),
        ('jobs = ["-t", os.getenv("X") or "4"]', "", None),
        ('if os.getenv("X", "auto") == "rocm": pass', "auto", ("auto", "rocm")),
    ],
)
def test_which_variables_are_switches(project, code, default, values):
    options = options_of(project.write({"setup.py": code}).root, [VariableRead("X", "setup.py", 1, default)], {})
    assert [option.values for option in options] == ([values] if values else [])
