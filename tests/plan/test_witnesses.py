"""The builds that decide suspects: where they are made, how much they take, and how they are counted."""

import pytest
from support import CUDA, HEAD, KERNEL, place

BELOW_80 = (
    "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800\nint twice() { return 0; }\n#endif\nint twice() { return 1; }\n"
)
HALVES = "#include <cuda_fp16.h>\n__device__ half2 f(half2 a) { return __hfma2(a, a, a); }\n"
BYSTANDERS = {f"other{n}.cpp": f"int other{n}() {{ return {n}; }}\n" for n in range(4)}


def test_two_faults_of_one_file_get_a_witness_each(project):
    project.write({"a.cu": HALVES + BELOW_80}).settings(["cuda-12.1"], ["sm_50", "sm_70", "sm_80"])
    found = {(f.kind, f.witness["arch"], f.condition) for f in project.check("quick").findings}
    assert found == {("undeclared", "sm_50", "arch <= sm_50"), ("redefinition", "sm_70", "arch <= sm_70")}


def test_a_witness_is_not_built_where_a_header_is_missing(project):
    lacking = "#if CUDART_VERSION < 13000\n#include <cusparseLt.h>\n#endif\n"
    report = (
        project.write({"a.cu": lacking + BELOW_80}).settings([CUDA, "cuda-13.0"], ["sm_75", "sm_80"]).check("quick")
    )
    assert [(f.kind, f.witness["toolkit"]) for f in report.findings] == [("redefinition", "cuda-13.0")]


def test_a_name_that_two_files_lack_is_confirmed_in_both(project):
    use = '#include "types.h"\nsmall {};\n'
    project.write(
        {"types.h": "#ifdef SMALL\nusing small = char;\n#endif\n", "a.cu": use.format("a"), "b.cu": use.format("b")}
    )
    finding = project.settings(macros={"SMALL": [False, True]}).finding(depth="quick")
    assert {"a.cu:2", "b.cu:2"} <= set(map(place, [finding.location, *finding.related]))


def linked(project, thresholds, files, more=""):
    thresholds(linked_whole_up_to=3)
    lists = f"""
        project(p CXX CUDA)
        option(FAST "" ON)
        add_library(rest STATIC {" ".join(BYSTANDERS)})
        add_executable(app main.cpp user.cpp kernel.cu)
        target_link_libraries(app rest)
        {more}
    """
    main = "int use(), other0();\nint main() { return use() + other0(); }\n"
    project.write({"CMakeLists.txt": HEAD + lists, "main.cpp": main, "kernel.cu": KERNEL, **BYSTANDERS, **files})
    return project.settings(sources=None, options={"FAST": ["ON", "OFF"]}).check("quick", cache=False)


USER = {
    "user.cpp": "int other1();\nint fast();\nint use() { return other1() + fast(); }\n",
    "fast.cpp": "int fast() { return 1; }\n",
}
OPTIONAL = "if(FAST)\ntarget_sources(rest PRIVATE fast.cpp)\nendif()\n"


def test_a_missing_symbol_of_a_large_link_is_confirmed_without_building_the_rest(project, thresholds):
    report = linked(project, thresholds, USER, OPTIONAL)
    (finding,) = report.findings
    assert (finding.kind, finding.subject, finding.condition) == ("undefined-symbol", "fast()", "not FAST")
    assert finding.confirmed_by.endswith("on the objects that name fast") and not finding.related[-1].note.startswith(
        "also"
    )
    assert (report.plan.compiles, report.work.finished_runs) == (2, 3)  # one file for each command, and this link
    assert "undefined reference to `fast()'" in project.shell(finding.reproduce).stdout


def test_a_definition_that_the_reading_missed_clears_the_suspect(project, thresholds):
    hidden = {"other2.cpp": "int (fast)() { return 2; }\n"}
    report = linked(project, thresholds, USER | hidden, OPTIONAL)
    assert not report.findings and report.complete
    assert (report.work.suspects.refuted, report.work.suspects.refuted_predictions) == (1, 1)


@pytest.mark.parametrize("more", ["", "target_link_options(app PRIVATE -Wl,--gc-sections)"])
def test_a_symbol_that_two_objects_of_a_large_link_define_is_confirmed(project, thresholds, more):
    files = {"user.cpp": "int use() { return 1; }\n", "fast.cpp": "int use() { return 2; }\n"}
    report = linked(project, thresholds, files, f"if(FAST)\ntarget_sources(app PRIVATE fast.cpp)\nendif()\n{more}")
    assert [(f.kind, f.condition) for f in report.findings] == [("duplicate-symbol", "FAST")]


def test_where_a_part_of_a_link_decides_nothing_the_whole_is_linked(project, thresholds):
    (finding,) = linked(
        project, thresholds, USER, OPTIONAL + "target_link_options(app PRIVATE -Wl,--gc-sections)"
    ).findings
    assert finding.subject == "fast()" and "objects that name" not in finding.confirmed_by


def test_suspects_that_build_are_counted(project):
    gated = """
        template <int N> __global__ void wait() { if constexpr (N > 1) asm("cp.async.wait_all;"); }
        template __global__ void wait<1>();
    """
    project.write({"a.cu": BELOW_80, "b.cu": gated}).settings(arch=["sm_75", "sm_80"])
    suspects = project.check("quick").work.suspects
    assert (suspects.raised, suspects.tried, suspects.refuted, suspects.refuted_predictions) == (2, 2, 1, 0)
    assert "2 suspects: the compiler tried 2, and cleared 1." in project.run("check", "--depth", "quick").stdout
