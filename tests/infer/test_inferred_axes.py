"""Which options, toolkits and architectures become part of an inferred space."""

from collections import Counter

import pytest
from support import CUDA_ID, HEAD, KERNEL, ONE, cmake_project, session_of

import everybuild
from everybuild.infer import inference, toolkits
from everybuild.infer.vendors import vendors_used
from everybuild.project import load
from everybuild.space import ToolchainId
from everybuild.toolchains import Toolbox

FETCHES = """
    include(FetchContent)
    set(source URL https://example.invalid/dep.zip)
    FetchContent_Declare(dep ${source})
    FetchContent_MakeAvailable(dep)
"""


def test_an_option_is_not_tried_at_the_price_of_a_download(project):
    report = cmake_project(project, f'option(P_MORE "" OFF)\nif(P_MORE)\n{FETCHES}\nendif()').check("predict", **ONE)
    assert "P_MORE" not in report.axes and report.complete
    assert any(note.endswith("does not have: P_MORE=ON") for note in report.notes)


def test_options_that_the_budget_leaves_no_time_for_are_unchecked(project, monkeypatch):
    monkeypatch.setattr(inference, "_SHARE_FOR_OPTIONS", 0)
    cmake_project(project, 'option(P_FAST "" OFF)\nif(P_FAST)\nadd_compile_definitions(FAST)\nendif()')
    report = project.check("predict", budget=1000, **ONE)
    assert "the option P_FAST=ON" in [item.what for item in report.unchecked]
    assert (report.exit_code(), report.exit_code(require_complete=False)) == (3, 0)


def test_a_vendor_that_builds_none_of_the_named_files_is_not_asked_further(project, monkeypatch):
    monkeypatch.setattr(Toolbox, "offered", lambda self, family: [CUDA_ID])
    rule = "all:\n\tif command -v nvcc; then nvcc -c a.cu; else hipcc -c b.hip; fi\n"
    project.write({"Makefile": rule, "a.cu": KERNEL, "b.hip": f"#include <hip/hip_runtime.h>\n{KERNEL}"})
    report = everybuild.check(project.root / "b.hip", dry_run=True, arch="sm_80,gfx906")
    assert all(toolkit.startswith("rocm") for toolkit in report.axes["toolkit"])
    assert any(note.startswith("cuda is left out: its default build compiles none") for note in report.notes)


def test_a_warning_that_names_nvcc_does_not_make_a_project_cudas(project):
    project.write({"CMakeLists.txt": "add_compile_options(-Wno-nvcc-compat)", "a.cpp": "#include <hip/hip_runtime.h>"})
    assert vendors_used(session_of(project.settings(sources=["a.cpp"]).root).services.checkout) == {"rocm"}


def test_the_axes_are_those_of_the_projects_own_gpu_code(project):
    lists = """
        project(p CXX)
        option(P_HALF "declared, and never passed on" OFF)
        add_subdirectory(third_party/fmt)
        add_library(p OBJECT kernel.cpp viewer.cpp)
    """
    files = {
        "CMakeLists.txt": HEAD + lists,
        "third_party/fmt/CMakeLists.txt": 'option(FMT_X "" OFF)\nif(FMT_X)\nadd_library(x OBJECT x.cpp)\nendif()\n',
        "third_party/fmt/x.cpp": "",
        "kernel.cpp": "#include <hip/hip_runtime_api.h>\n#ifdef P_HALF\nint half;\n#endif\n",
        "viewer.cpp": "#ifdef IMAGE_NO_PNG\nint plain;\n#endif\n",
    }
    axes = everybuild.matrix(project.write(files).root, toolkit="system", arch="gfx906", all_macros=True).axes
    assert axes.keys() - {"toolkit", "arch", "CMAKE_BUILD_TYPE"} == {"P_HALF"}


def test_an_option_may_choose_the_builds_own_architectures(project, monkeypatch):
    monkeypatch.setitem(load._MOST_CONFIGURES, False, 1)
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p CXX)
        find_package(CUDA REQUIRED)
        option(OLD "" ON)
        if(OLD)
          set(CODES -gencode=arch=compute_35,code=sm_35)
        endif()
        cuda_add_library(p a.cu OPTIONS ${CODES})
    """
    project.write({"CMakeLists.txt": lists, "a.cu": "#if __CUDA_ARCH__ == 800\n#error no\n#endif\n"})
    project.settings(arch=["sm_80", "sm_86", "default"], sources=None, options={"OLD": ["ON", "OFF"]})
    report = project.check("cover")
    assert {finding.condition for finding in report.findings} == {"arch == default and OLD", "arch <= sm_80"}
    assert report.complete and not any("EVERYBUILD" in finding.reproduce for finding in report.findings)


def test_architectures_that_are_only_passed_on_share_their_configures(project, configures, monkeypatch):
    monkeypatch.setitem(load._MOST_CONFIGURES, False, 1)
    lists = """
        target_compile_definitions(p PRIVATE LOWEST=${CMAKE_CUDA_ARCHITECTURES})
        if(CMAKE_CUDA_ARCHITECTURES EQUAL 62)
          target_compile_definitions(p PRIVATE TEGRA)
        endif()
    """
    cmake_project(project, lists).write({"a.cu": "#if LOWEST == 70 || defined(TEGRA)\n#error no\n#endif\n"})
    archs = [f"sm_{n}" for n in (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86)]
    (finding,) = project.settings(arch=archs, sources=None).check("predict").findings
    assert finding.condition == "arch >= sm_62 and arch <= sm_70" and len(configures) <= 5


@pytest.mark.parametrize(
    "test",
    [
        "wide = major > 12 or (major == 12 and minor >= 8)",
        'if nvcc_version >= Version("12.8"):',
        "if cuda_version < (12, 8):",
        'test "$(CUDA_MAJOR)" -eq 12 -a "$(CUDA_MINOR)" -gt 7',
    ],
)
def test_a_version_that_a_build_script_tests_is_a_boundary(test):
    assert list(toolkits._boundaries(test.encode(), is_script=True)) == [(12, 8)]


def test_with_many_boundaries_the_first_toolkit_of_each_upper_side_is_kept():
    offered = [
        f"cuda-{version}" for version in ("12.0", "12.1", "12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.2")
    ]
    chosen, _ = toolkits._handful(list(map(ToolchainId.named, offered)), Counter({(12, 2): 9, (12, 6): 5, (12, 8): 1}))
    assert len(chosen) == 8 and {"cuda-12.2", "cuda-12.6", "cuda-12.8"} <= set(map(str, chosen))
