"""Each migration knows its error, and its example is ported as the manual shows."""

import io
import re

import pytest
from support import CUDA, REPOSITORY, Workspace

import everybuild
from everybuild.fix.patterns import rewritten
from everybuild.migrations import known_migrations, migration_for
from everybuild.preprocessor.providers import headers_declaring

NEW = "cuda-13.0"
CODE = {
    "cccl-namespace-macros": "_LIBCUDACXX_BEGIN_NAMESPACE_STD",
    "host-headers": "/usr/include/c++/11/bits/std_function.h",
    "msvc-32-bit": "include/cuda_fp16.hpp",
    "nvcc-dependent-typename": "using T = typename decltype(x)::type;",
    "pybind11-cast": "include/pybind11/cast.h",
    "thrust-tuple": "cuda::std::tuple_size<Zip>::value",
    "torch-autograd-msvc": "torch/csrc/dynamo/compiled_autograd.h",
    "torch-boxing": "ATen/core/boxing/impl/boxing.h",
    "torch-no-gpu": "arch_list[-1]",
    "wavefront-size": "constexpr int kLanes = warpSize;",
}


def each(migrations):
    return pytest.mark.parametrize("migration", migrations, ids=lambda migration: migration.name)


def example_project(project, example):
    project.write(example.others)
    (project.root / example.file).write_text(example.before)
    toolkits = example.toolkits or ([NEW] if example.torch else [CUDA, NEW])
    flags = [*example.flags, *(["-std=c++17"] if example.torch else [])]
    matrix = {"packages": {"torch": ["2.9"]}} if example.torch else {}
    sources = ["a.cu"] if example.file == "a.cu" else None
    return project.settings(toolkits, [example.arch], build={"flags": flags}, sources=sources, **matrix)


@each([migration for migration in known_migrations() if migration.example])
def test_an_example_fails_and_its_port_builds(project, migration):
    repair = everybuild.fix(example_project(project, migration.example).root, apply=True, depth="exact")
    assert repair.applied and repair.complete and not repair.unfixed
    assert migration.name in {finding.migration.name for finding in repair.fixes[0].findings if finding.migration}
    assert (project.root / migration.example.file).read_text() == migration.example.after


@each([migration for migration in known_migrations() if "undeclared" not in migration.kinds or migration.names])
def test_one_pasted_line_gives_the_cause(tmp_path, migration):
    line = f"error: {migration.error}\n    {CODE.get(migration.name, '')}\n"
    line = f"a.cu(3): {line}" if migration.name in CODE or migration.near else line
    log = everybuild.explain(io.BufferedReader(io.BytesIO(line.encode())), tmp_path, dry_run=True).log
    (error,) = log.steps[0].errors
    assert migration_for(error.kind, error.subject, error.message, error.excerpt) is migration


@pytest.mark.parametrize(
    ("kind", "subject", "message", "code"),
    [
        ("undeclared", "Sum", 'identifier "Sum" is undefined', "return Sum(a, b);"),
        ("no-matching-overload", "", "too few arguments in function call", "launch(a);"),
        ("missing-include", "nvtx3/nvToolsExt.h", "nvtx3/nvToolsExt.h: No such file or directory", ""),
        ("other", "", "expression must have a constant value", "float tile[n];"),
        ("other", "", "expected template-name before '<' token", "struct A : B<int> {};"),
        ("other", "", "expected primary-expression before '>' token", "kernel<<<1, 1>>>();"),
        ("other", "", "need 'typename' before 'T::type' because 'T' is a dependent scope", "T::type x;"),
        ("other", "", "incomplete type is not allowed", "Node node;"),
        ("other", "", "this declaration has no storage class or type specifier", "MY_EXPORT"),
        ("other", "", "'std': ambiguous symbol", "std::move(x);"),
        ("other", "", "asm operand type size(8) does not match type/size implied by constraint 'r'", '"r"(p)'),
        ("other", "", "IndexError: list index out of range", "sys.argv[1]"),
        ("other", "", "ModuleNotFoundError: No module named 'torchfoo'", ""),
        ("other", "", 'Could not find a package configuration file provided by "rocksdb"', ""),
        ("undeclared", "destroy", "'class Pool' has no member named 'destroy'", "pool.destroy();"),
        ("undeclared", "LaneId", 'identifier "LaneId" is undefined', "int lane = LaneId();"),
        ("undeclared", "PFN_cuInit_v2000", 'identifier "PFN_cuInit_v2000" is undefined', ""),
        ("undeclared", "nppiAdd_8u_C1RSfs_Ctx", 'identifier "nppiAdd_8u_C1RSfs_Ctx" is undefined', ""),
        ("undefined-symbol", "cudaBlur(float*)", "undefined reference to `cudaBlur(float*)'", ""),
        ("undefined-symbol", "void f<int>()", "undefined reference to `void f<int>()'", ""),
        ("undefined-symbol", "cuMemoryPlan(int)", "undefined reference to `cuMemoryPlan(int)'", ""),
        ("unsupported-instruction", "wgmma.fence", "Instruction 'wgmma.fence' not supported on .target 'sm_80'", ""),
    ],
)
def test_a_look_alike_has_no_migration(kind, subject, message, code):
    assert migration_for(kind, subject, message, code) is None


@pytest.mark.parametrize(
    ("code", "ported"),
    [
        ("CHECK( f (g(a, b), x<1, 2>::y ,\n  dev));", "CHECK( f(g(a, b), x<1, 2>::y, dev, dev));"),
        ("f(a, b, next());", None),
        ("f(a, b, i++);", None),
        ("f(a, b); off(a, b, c);", None),
    ],
)
def test_a_port_keeps_the_arguments_and_evaluates_none_with_an_effect_twice(code, ported):
    assert rewritten(code, "f({0}, {1}, {2})", "f({0}, {1}, {2}, {2})") == (ported or code)


def test_a_device_that_is_not_known_is_not_guessed(project):
    code = "int f(int d) {\n  cudaDeviceProp p;\n  if (d) {\n    cudaGetDeviceProperties(&p, d);\n  }\n"
    code += "  return p.clockRate;\n}\nint g(const cudaDeviceProp &p) { return p.memoryClockRate; }\n"
    findings = project.write({"a.cu": code}).settings([CUDA, NEW]).check("predict").findings
    assert findings and not any("cudaDeviceGetAttribute" in finding.fix for finding in findings)


def test_a_makefile_keeps_its_old_architectures_for_the_old_toolkits(project):
    codes = "ARCH = -gencode arch=compute_60,code=sm_60 \\\n  -gencode arch=compute_80,code=sm_80\n"
    project.write({"Makefile": f"NVCC = nvcc\n{codes}a.o:\n\t$(NVCC) $(ARCH) -c a.cu\n", "a.cu": ""})
    assert everybuild.fix(project.settings([CUDA, NEW], ["default"], sources=None).root, apply=True).applied
    assert f"else\n{codes}endif\n" in (project.root / "Makefile").read_text()


@pytest.mark.parametrize("languages", ["CUDA", "CXX"])
def test_cmake_asks_nvcc_where_it_does_not_know_the_version_yet(project, languages):
    default = 'if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\n  set(CMAKE_CUDA_ARCHITECTURES "60;80")\nendif()\n'
    root = f"cmake_minimum_required(VERSION 3.20)\n{default}project(p {languages})\nadd_subdirectory(k)\n"
    below = "enable_language(CUDA)\nadd_library(k OBJECT a.cu)\n"
    project.write({"CMakeLists.txt": root, "k/CMakeLists.txt": below, "k/a.cu": ""})
    assert everybuild.fix(project.settings([CUDA, NEW], ["default"], sources=None).root, apply=True).applied
    lists = '13)\n    set(CMAKE_CUDA_ARCHITECTURES "80")\n  else()\n    set(CMAKE_CUDA_ARCHITECTURES "60;80")\n'
    assert lists in (project.root / "CMakeLists.txt").read_text()


def test_each_major_version_gets_its_own_lowest_architecture(project):
    text = "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\nfind_package(CUDA REQUIRED)\n"
    text += "set(CODES -gencode=arch=compute_35,code=sm_35)\ncuda_add_library(p a.cu OPTIONS ${CODES})\n"
    project.write({"CMakeLists.txt": text, "a.cu": ""})
    assert everybuild.fix(project.settings([CUDA, NEW], ["default"], sources=None).root, apply=True).applied
    assert re.findall(r"(?:EQUAL |sm_)(\d+)", (project.root / "CMakeLists.txt").read_text()) == [
        "13", "75", "12", "50", "35"
    ]  # fmt: skip


def test_a_name_is_ported_in_macros_and_in_every_use_that_fails(project):
    (migration,) = [each for each in known_migrations() if each.name == "torch-check"]
    code = """#include <c10/util/Exception.h>
#define POSITIVE(n) NEW_CHECK(n > 0, "empty")
void first(int n) { POSITIVE(n); }
void second(int n) {
  NEW_CHECK(n < 9, "long");
  NEW_CHECK(n != 4, "four");
#ifdef AT_CHECK
  AT_CHECK(n != 5, "five");
#endif
}
"""
    example_project(project, migration.example).write({"a.cu": code.replace("NEW_", "AT_")})
    repair = everybuild.fix(project.root, apply=True, depth="quick")
    assert [len(fix.edits) for fix in repair.fixes] == [1]
    assert (project.root / "a.cu").read_text() == code.replace("NEW_", "TORCH_")


def test_the_error_that_stops_a_chain_of_edits_is_named(project):
    code = "#include <cstddef>\n#include <nvToolsExt.h>\nstd::unique_ptr<int> p;\nint f() { return unknown; }\n"
    project.write({"a.cu": code}).settings([NEW])
    (unfixed,) = everybuild.fix(project.root, depth="quick").unfixed
    assert re.search("unique_ptr.*Also tried: include <memory>.*unknown", unfixed.tried[-1].why_not)


def test_a_makefile_gets_a_list_for_each_major_version(project):
    codes = "ARCH = -gencode arch=compute_35,code=sm_35\n"
    project.write({"Makefile": f"NVCC = nvcc\n{codes}a.o:\n\t$(NVCC) $(ARCH) -c a.cu\n", "a.cu": ""})
    assert everybuild.fix(project.settings([CUDA, NEW], ["default"], sources=None).root, apply=True).applied
    assert re.findall(r"(?:release \(|sm_)(\d+)", (project.root / "Makefile").read_text()) == [
        "13", "75", "12", "50", "35"
    ]  # fmt: skip


def test_a_makefile_asks_nvcc_for_a_new_architecture(project):
    old, new = (f"ARCH += -gencode arch=compute_{number},code=sm_{number}\n" for number in (80, 120))
    project.write({"Makefile": f"NVCC = nvcc\n{old}{new}a.o:\n\t$(NVCC) $(ARCH) -c a.cu\n", "a.cu": ""})
    assert everybuild.fix(project.settings([CUDA, NEW], ["default"], sources=None).root, apply=True).applied
    assert f"grep -x compute_120),)\n{new}endif\n" in (project.root / "Makefile").read_text()


@pytest.mark.tools
@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("std::uintptr_t", "cstdint"),
        ("uint32_t", "cstdint"),
        ("FLT_MAX", "cfloat"),
        ("std::numeric_limits", "limits"),
        ("std::unique_ptr", "memory"),
        ("std::sort", "algorithm"),
        ("std::runtime_error", "stdexcept"),
        ("thrust::sort_by_key", "thrust/sort.h"),
        ("thrust::make_zip_iterator", "thrust/iterator/zip_iterator.h"),
        ("cub::BlockReduce", "cub/block/block_reduce.cuh"),
        ("__float2bfloat16", "cuda_bf16.h"),
        ("cuInit", "cuda.h"),
        ("no_such_name", None),
    ],
)
def test_the_header_of_a_name_is_found_in_the_headers(folders, name, header):
    assert next(iter(headers_declaring(folders, *name.rpartition("::")[::2])), None) == header


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    classes = Workspace(tmp_path_factory.mktemp("p")).write({"a.cu": ""}).settings().classes()
    return next(iter(classes.preprocessed.unit_sources.values())).passes.paths[0][0].folders


def test_the_manual_has_every_error():
    page = (REPOSITORY / "docs/migrations.md").read_text()
    assert all(migration.error in page for migration in known_migrations()), "run `make docs`"


def test_a_message_that_a_paste_has_wrapped_is_known(tmp_path):
    log = b'error: no suitable conversion function from\n"const at::DeprecatedTypeProperties"\n'
    log += b'to "c10::ScalarType" exists\n'
    (error,) = everybuild.explain(io.BufferedReader(io.BytesIO(log)), tmp_path, dry_run=True).log.steps[0].errors
    assert migration_for(error.kind, error.subject, error.message).name == "torch-scalar-type"
