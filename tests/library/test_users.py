"""A library is checked as its users include it."""

from collections import Counter

import pytest
from support import CUDA, HEAD, KERNEL, ONE, classes_of, place, session_of

from everybuild.engine.session import load_project, read_project
from everybuild.errors import EverybuildError
from everybuild.plan import InputClasses, Planner
from everybuild.plan.policy import CoverPolicy
from everybuild.space import parse_condition

INTERFACE = f"""{HEAD}project(lib CXX)
add_library(lib INTERFACE)
target_include_directories(lib INTERFACE $<BUILD_INTERFACE:${{CMAKE_SOURCE_DIR}}/include>)
target_compile_definitions(lib INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:LIB_WIDTH=32>)
"""
GPU = "#pragma once\n__device__ inline int one() { return 1; }\n"


def library(project, files, beside=(), **matrix):
    """Settings with one configuration, and headers in include/ with no build system."""
    project.write({f"include/{name}": text for name, text in files.items()}).settings(sources=None, **matrix)
    with (project.root / "everybuild.toml").open("a") as settings:
        settings.write(f'[library]\nheaders = ["include"]\nbeside = {list(beside)}\n')
    return project


def users_files(project):
    session = session_of(project.root)
    return [unit.user for unit in read_project(session, load_project(session)).project.units if unit.user]


def test_a_kernel_in_a_header_links_twice_with_the_flags_that_cmake_gives_users(project):
    header = "#pragma once\n__global__ void clear(int *p) { p[LIB_WIDTH] = 0; }\n"
    settings = '[matrix]\nhost = ["gcc-12"]\n[library]\nbeside = []\n'
    project.write({"CMakeLists.txt": INTERFACE + "set(CMAKE_CUDA_STANDARD 17)", "include/lib/a.cuh": header})
    report = project.write({"everybuild.toml": settings}).check("quick", **ONE)
    (finding,) = report.findings
    assert (finding.kind, place(finding.location)) == ("duplicate-symbol", "include/lib/a.cuh:2")
    assert finding.user_file.endswith("#include <lib/a.cuh>\n") and not report.unchecked
    assert report.axes["linker"] == ["bfd", "lld"] and report.axes["NDEBUG"] == [False, True]
    assert "multiple definition" in project.shell(finding.reproduce).stdout


def test_the_librarys_own_architectures_are_no_way_out_for_its_users(project):
    report = library(project, {"a.cuh": "#pragma once\nLacking *p();\n"}, arch=["sm_80", "default"]).check()
    assert [(finding.condition, finding.builds_with) for finding in report.findings] == [("always", ())]


def test_a_header_fails_alone_or_twice_and_a_variable_only_with_separable_compilation(project):
    files = {
        "lacking.cuh": "#pragma once\nstd::vector<int> *values();\n",
        "unguarded.cuh": "struct Pair { int a; };\n",
    }
    findings = library(project, files).check().findings
    assert {(place(f.location), f.user_file.count("\n")) for f in findings} == {
        ("include/lacking.cuh:2", 2),
        ("include/unguarded.cuh:1", 2),
    }
    project.write({"include/lacking.cuh": "#pragma once\n__device__ int count;\n", "include/unguarded.cuh": ""})
    finding = project.finding()
    assert finding.kind == "duplicate-symbol" and "-rdc=true" in finding.reproduce


def test_parts_are_checked_through_the_header_that_includes_them(project):
    parts = {
        "said.cuh": "#ifndef INSIDE\n#error include all.cuh\n#endif\n",
        "detail/named.cuh": "Base named();\n",
        "list.h": "ITEM(first)\n",
        "told.h": "// Do not include this file directly.\nBase told();\n",
        "late.h": "Late late();\n",
        "amd.h": "#include <hip/hip_runtime_of_tomorrow.h>\n",
    }
    top = "#pragma once\n#define INSIDE\n#include <base.h>\n#include <said.cuh>\n#include <detail/named.cuh>\n"
    top += "#include <told.h>\n#define ITEM(x) extern int x;\n#include <list.h>\nstruct Late;\n#include <late.h>\n"
    library(project, {"all.cuh": top, "base.h": "struct Base;\n", **parts})
    assert {header for file in users_files(project) for header in file.headers} == {"include/all.cuh", "include/base.h"}
    report = project.check()
    assert report.exit_code() == 0 and any("amd.h" in note for note in report.notes)


def test_only_the_neighbours_that_may_clash_are_compiled(project):
    header = "#pragma once\n#define numeric_limits 3\nstruct __nv_bfloat16 {};\nnamespace own { struct __half {}; }\n"
    library(project, {"a.cuh": header}, beside=["std", "half"])
    pairs = {tuple(file.text.split()[1::2]) for file in users_files(project) if file.control}
    assert {pair for pair in pairs if "<cuda_fp16.h>" in pair} == set() and ("<cuda_bf16.h>", "<a.cuh>") in pairs
    findings = project.check().findings
    assert {place(finding.location) for finding in findings} == {"include/a.cuh:2", "include/a.cuh:3"}


def test_a_header_that_saves_a_macro_with_a_pragma_meets_its_neighbours_too(project):
    header = '#pragma once\n_Pragma("push_macro(\\"min\\")")\nstruct __nv_bfloat16 {};\n'
    library(project, {"a.cuh": header}, beside=["half"])
    assert any("<cuda_bf16.h>" in file.text for file in users_files(project) if file.control)


@pytest.mark.parametrize(
    ("lists", "public"),
    [
        ("add_library(core a.cu)\ntarget_include_directories(core PUBLIC include)\nadd_executable(p a.cu)", ""),
        ("add_library(p a.cu)\ntarget_include_directories(p PUBLIC include .)\ninstall(TARGETS p)", "a.cuh x/b.cuh"),
        ("install(DIRECTORY include/ DESTINATION include PATTERN x EXCLUDE)\nadd_library(p a.cu)", "a.cuh"),
        ("add_library(p a.cu)\nset_target_properties(p PROPERTIES PUBLIC_HEADER plain.h)\ninstall(TARGETS p)", ""),
    ],
)
def test_which_headers_are_public(project, lists, public):
    files = {"a.cu": KERNEL, "own.cuh": GPU, "plain.h": "int f();", "include/a.cuh": GPU, "include/x/b.cuh": GPU}
    project.write({"CMakeLists.txt": f"{HEAD}project(p CUDA)\n{lists}", **files}).settings(sources=None)
    assert list(classes_of(project.root).project.public) == [f"include/{name}" for name in public.split()]


def test_a_header_that_the_library_gives_to_the_host_compiler_gets_it_too(project):
    make = "all:\n\tnvcc -Iinclude -c a.cu\n\tg++ -Iinclude -c b.cpp\n"
    project.write({"Makefile": make, "a.cu": "", "b.cpp": "#include <cstddef>\n#include <a.h>\n"})
    finding = library(project, {"a.h": "#pragma once\nsize_t size();\n"}).finding()
    assert place(finding.location) == "include/a.h:2" and finding.units == ("user/host/a.h.cpp",)


def test_a_glob_that_matches_nothing_is_named(project):
    project.write({"a.cu": "", "everybuild.toml": '[library]\nheaders = ["inclde/*.cuh"]\n'})
    with pytest.raises(EverybuildError, match=r"everybuild.toml:2: .*inclde/\*.cuh` matches no file"):
        project.check(toolkit=CUDA, arch="sm_80", depth="predict")


def test_with_no_build_system_the_link_flags_reach_the_users_programs(project):
    library(project, {"a.cuh": GPU}, build={"sources": [], "link-flags": ["-lnowhere"]})
    assert "-lnowhere was not found" in project.check().unchecked[0].why


def test_a_header_with_no_suffix_is_public_too(project):
    files = {"include/lib/atomic": GPU, "include/lib/LICENSE": "# Terms\nYou may include it.\n"}
    project.write({"CMakeLists.txt": INTERFACE, **files}).settings(sources=None)
    assert list(classes_of(project.root).project.public) == ["include/lib/atomic"]


def test_a_header_alone_meets_the_corners_and_the_includes_that_it_may_lean_on(project):
    archs = ["sm_52", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
    sizes = "".join(f"#if __CUDA_ARCH__ == {arch[3:]}0\n#define SIZE {arch[3:]}\n#endif\n" for arch in archs)
    files = {"base.cuh": f"#pragma once\n{sizes}#ifndef SIZE\n#define SIZE 1\n#endif\n"}
    files |= {f"h{n}.cuh": f"#pragma once\n#include <base.cuh>\nconstexpr int size{n} = SIZE;\n" for n in range(6)}
    files["lender.cuh"] = "#pragma once\n#if __CUDA_ARCH__ != 750\n#include <vector>\n#endif\n"
    files["leaner.cuh"] = "#pragma once\n#include <lender.cuh>\nstd::vector<int> *values();\n"
    library(project, files, toolkit=["cuda-12.0", CUDA], arch=archs, macros={"SPARE": [False, True]})
    session = session_of(project.root)
    source = read_project(session, load_project(session))
    classes, policy = InputClasses(source.project, source), CoverPolicy(screens=True, all_up_to=1)
    tasks = Planner(classes, list(source.project.targets.values()), "cover", policy=policy).rounds
    counts = Counter(task.target.label for task in tasks)
    assert sorted(counts[f"user/h{n}.cuh.cu"] for n in range(6))[:5] == [2] * 5
    leaner = source.space.any(task.when for task in tasks if task.target.label == "user/leaner.cuh.cu")
    assert (leaner & parse_condition(source.space, "arch == sm_75")).satisfiable()
