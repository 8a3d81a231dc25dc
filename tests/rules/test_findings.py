"""Findings from the real compilers: their notes, and how several errors are told apart."""

import re

from support import KERNEL, ROCM

SWITCH = {"EXTRA": [False, True]}
HIP = {"toolkit": [ROCM], "arch": ["gfx90a"]}


def test_the_guard_and_what_sets_its_macro_are_named(project):
    code = """
        #if __CUDA_ARCH__ >= 750
        #define HAS_REDUCE
        #endif
        __global__ void total(int *x) {
        #ifdef HAS_REDUCE
          *x = __reduce_add_sync(~0u, *x);
        #endif
        }
        """
    finding = project.write({"a.cu": code}).settings(arch=["sm_70", "sm_75", "sm_80"]).finding()
    assert [(note.line, note.note) for note in finding.related] == [
        (5, "true in device code when arch >= sm_75"),
        (2, "defines HAS_REDUCE"),
        (1, "true in device code when arch >= sm_75"),
    ]
    assert finding.condition == "arch == sm_75"
    assert finding.fails_in == ({"arch": ["sm_75"]},)


def test_two_causes_in_one_file_each_get_their_own_condition(project):
    code = "__global__ void k(int *x) {\n  *x = __reduce_add_sync(~0u, *x);\n  *x = __dp4a(*x, *x, 0);\n}\n"
    report = project.write({"a.cu": code}).settings(arch=["sm_60", "sm_70", "sm_80"]).check()
    assert [(f.location.line, f.condition) for f in report.findings] == [(2, "arch <= sm_70"), (3, "arch <= sm_60")]


def test_the_aftermath_of_an_error_is_no_finding(project):
    code = "#ifdef EXTRA\nusing wide = long;\n#endif\nwide total;\nwide twice(wide x) { return x + total; }\n"
    assert project.write({"a.cu": code}).settings(macros=SWITCH).finding().location.line == 4


def test_a_host_error_does_not_hide_a_device_error(project):
    code = "#ifdef __CUDA_ARCH__\nint a = only_device;\n#else\nint b = only_host;\n#endif\n"
    findings = project.write({"a.cu": code}).settings().check().findings
    assert [finding.subject for finding in findings] == ["only_device", "only_host"]
    assert all(finding.subject in project.shell(finding.reproduce).stdout for finding in findings)


def test_a_finding_that_another_hides_is_not_called_proven(project):
    code = "void absent();\nvoid run() { absent(); }\n#ifdef EXTRA\n#error no\n#endif\n"
    findings = project.write({"a.cu": code}).settings(macros=SWITCH, build={"link": "shared"}).check().findings
    assert [(f.kind, f.extent) for f in findings] == [("static-error", "proven"), ("undefined-symbol", "estimated")]


def test_warnings_that_depend_on_macros_raise_no_alarm(project):
    """Given its own preprocessed text, clang would warn of the doubled parentheses."""
    code = "#define SAME(a, b) ((a) == (b))\nint f(int x) { if (SAME(x, 1)) return 1; return 0; }\n"
    report = project.write({"a.cu": code}).settings(**HIP, build={"flags": ["-Wall", "-Werror"]}).check()
    assert report.complete and not report.findings


def test_architectures_share_the_host_front_end(project, empty_cache):
    project.write({"a.cu": KERNEL}).settings(arch=["sm_70"])
    first = project.check().work.compiler_runs
    assert project.check(arch="sm_80").work.compiler_runs == first - 1


def test_a_pass_that_two_architectures_share_under_different_file_names(project):
    report = project.write({"a.cu": KERNEL}).settings(arch=["sm_90a", "sm_90"]).check(jobs=1)
    assert report.complete and not report.findings


def test_lists_of_architectures_and_the_default(project):
    code = "__global__ void k(int *x) { *x = __dp4a(*x, *x, 0); }\n"
    finding = project.write({"a.cu": code}).settings(arch=["sm_70+sm_80", "SM_60+sm_80", "default"]).finding()
    assert finding.fails_in == ({"arch": ["SM_60+sm_80", "default"]},)
    assert re.search("compute_60.*compute_80", finding.reproduce)
