"""Each rule finds its faults, and keeps quiet on their look-alikes. The real compilers judge both."""

import random
import re

import pytest
from support import CUDA, KERNEL, REPOSITORY, ROCM, place
from test_findings import FAULTS, HIP, HIP_HEADER, SWITCH, linked

from everybuild.rules import RULES, hazards

OLD_AND_NEW = {"arch": ["sm_60", "sm_80"]}
WERROR = {"macros": SWITCH, "sources": ["*.cpp"], "build": {"flags": ["-Xcompiler=-Wall,-Werror"]}}
NEED_A_COMPILER = {"shared memory", "standard", "an instance that is left out", "gcc", "HIP link"}
"""These take types, or lack a name that no configuration has."""


def case(code, settings=None, name="a.cu", **others):
    files = {name: code} | {key.replace("_", "."): text for key, text in others.items()}
    return files, settings or {"macros": SWITCH}


FOUND = {
    "stub and real function": case(
        "#ifdef EXTRA\nint f(int a) { return 0; }\n#endif\nint f(const int b) { return b; }\n"
    ),
    "overloads that an alias makes equal": case(
        "#ifdef EXTRA\ntypedef float real;\n#else\ntypedef double real;\n#endif\nvoid f(float) {}\nvoid f(real) {}\n"
    ),
    "defined by a macro": case("#define MAKE(n) int get_##n() { return 1; }\nMAKE(a)\n#ifdef EXTRA\nMAKE(a)\n#endif\n"),
    "local defined twice": case("void f() {\n#ifdef EXTRA\n  int n = 1;\n#endif\n  int n = 2;\n}\n"),
    "true in the host pass": case(
        "#if defined(EXTRA) && __CUDA_ARCH__ < 600\n"
        "__device__ double atomicAdd(double *a, double b) { return b; }\n#endif\n"
    ),
    "a polyfill spelled with the toolkit's alias": case(
        "#include <cuda_fp16.h>\n#ifdef EXTRA\n"
        "__device__ unsigned __hgt2_mask(const half2 a, const half2 b) { return 0; }\n#endif\n"
    ),
    "result type": case("int size();\n#ifdef EXTRA\nlong size();\n#endif\n"),
    "execution space": case("void fill(int *);\n#ifdef EXTRA\n__global__ void fill(int *) {}\n#endif\n"),
    "exception specification": case("void f();\n#ifdef EXTRA\nvoid f() noexcept {}\n#endif\n"),
    "local with a common name": case("int f() {\n#ifdef EXTRA\n  int count = 1;\n#endif\n  return count;\n}\n"),
    "member": case("struct S {\n#ifdef EXTRA\n  int voxels;\n#endif\n};\nint f(S *s) { return s->voxels; }\n"),
    "macro": case("#ifdef EXTRA\n#define LANES 32\n#endif\nint lanes = LANES;\n"),
    "a rename that missed a branch": case(
        "struct pool {};\nvoid f() {\n  pool a;\n#ifdef EXTRA\n  old_pool b;\n#endif\n}\n"
    ),
    "removed member": case("int f(cudaDeviceProp p) { return p.clockRate; }\n", {"toolkit": [CUDA, "cuda-13.0"]}),
    "intrinsic in an instance": case(
        "template <class T> __global__ void k(T *x) { *x = __reduce_add_sync(~0u, *x); }\n"
        "template __global__ void k(int *);\n",
        OLD_AND_NEW,
    ),
    "CUDA name under HIP": case(
        f"#ifdef __HIP__\n{HIP_HEADER}#endif\n__global__ void k() {{ __syncwarp(); }}\n",
        {"toolkit": [CUDA, ROCM], "arch": ["sm_80", "gfx90a"]},
    ),
    "number of arguments": case(
        "#ifdef EXTRA\nvoid blur(int, int);\n#else\nvoid blur(int);\n#endif\nvoid g() { blur(1); }\n"
    ),
    "a toolkit's new parameter": case(
        "#include <cuda.h>\nvoid f(CUcontext *c) { cuCtxCreate(c, 0, 0); }\n", {"toolkit": [CUDA, "cuda-13.0"]}
    ),
    "an intrinsic that is one instruction": case(
        "__global__ void k() { cudaGridDependencySynchronize(); }\n",
        {"toolkit": ["cuda-13.0"], "arch": ["sm_80", "sm_90"]},
    ),
    "an int where a toolkit wants a struct": case(
        "void f(void *p, int device) { cudaMemAdvise(p, 8, cudaMemAdviseSetReadMostly, device); }\n",
        {"toolkit": [CUDA, "cuda-13.0"]},
    ),
    "AMD assembly": case(
        HIP_HEADER + '__global__ void k(int *x) { asm volatile("v_dot4_i32_i8 %0, %0, %0, %0" : "+v"(*x)); }\n',
        HIP | {"arch": ["gfx900", "gfx906"]},
    ),
    "stray directive": case("int x;\n#endif\n"),
    "unused alias": case(
        "int f() {\n  using wide = long;\n#ifdef EXTRA\n  return wide(1);\n#endif\n  return 0;\n}\n", WERROR, "a.cpp"
    ),
    "unused function": case(
        "static int one() { return 1; }\n#ifdef EXTRA\nint f() { return one(); }\n#endif\n", WERROR, "a.cpp"
    ),
    "device call across units": case(
        "__device__ int far();\n__global__ void k(int *x) {\n#ifdef EXTRA\n  *x = far();\n#endif\n}\n",
        b_cu="__device__ int far() { return 1; }\n",
    ),
    "explicit instance": case(
        "template <int N> void run();\nvoid f() { run<8>(); }\n",
        linked(),
        b_cu="template <int N> void run() {}\ntemplate void run<4>();\n#ifdef EXTRA\ntemplate void run<8>();\n#endif\n",
    ),
}

QUIET = {
    "exclusive branches": case("#ifdef EXTRA\nint f() { return 0; }\n#else\nint f() { return 1; }\n#endif\n"),
    "overloads and scopes": case("""
        struct S { int f() { return 0; } int f() const { return 1; } };
        namespace a { int f(int) { return 0; } }
        int f(long) { return 0; }
        #ifdef EXTRA
        int f(int) { return 0; }
        template <class T> int f(T) { return 0; }
        template <> int f<char>(char) { return 0; }
        #endif
        """),
    "overloading on the execution space": case(
        HIP_HEADER + "int f() { return 0; }\n#ifdef EXTRA\n__device__ int f() { return 1; }\n#endif\n",
        HIP | {"macros": SWITCH},
    ),
    "C linkage first": case('extern "C" void f(int);\n#ifdef EXTRA\nvoid f(int);\nextern "C" void f(int);\n#endif\n'),
    "locals in their own braces": case(
        "void f(int n) {\n  { int m = n; }\n#ifdef EXTRA\n  { int m = n; }\n  int m;\n#endif\n}\n"
    ),
    "a head in each branch": case(
        "#ifdef EXTRA\nint f(int n, int m) {\n#else\nint f(int n) {\n  int m = 0;\n#endif\n  return n + m;\n}\n"
    ),
    "a parameter in a branch": case(
        "int f(int n\n#ifdef EXTRA\n, int m\n#endif\n) { return n; }\nint g() { return f(1\n"
        "#ifdef EXTRA\n, 2\n#endif\n); }\n"
    ),
    "declared in many ways": case("""
        #ifdef EXTRA
        int first, second, third, fourth, fifth, sixth;
        #endif
        struct Pair { int a, b; };
        int f(Pair pair) {
          auto [first, b] = pair;
          int c = 0, second = b;
          enum { third = 3 };
          auto add = [fourth = 1](Pair &fifth) { return fourth + fifth.a; };
          for (const Pair *sixth = &pair; sixth; sixth = nullptr) c += sixth->a;
          return first + second + third + add(pair) + c;
        }
        """),
    "a polyfill with the right guard": case(
        "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 610\n"
        "__device__ int __dp4a(int, int, int) { return 0; }\n#endif\n"
        "__global__ void k(int *x) { *x = __dp4a(*x, *x, 0); }\n",
        OLD_AND_NEW,
    ),
    "names that stand only under a guard": case("""
        #define FIELD(n) int field_##n;
        FIELD(width)
        struct Pair { int a, b; };
        int f(Pair pair) {
        #ifdef EXTRA
          auto [lone_first, lone_second] = pair;
          auto twice = [](Pair lone_pair) { return lone_pair.a; };
          if (lone_first) goto lone_label;
          field_width = twice(pair) + lone_second;
          lone_label:
        #endif
          return 0;
        }
        """),
    "a macro that drops its argument": case(
        "#ifdef EXTRA\nint level;\n#define LOG(x) (x)\n#else\n#define LOG(x) 0\n#endif\n"
        "int f() { return LOG(level); }\n"
    ),
    "enumerators from a file": case(
        'enum Colour {\n#include "list.h"\n};\n#ifdef EXTRA\nnamespace n { int red; }\n#endif\nint x = red;\n',
        list_h="red, green\n",
    ),
    "names that HIP's macros make": case(
        f"#ifdef __HIP__\n{HIP_HEADER}#endif\n"
        "__global__ void k(float2 *x, uint4 *y) { *x = make_float2(y->x, warpSize); }\n",
        {"toolkit": [CUDA, ROCM], "arch": ["sm_80", "gfx90a"]},
    ),
    "default arguments": case(
        "#ifdef EXTRA\nvoid blur(int, int = 0);\n#else\nvoid blur(int);\n#endif\nvoid g() { blur(1); }\n"
    ),
    "code that is never generated": case(
        """
        __device__ inline void idle() { asm volatile("cp.async.wait_all;"); }
        __device__ inline void wait() { asm volatile("cp.async.wait_all;"); }
        template <class T> __device__ T sum(T x) { return __reduce_add_sync(~0u, x); }
        template <bool New> __global__ void k(int *x) {
          if constexpr (New) *x = sum(*x);
          if (New) wait();
        }
        template __global__ void k<false>(int *);
        """,
        OLD_AND_NEW,
    ),
    "a template that the device pass never parses": case(
        "#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800\nusing wide = long;\n#endif\n"
        "template <class T> __device__ T f(T x) { wide y = x; return y; }\n",
        OLD_AND_NEW,
    ),
    "braces that two conditionals share": case(
        "void f(int x) {\n#ifdef EXTRA\nif (x) {\n#endif\n#ifdef EXTRA\n}\n#endif\n}\n"
    ),
    "unused, but no error": case("int f() {\n  int n = 1;\n#ifdef EXTRA\n  return n;\n#endif\n  return 0;\n}\n"),
    "unused on purpose": case(
        "struct Lock { Lock(); };\nint f() {\n  [[maybe_unused]] int n = 1;\n  Lock lock;\n"
        "#ifdef EXTRA\n  (void)lock;\n  return n;\n#endif\n  return 0;\n}\n",
        WERROR,
        "a.cpp",
    ),
    "definitions that a header may hold": case(
        '#include "h.h"\n',
        linked(),
        b_cu='#ifdef EXTRA\n#include "h.h"\n#endif\n',
        h_h="static __global__ void a() {}\ninline int b();\nint b() { return 0; }\nconst int c = 1;\n"
        "__device__ int d;\n"
        "struct E { int f() { return 0; } };\ntemplate <class T> T g;\nnamespace { int h; }\n",
    ),
    "a call that is never generated": case(
        "void far();\ninline void idle() { far(); }\nusing T = decltype(far());\n",
        linked(),
        b_cu="#ifdef EXTRA\nvoid far() {}\n#endif\n",
    ),
}


@pytest.mark.parametrize(("files", "settings"), FOUND.values(), ids=FOUND)
def test_a_prediction_is_what_the_compiler_then_finds(project, files, settings):
    report = project.write(files).settings(**settings).check("predict")
    (predicted,) = report.findings
    assert (predicted.proof, predicted.extent, report.work.compiler_runs) == ("predicted", "estimated", 0)
    assert predicted.condition == project.finding().condition


@pytest.mark.parametrize("name", [name for name in FAULTS if name not in NEED_A_COMPILER])
def test_the_faults_that_the_compilers_confirm_are_predicted(project, name):
    fault = FAULTS[name]
    findings = project.write(fault.files).settings(**fault.settings).check("predict").findings
    assert [(finding.kind, finding.condition) for finding in findings] == [(fault.kind, fault.condition)]


@pytest.mark.parametrize(("files", "settings"), QUIET.values(), ids=QUIET)
def test_a_look_alike_builds_and_raises_no_alarm(project, files, settings):
    assert project.write(files).settings(**settings).check("predict").findings == ()
    report = project.check()
    assert report.complete and not report.findings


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
    assert report.plan.runs == {"a.cu": 1}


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


def test_with_no_build_system_the_folder_is_read(project):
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


@pytest.mark.parametrize("seed", range(3))
def test_mangled_code_never_breaks_a_prediction(project, seed):
    chance = random.Random(seed)
    words = re.findall(r"#.*\n|\w+|\S", "\n".join(files["a.cu"] for files, _ in QUIET.values() if "a.cu" in files))
    words = [word for word in words if not word.startswith("#")] + ["\n#ifdef EXTRA\n{\n#endif\n", "operator", "<<<"]
    for number in range(60):
        start = chance.randrange(len(words))
        kept = [chance.choice(words) if chance.random() < 0.1 else word for word in words[start : start + 150]]
        project.write({f"unit{number}.cpp": " ".join(kept)})
    report = project.settings(**WERROR).check("predict")
    assert report.stopped is None and all(finding.proof == "predicted" for finding in report.findings)
