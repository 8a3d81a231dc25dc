"""Each kind of fault, through the real tools: its kind, its place, its condition and its reproduce command."""

import re
from dataclasses import dataclass, field

import pytest
from support import CUDA, KERNEL, ROCM, place

SWITCH = {"EXTRA": [False, True]}
HIP = {"toolkit": [ROCM], "arch": ["gfx90a"]}
HIP_HEADER = "#include <hip/hip_runtime.h>\n"


@dataclass
class Fault:
    """The line with `// expect` is where the finding must lie."""

    kind: str
    condition: str
    shows: str
    files: dict
    settings: dict = field(default_factory=lambda: {"macros": SWITCH})


def linked(linker=None, **more):
    return {"macros": SWITCH, "build": {"link": "shared"}} | ({"linker": linker} if linker else {}) | more


FAULTS = {
    "polyfill": Fault(
        "redefinition",
        "toolkit >= cuda-12.2 and arch <= sm_52",
        "already been defined",
        {
            "a.cu": """
                #include <cuda_fp16.h>
                #if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 530
                __device__ __half operator-(const __half &a, const __half &b) { return a; } // expect
                __device__ __half operator*(const __half &a, const __half &b) { return a; }
                #endif
                """
        },
        {"toolkit": ["cuda-12.0", CUDA], "arch": ["sm_52", "sm_60"]},
    ),
    "defined before the toolkit's": Fault(
        "redefinition",
        "EXTRA",
        "__half",
        {"a.cu": "#ifdef EXTRA\nstruct __half { short bits; }; // expect\n#endif\n#include <cuda_fp16.h>\n"},
    ),
    "linkage": Fault(
        "conflicting-declaration",
        "EXTRA",
        "linkage specification",
        {"a.cu": 'void trap(int);\n#ifdef EXTRA\nextern "C" void trap(int); // expect\n#endif\n'},
    ),
    "one header, two units": Fault(
        "undeclared",
        "arch <= sm_60",
        "__dp4a",
        {
            "dot.cuh": "__device__ inline int dot(int a) { return __dp4a(a, a, 0); } // expect\n",
            "a.cu": '#include "dot.cuh"\n',
            "b.cu": '#include "dot.cuh"\n',
        },
        {"arch": ["sm_52", "sm_60", "sm_61"]},
    ),
    "error in a toolkit header": Fault(
        "static-error",
        "arch <= sm_60",
        "sm_70",
        {"a.cu": '#include "sync.cuh"\n', "sync.cuh": "#include <cuda/barrier> // expect\n"},
        {"arch": ["sm_60", "sm_70"]},
    ),
    "overload": Fault(
        "no-matching-overload",
        "arch <= sm_52",
        "atomicAdd",
        {"a.cu": "__global__ void add(double *sum) {\n  atomicAdd(sum, 1.0); // expect\n}\n"},
        {"arch": ["sm_52", "sm_60"]},
    ),
    "header of a newer toolkit": Fault(
        "missing-include",
        "toolkit <= cuda-12.2",
        "cuda_fp4.h",
        {"a.cu": "#include <cuda_fp4.h> // expect\n"},
        {"toolkit": [CUDA, "cuda-13.0"]},
    ),
    "inline PTX": Fault(
        "unsupported-instruction",
        "arch <= sm_75",
        "redux",
        {
            "a.cu": r"""
                __device__ unsigned sum(unsigned x) {
                  asm volatile("{\n\tredux.sync.add.u32 %0, %0, -1;\n}" : "+r"(x)); // expect
                  return x;
                }
                __global__ void total(unsigned *x) { *x = sum(*x); }
                """
        },
        {"arch": ["sm_75", "sm_80"]},
    ),
    "shared memory": Fault(
        "resource-limit",
        "TILE == 65536",
        "too much shared data",
        {
            "a.cu": """
                namespace grid {
                template <int N> __global__ void step(float *x) { // expect
                  __shared__ float tile[N];
                  tile[threadIdx.x] = *x; __syncthreads(); *x = tile[int(*x)];
                }
                template __global__ void step<TILE>(float *);
                }
                """
        },
        {"macros": {"TILE": [32, 65536]}},
    ),
    "brace in one branch": Fault(
        "unbalanced",
        "not EXTRA",
        "expected",
        {"a.cu": "void f(int x) {\n  if (x) {\n#ifdef EXTRA\n  }\n#endif\n}\nvoid g() {} // expect\n"},
    ),
    "unused under -Werror": Fault(
        "unused",
        "not EXTRA",
        "never referenced",
        {"a.cu": "int f() {\n  int spare = 1; // expect\n#ifdef EXTRA\n  return spare;\n#endif\n  return 0;\n}\n"},
        {"macros": SWITCH, "build": {"flags": ["-Werror=all-warnings"]}},
    ),
    "gcc": Fault(
        "undeclared",
        "EXTRA",
        "was not declared",
        {"a.cpp": "#ifdef EXTRA\nint f() { return gone(); } // expect\n#endif\n"},
        {"macros": SWITCH, "sources": ["*.cpp"]},
    ),
    "a kernel in a header": Fault(
        "duplicate-symbol",
        "EXTRA",
        "fill",
        {
            "fill.cuh": f"#pragma once\n{KERNEL.strip()} // expect\n",
            "a.cu": '#include "fill.cuh"\nvoid run(int *x) { fill<<<1, 1>>>(x); }\n',
            "b.cu": '#ifdef EXTRA\n#include "fill.cuh"\n#endif\n',
        },
        linked(["bfd", "lld", "mold"]),
    ),
    "an instance that is left out": Fault(
        "undefined-symbol",
        "not EXTRA",
        "scale",
        {
            "a.cu": """
                template <class T> void scale(T *);
                void run(float *x, double *y) {
                  scale<float>(x);
                  scale<double>(y); // expect
                }
                """,
            "b.cu": """
                template <class T> void scale(T *) {}
                template void scale(float *);
                #ifdef EXTRA
                template void scale(double *);
                #endif
                """,
        },
        linked(["bfd", "lld", "mold"]),
    ),
    "nvlink": Fault(
        "undefined-symbol",
        "not EXTRA",
        "helper",
        {
            "a.cu": "__device__ int helper();\n__global__ void use(int *x) {\n  *x = helper(); // expect\n}\n",
            "b.cu": "#ifdef EXTRA\n__device__ int helper() { return 1; }\n#endif\n",
        },
        linked(build={"link": "shared", "flags": ["-rdc=true"]}),
    ),
    "HIP builtin": Fault(
        "unsupported-instruction",
        "arch <= gfx900",
        "dot1-insts",
        {"a.cu": HIP_HEADER + "__global__ void dot(int *x) { *x = __builtin_amdgcn_sdot4(*x, *x, 0, 0); } // expect\n"},
        HIP | {"arch": ["gfx900", "gfx906"]},
    ),
    "HIP link": Fault(
        "undefined-symbol",
        "EXTRA",
        "absent",
        {"a.cu": "void absent();\n#ifdef EXTRA\nvoid run() { absent(); } // expect\n#endif\n"},
        linked(**HIP),
    ),
    "standard": Fault(
        "other",
        "std <= c++14",
        "error",
        {"a.cpp": "template <auto N> struct Size {}; // expect\n"},
        {"std": ["c++14", "c++17"], "sources": ["*.cpp"]},
    ),
    "flag sets": Fault(
        "undeclared",
        "library == 1.0",
        "added",
        {
            "old/lib.h": "",
            "new/lib.h": "void added();\n",
            "a.cu": "#include <lib.h>\nvoid f() { added(); } // expect\n",
        },
        {"flags": {"library": {"1.0": ["-Iold"], "2.0": ["-Inew"]}}},
    ),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_fault_is_one_exact_finding(project, fault):
    project.write(fault.files).settings(**fault.settings)
    before = project.contents()
    finding = project.finding()
    (expected,) = (
        f"{name}:{number}"
        for name in fault.files
        for number, line in enumerate((project.root / name).read_text().splitlines(), 1)
        if line.endswith("// expect")
    )
    assert (finding.kind, place(finding.location), finding.condition) == (fault.kind, expected, fault.condition)
    assert (finding.proof, finding.extent) == ("confirmed", "proven")
    assert finding.builds_with
    shown = project.shell(finding.reproduce)
    assert shown.returncode and fault.shows in shown.stdout
    assert project.contents() == before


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
    findings = project.write({"a.cu": code}).settings(**linked()).check().findings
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
