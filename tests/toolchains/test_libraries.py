"""The toolkit's libraries: which ones a project wants, and that every tool then finds them."""

import os
from pathlib import Path

import pytest
from support import CUDA_ID, session_of

from everybuild.infer.libraries import libraries_wanted
from everybuild.store.checkout import Checkout

USES_CUBLAS = """
    #include <cublas_v2.h>
    #include <cuda.h>
    int start() { cublasHandle_t handle; return cuInit(0) + cublasCreate(&handle); }
"""


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("a.cu", "#  include <curand_kernel.h>", ["libcurand-dev"]),
        ("a.hpp", '#include "nvtx3/nvToolsExt.h"', ["cuda-nvtx-dev"]),
        ("a.cu", "// unlike cublas\n#include <cuda.h>", []),
        ("CMakeLists.txt", "target_link_libraries(a CUDA::cusparse CUDA::cudart)", ["libcusparse-dev"]),
        ("cmake/a.cmake", "target_link_libraries(a PRIVATE cuda)", ["cuda-driver-dev"]),
        ("CMakeLists.txt", "project(a CUDA)\noption(WITH_CUDA cuda ON)", []),
        ("Makefile", "LIBS = -lcudart -lcublasLt -lnvidia-ml", ["cuda-nvml-dev", "libcublas-dev"]),
        ("m4/gpu.m4", "AC_CHECK_HEADERS([nvml.h])", ["cuda-nvml-dev"]),
        ("setup.py", 'CUDAExtension("a", [], libraries=["cuda", "nvrtc"])', ["cuda-driver-dev", "cuda-nvrtc-dev"]),
        ("README.md", "#include <cublas_v2.h>", []),
    ],
)
def test_what_a_project_wants(project, tmp_path, name, text, wanted):
    assert libraries_wanted(Checkout(project.write({name: text}).root, tmp_path / "cache")) == wanted


def test_cmake_and_the_linker_find_what_was_provided(project):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p CXX)
        find_package(CUDAToolkit REQUIRED)
        add_library(start SHARED start.cpp)
        target_link_libraries(start PRIVATE CUDA::cublas cuda)
        add_executable(main main.cpp)
        target_link_libraries(main start)
    """
    files = {"CMakeLists.txt": lists, "start.cpp": USES_CUBLAS, "main.cpp": "int start(); int main() { start(); }"}
    report = project.write(files).settings(sources=None).check()
    assert report.exit_code() == 0 and report.plan.links == 2


def test_the_machines_toolkit_is_given_libraries_and_left_alone(project, monkeypatch):
    root = Path(session_of(project.settings().root).services.toolbox.toolchain(CUDA_ID).installation.root)
    monkeypatch.setenv("CUDA_HOME", str(root))
    before = set(root.glob("targets/*/*/*"))
    project.write({"a.cu": USES_CUBLAS + "    int late() { return cublasMissing(); }\n"})
    finding = project.finding()
    assert "cublasMissing" in finding.message and "libcublas-dev" in finding.setup
    assert "cublasMissing" in project.shell(finding.reproduce).stdout
    assert set(root.glob("targets/*/*/*")) == before


def test_a_home_has_the_classic_layout(project):
    toolbox = session_of(project.settings().root).services.toolbox
    toolbox.provide(CUDA_ID, ["libcublas-dev", "cuda-driver-dev", "nccl"])
    home = toolbox.home(CUDA_ID)
    for name in ("bin/nvcc", "include/cublas_v2.h", "lib64/libcublas.so", "lib64/stubs/libcuda.so.1", "nvvm/bin/cicc"):
        assert (home / name).exists()
    assert toolbox.toolchain(CUDA_ID).installation.root == str(home)
    assert toolbox.provided[CUDA_ID] == ("cuda-driver-dev", "libcublas-dev")


def test_offline_leaves_the_file_unchecked(project, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "CUDA_HOME", session_of(project.settings().root).services.toolbox.toolchain(CUDA_ID).installation.root
    )
    monkeypatch.setenv("EVERYBUILD_TOOLCHAINS", str(tmp_path / "none"))
    report = project.write({"a.cu": USES_CUBLAS}).check(offline=True)
    assert report.exit_code() == 3 and "libcublas-dev" in report.unchecked[0].why
    assert not os.path.exists(tmp_path / "none")
