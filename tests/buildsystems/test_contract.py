"""What every build system must do, each on the same tiny project."""

import json
import os
import sys
from typing import NamedTuple

import pytest
from support import CUDA_ID, HEAD, KERNEL, Workspace, asked

from everybuild.buildsystems import SYSTEMS
from everybuild.buildsystems.backend import Request
from everybuild.buildsystems.gpu import archs_in
from everybuild.buildsystems.scripts import Scripts
from everybuild.model.places import in_project, resolved

PYTHON = os.environ.get("EVERYBUILD_TEST_TORCH_PYTHON", sys.executable)
SOURCES = ("a.cu", "b.cu")
MISSING = "libfoo is missing, please install it"
MAKEFILE = "all: a.o b.o\n%.o: %.cu\n\tnvcc -arch=sm_70 -DOWN=1 -c $< -o $@\n"
CMAKE = f"{HEAD}project(p CUDA)\nadd_library(p OBJECT a.cu b.cu)\ntarget_compile_definitions(p PRIVATE OWN=1)\n"
MESON = "project('p', 'cuda')\nstatic_library('p', 'a.cu', 'b.cu', cuda_args: '-DOWN=1')\n"
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
extension = CUDAExtension("p", ["a.cu", "b.cu"], define_macros=[("OWN", "1")])
setup(name="p", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""
DATABASE = [{"directory": ".", "file": name, "command": f"nvcc -arch=sm_70 -DOWN=1 -c {name}"} for name in SOURCES]


class Sample(NamedTuple):
    system: str
    files: dict[str, str]
    """They compile `SOURCES` with -DOWN=1."""
    stopping: dict[str, str] | None
    """What to write over them so that they stop with `MISSING`. None if the system runs no scripts."""


SAMPLES = {
    "cmake": Sample(
        "cmake", {"CMakeLists.txt": CMAKE}, {"CMakeLists.txt": f'{HEAD}message(FATAL_ERROR "{MISSING}")\n{CMAKE}'}
    ),
    "make": Sample("make", {"Makefile": MAKEFILE}, {"Makefile": f"$(error {MISSING})\n"}),
    "autotools": Sample(
        "make",
        {"configure.ac": "AC_INIT([p], [1])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n", "Makefile.in": MAKEFILE},
        {"configure.ac": f"AC_INIT([p], [1])\nAC_MSG_ERROR([{MISSING}])\nAC_OUTPUT\n"},
    ),
    "meson": Sample("meson", {"meson.build": MESON}, {"meson.build": f"project('p')\nerror('{MISSING}')\n"}),
    "torch": Sample("torch", {"setup.py": SETUP}, {"setup.py": f"raise RuntimeError('{MISSING}')\n{SETUP}"}),
    "compdb": Sample("compdb", {"compile_commands.json": json.dumps(DATABASE)}, None),
}


def written(root, sample):
    project = Workspace(root).write(dict.fromkeys(SOURCES, KERNEL) | sample.files)
    return project.settings(sources=None, build={"python": PYTHON})


def configured(project, sample):
    return asked(project, Request(CUDA_ID, "sm_86", switches=("-DGIVEN",)), sample.system)


class FirstRun:
    def __init__(self, root, sample):
        self.sample, self.project = sample, written(root, sample)
        self.before = self.project.contents()
        self.answer = configured(self.project, sample)
        self.compiles = {in_project(resolved(e.source, e.cwd)): e.argv for e in self.answer.edges if e.source}


@pytest.fixture(scope="module", params=SAMPLES)
def first(request, tmp_path_factory):
    return FirstRun(tmp_path_factory.mktemp(request.param) / "project", SAMPLES[request.param])


def test_every_build_system_has_a_sample():
    assert {sample.system for sample in SAMPLES.values()} == SYSTEMS.keys()


def test_it_alone_is_detected(first):
    assert [name for name, system in SYSTEMS.items() if system.detect(first.project.root)] == [first.sample.system]


def test_the_sources_and_macros_reach_the_commands(first):
    assert (first.answer.stop, first.answer.skipped) == (None, {})
    assert {name: {"-DOWN=1", "-DGIVEN"} <= set(argv) for name, argv in first.compiles.items()} == {
        "a.cu": True,
        "b.cu": True,
    }


def test_the_architecture_is_applied(first):
    assert set(map(archs_in, first.compiles.values())) == {frozenset({"sm_86"})}


def test_nothing_is_written_to_the_project(first):
    assert first.project.contents() == first.before


def test_a_second_run_is_answered_from_the_cache(first, monkeypatch):
    monkeypatch.setattr(Scripts, "attempt", lambda *_, **__: pytest.fail("the build scripts ran again"))
    assert configured(first.project, first.sample) == first.answer


@pytest.mark.parametrize("name", [name for name, sample in SAMPLES.items() if sample.stopping])
@pytest.mark.tools
def test_a_missing_dependency_is_blamed_on_the_machine(name, tmp_path):
    sample = SAMPLES[name]
    stop = configured(written(tmp_path / "project", sample).write(sample.stopping), sample).stop
    assert stop.blame == "machine" and MISSING in stop.at.note
