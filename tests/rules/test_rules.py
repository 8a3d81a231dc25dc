"""What prediction does beyond single cases: `quick`, missing headers, hazards and the manual."""

import re

import pytest
from support import CUDA, KERNEL, REPOSITORY, place

from everybuild.rules import RULES, hazards

SWITCH = {"EXTRA": [False, True]}
OLD_AND_NEW = {"arch": ["sm_60", "sm_80"]}


def test_quick_confirms_what_is_real_and_drops_the_rest(project):
    code = """
        template <class T> __device__ T sum(T x) { return __reduce_add_sync(~0u, x); }
        template <class T> __device__ T dot(T x) { return __dp4a(x, x, 0); }
        template <bool Yes> __global__ void k(int *x) {
          if constexpr (Yes) *x = sum(*x); else *x = dot(*x);
        }
        template __global__ void k<false>(int *);
        """
    project.write({"a.cu": code}).settings(arch=["sm_60", "sm_75", "sm_80"])
    assert project.check("predict").findings == ()
    assert [(f.proof, f.subject) for f in project.check("quick").findings] == [("confirmed", "__dp4a")]


def test_quick_builds_one_witness_and_keeps_the_predicted_reach(project):
    code = "__global__ void k(int *x) { *x = __reduce_add_sync(~0u, *x); }\n"
    report = project.write({"a.cu": code, "b.cu": KERNEL}).settings(arch=["sm_60", "sm_75", "sm_80"]).check("quick")
    (finding,) = report.findings
    assert (finding.proof, finding.extent, finding.condition) == ("confirmed", "estimated", "arch <= sm_75")
    assert report.plan.runs == {"a.cu": 1, "b.cu": 1}  # the second stands for all files with its command


def test_prediction_goes_on_without_a_third_party_header(project):
    code = "#include <torch/all.h>\nTORCH_LIBRARY(ops, m) { m.def(f); }\n"
    code += "#ifdef EXTRA\ntorch::Tensor f(torch::Tensor &a) { return a; }\n#endif\n"
    code += "torch::Tensor f(torch::Tensor &b) { return b; }\n"
    report = project.write({"a.cu": code}).settings(macros=SWITCH).check("predict")
    assert [(f.kind, f.condition) for f in report.findings] == [("redefinition", "EXTRA")]
    assert "install torch" in report.unchecked[0].why


def test_a_guard_that_a_missing_header_may_decide_raises_no_alarm(project):
    code = '#include "config.h"\n#if !HAVE_SYNC\n__global__ void k(int *x) { *x = __shfl(*x, 0); }\n#endif\n'
    report = project.write({"a.cu": code}).settings(**OLD_AND_NEW).check("predict")
    assert (report.findings, report.exit_code()) == ((), 3)


@pytest.mark.parametrize("depth", ["predict", "exact"])
def test_angle_brackets_do_not_find_a_header_beside_the_file(project, depth):
    report = project.write({"a.cu": "#include <near.h>\n", "near.h": ""}).settings().check(depth)
    assert not report.findings and "add its directory to flags" in report.unchecked[0].why


def test_hazards_do_not_change_the_exit_code(project):
    files = {
        "k.cuh": f"namespace {{\n{KERNEL}}}\n",
        "a.cu": '#include "k.cuh"\n#if CUDA_VERSION >= 12000\n#endif\n#if __CUDA_ARCH__ >= 900\nint hopper;\n#endif\n',
    }
    report = project.write(files).settings().check("predict")
    assert report.exit_code() == 0
    assert [(hazard.kind, place(hazard.location)) for hazard in report.hazards] == [
        ("version-macro", "a.cu:2"),
        ("kernel-in-header", "k.cuh:2"),
        ("dead-branch", "a.cu:4"),
    ]


def test_a_shared_library_that_links_but_does_not_load(project):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\nadd_library(p SHARED a.cpp)\n"
    lists += "if(FAST)\ntarget_sources(p PRIVATE fast.cpp)\nendif()\n"
    files = {"CMakeLists.txt": lists, "a.cpp": "void fast();\nvoid run() { fast(); }\n", "fast.cpp": "void fast() {}\n"}
    report = project.write(files).settings(sources=None, options={"FAST": ["OFF", "ON"]}).check()
    (hazard,) = report.hazards
    assert (report.exit_code(), hazard.kind) == (0, "fails-to-load") and "when not FAST" in hazard.message


def test_with_no_build_system_the_directory_is_read(project):
    files = {
        "CMakeLists.txt": 'message(FATAL_ERROR "this must not run")\n',
        "lib/include/lib/config.h": "#ifndef TILE\n#define TILE 8\n#endif\n#ifdef WITH_WIDE\n"
        "using wide = long;\n#endif\n",
        "lib/util/math.h": "#error not the system's\n",
        "src/a.cu": '#include <math.h>\n#include "lib/config.h"\n#include "part.cu"\n'
        "#if defined(_WIN32) || defined(USE_ROCM) || LIMIT > 2\n#error elsewhere\n#endif\n",
        "src/amd.hip": "#error only for ROCm\n",
        "src/part.cu": "#ifdef WITH_SUMS\nwide total;\n#endif\n",
    }
    report = project.write(files).check("quick", build_system="none", toolkit=CUDA, arch="sm_80")
    assert list(report.axes) == ["toolkit", "arch", "WITH_SUMS", "WITH_WIDE", "NDEBUG"]
    assert [(f.proof, f.condition, f.units) for f in report.findings] == [
        ("confirmed", "WITH_SUMS and not WITH_WIDE", ("src/a.cu",))
    ]


def test_the_manual_holds_each_rules_explanation():
    manual = " ".join((REPOSITORY / "docs/rules.md").read_text().split())
    assert re.findall(r"## `([\w-]+)`", manual) == [rule.KIND for rule in RULES]
    for rule in (*RULES, hazards):
        assert " ".join(rule.__doc__.split()) in manual, "run `make docs`"
