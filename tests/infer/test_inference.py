"""Projects with no settings file."""

import json
from collections import Counter

import pytest
from support import CUDA, HEAD, KERNEL, ONE, place

import everybuild
from everybuild import EverybuildError
from everybuild.engine import session
from everybuild.infer.toolkits import inferred_toolkits
from everybuild.model import Events
from everybuild.preprocessor.walk import Walker
from everybuild.space import ToolchainId
from everybuild.store import Files, Processes, Store
from everybuild.toolchains import Toolbox
from everybuild.toolchains.services import Services


def test_the_axes_of_a_cmake_project(project):
    lists = """
        project(p CXX)
        include(CMakeDependentOption)
        option(P_WITH_CUDA "" OFF)
        option(P_FAST "" OFF)
        cmake_dependent_option(P_FASTER "" OFF P_FAST OFF)
        option(P_HOST_ONLY "" OFF)
        option(P_NEEDS_MORE "" OFF)
        set(P_MODE plain CACHE STRING "")
        set_property(CACHE P_MODE PROPERTY STRINGS plain fancy)
        add_library(host OBJECT host.cpp)
        if(P_HOST_ONLY)
          target_compile_definitions(host PRIVATE HOST_ONLY)
        endif()
        if(P_NEEDS_MORE)
          find_package(NoSuchPackage REQUIRED)
        endif()
        if(P_WITH_CUDA)
          enable_language(CUDA)
          add_library(p OBJECT a.cu)
          target_compile_definitions(p PRIVATE MODE_${P_MODE} $<$<BOOL:${P_FAST}>:FAST> $<$<BOOL:${P_FASTER}>:FASTER>)
          if(KINDS)
            foreach(kind IN LISTS KINDS)
            endforeach()
            if(KINDS MATCHES "big")
              target_compile_definitions(p PRIVATE BIG)
            endif()
            if(KINDS MATCHES "small")
              target_compile_definitions(p PRIVATE SMALL)
            endif()
          endif()
        endif()
    """
    code = """
        #ifdef SMALL
        using small = char;
        #endif
        #if defined(BIG) && defined(FASTER) && defined(MODE_fancy) && defined(FAST) && !defined(SPARE)
        small x;
        #endif
    """
    before = project.write({"CMakeLists.txt": HEAD + lists, "a.cu": code, "host.cpp": ""}).contents()
    report = project.check("quick", only="CMAKE_BUILD_TYPE == Debug and P_MODE == fancy", all_macros=True, **ONE)
    assert set(report.axes) == {
        "toolkit", "arch", "CMAKE_BUILD_TYPE", "P_FAST", "P_FASTER", "P_MODE", "KINDS[big]", "KINDS[small]", "SPARE",
        "P_WITH_CUDA",
    }  # fmt: skip
    assert "CMakeLists.txt:10" in report.origins["P_MODE"] and "a.cu:4" in report.origins["SPARE"]
    assert any("P_WITH_CUDA=ON" in note for note in report.notes) and any("P_NEEDS_MORE" in n for n in report.notes)
    (finding,) = report.findings
    assert set(finding.condition.split(" and ")) == {
        "P_FAST", "P_FASTER", "small not in KINDS", "not SPARE", "P_WITH_CUDA",
    }  # fmt: skip
    assert (finding.proof, report.unchecked, project.contents()) == ("confirmed", (), before)
    assert "small" in project.shell(finding.reproduce).stdout


def test_a_variable_whose_value_is_passed_on_is_no_switch(project):
    lists = """
        project(p CUDA)
        add_library(p OBJECT a.cu)
        if(P_TILE)
          target_compile_definitions(p PRIVATE TILE=${P_TILE})
        endif()
        if(P_WIDE)
          message(STATUS "wide: ${P_WIDE}")
        endif()
        target_compile_definitions(p PRIVATE $<$<BOOL:${P_WIDE}>:WIDE>)
    """
    code = "#ifndef TILE\n#define TILE 4\n#endif\nint tile[TILE];\n#ifdef WIDE\nlong wide;\n#endif\n"
    report = project.write({"CMakeLists.txt": HEAD + lists, "a.cu": code}).check(**ONE)
    assert "P_WIDE" in report.axes and "P_TILE" not in report.axes
    assert report.complete and not report.findings


def test_dozens_of_options_cost_a_configure_each_and_not_one_a_combination(project, configures):
    names = [f"O{number}" for number in range(24)]
    lists = "project(p CXX)\nconfigure_file(config.h.in config.h)\ninclude_directories(${CMAKE_BINARY_DIR})\n"
    lists += "add_library(p SHARED a.cpp)\ntarget_link_options(p PRIVATE LINKER:--no-undefined)\n"
    lists += "".join(f"if({name})\nadd_compile_definitions({name})\nendif()\n" for name in names[4:])
    lists += "if(O2 AND O3)\nelse()\ntarget_sources(p PRIVATE b.cpp)\nendif()\n"
    files = {
        "CMakeLists.txt": HEAD + lists,
        "config.h.in": "#cmakedefine O0\n#cmakedefine01 O1\n",
        "a.cpp": '#include "config.h"\n#if !O1 || !defined(O20)\nint x;\n#endif\n#ifdef O0\nint y = x;\n#endif\n'
        "void b();\nvoid a() { b(); }\n",
        "b.cpp": "void b() {}\n",
    }
    project.write(files).settings(sources=None, options={name: ["OFF", "ON"] for name in names})
    report = project.check("quick")
    found = {(f.kind, f.condition, f.proof, f.extent) for f in report.findings}
    assert found == {
        ("undeclared", "O0 and O1 and O20", "confirmed", "estimated"),
        ("undefined-symbol", "O2 and O3", "confirmed", "estimated"),
    }
    assert (report.configurations, report.unchecked) == (1 << 24, ()) and len(configures) < 32


def test_the_projects_own_architectures_come_first_and_old_ones_are_gathered(project):
    lists = """
        project(p CXX)
        set(P_ARCHS 80 CACHE STRING "")
        set(CMAKE_CUDA_ARCHITECTURES ${P_ARCHS})
        enable_language(CUDA)
        if(P_ARCHS STREQUAL 87)
          message(FATAL_ERROR "this board is not supported")
        endif()
        add_library(p OBJECT a.cu z.cu)
    """
    old = "".join(
        f"#if __CUDA_ARCH__ >= {arch}\n__device__ int v{arch};\n#endif\n"
        f"__device__ int f{arch}() {{ return v{arch}; }}\n"
        for arch in (600, 610, 700)
    )
    files = {
        "CMakeLists.txt": HEAD + lists,
        "a.cu": f"#ifdef __CUDA_ARCH__\n{old}#endif\n#if __CUDA_ARCH__ == 860\n#error not this one\n#endif\n",
        "z.cu": "#ifndef NDEBUG\nint checks;\n#endif\nint count() { return checks; }\n",
    }
    shown = project.write(files).run("check", "--depth", "predict", "--toolkit", CUDA)
    assert "the project's own list (sm_80)" in shown.stderr and "the architecture is given as P_ARCHS" in shown.stdout
    assert shown.stdout.index("z.cu:4") < shown.stdout.index("3 causes fail only below sm_70")
    assert "left out: arch == sm_86, since a.cu:16 says #error not this one" in shown.stdout
    assert "left out: arch == sm_87, since CMakeLists.txt:8 says this board" in shown.stdout
    silenced = "[matrix]\n" + next(line for line in shown.stdout.splitlines() if "exclude =" in line)
    report = project.write({"everybuild.toml": silenced}).check("predict", toolkit=CUDA)
    assert [place(finding.location) for finding in report.findings] == ["z.cu:4"] and "default" in report.axes["arch"]


def test_a_preset_that_turns_the_back_end_on_and_a_native_architecture(project):
    lists = """
        project(p CXX)
        if(FLAVOUR STREQUAL "kernels")
          if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
            set(CMAKE_CUDA_ARCHITECTURES native)
          endif()
          enable_language(CUDA)
          add_library(p OBJECT a.cu)
        endif()
    """
    presets = [
        {"name": "base", "hidden": True, "cacheVariables": {"FLAVOUR": "kernels", "CMAKE_CUDA_COMPILER": "nowhere"}},
        {"name": "full", "inherits": "base"},
    ]
    files = {
        "CMakeLists.txt": HEAD + lists,
        "CMakePresets.json": json.dumps({"version": 3, "configurePresets": presets}),
    }
    only = "CMAKE_BUILD_TYPE == Debug and FLAVOUR == kernels"
    report = project.write({**files, "a.cu": KERNEL}).check("predict", toolkit=CUDA, arch="sm_80,default", only=only)
    assert (report.exit_code(), report.plan.units, report.axes["arch"]) == (0, 0, ["sm_80"])
    assert any("the preset full" in note for note in report.notes) and any("own GPU" in note for note in report.notes)


def test_when_the_configure_fails_that_is_said_once(project):
    files = {"CMakeLists.txt": HEAD + "project(p NONE)\nfind_package(Absent REQUIRED)\n", "a.cu": "int x = GIVEN;\n"}
    report = project.write(files).check("exact", toolkit=[CUDA, "cuda-13.0"])
    (stopped,) = report.unchecked
    assert "CMakeLists.txt:3" in stopped.why and "Install Absent" in stopped.why and not report.findings


def test_macros_that_are_not_free_switches(project):
    code = "#include <math.h>\n#if defined(M_PI) || defined(FP_INT_SIDEWAYS) || USE_NEON || IN_C\n#endif\n"
    code += "#ifdef WITH_PEERS\n#include <peers.h>\n#endif\n"
    code += '#ifdef WIDTH\n#define TWICE (2 * WIDTH)\n#endif\n#include "third_party/x.h"\n'
    code += "#define HAS(x) __has_attribute(x)\n#if HAS(noinline) && defined(USE_NEON)\n#endif\n"
    project.write({"host.c": "#define IN_C\n"})
    report = project.write({"a.cu": code, "third_party/x.h": "#ifdef THEIRS\n#endif\n"}).check("predict", **ONE)
    assert [name for name, values in report.axes.items() if len(values) > 1] == ["THEIRS", "USE_NEON", "NDEBUG"]
    assert [item.what for item in report.unchecked] == ["the code under WITH_PEERS"]


def test_the_toolkits_lie_on_both_sides_of_a_tested_version(project, monkeypatch):
    project.write({"a.cu": "#if CUDART_VERSION > 12040\n#endif\n", "x.cmake": "if(CUDA_VERSION VERSION_LESS 12.8)"})
    toolbox = Toolbox(Files(Store()), Processes(), Events(), offline=True, env={})
    versions = ["12.0", "12.2", "12.4", "12.5", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2"]
    monkeypatch.setattr(
        toolbox, "offered", lambda family: [ToolchainId.named(f"{family}-{version}") for version in versions]
    )
    toolkits, origin = inferred_toolkits(Services(project.root, toolbox, Events()), [], {"cuda"})
    assert [key[5:] for key in toolkits] == ["12.0", "12.4", "12.5", "12.6", "12.8", "12.9", "13.0", "13.2"]
    assert "both sides of 12.5, 12.8" in origin["cuda"]


@pytest.mark.riders
def test_init_writes_the_inferred_space_and_matrix_covers_its_lines(project):
    code = "#ifdef A\nint a;\n#elif defined(B)\nint b;\n#else\nint c;\n#endif\n"
    code += "#if defined(A) && defined(B)\n#error one\n#endif\n"
    project.write({"a.cu": code + "#if __CUDA_ARCH__ >= 800\nint d;\n#endif\n"})
    inferred = everybuild.matrix(project.root, toolkit=CUDA, arch="sm_70,sm_80")
    assert project.run("init", "--toolkit", CUDA, "--arch", "sm_70,sm_80").returncode == 0
    written = (project.root / "everybuild.toml").read_text()
    stated = everybuild.matrix(project.root)
    assert (stated.axes, stated.configurations, stated.builds) == (inferred.axes, 24, inferred.builds)
    assert "# a.cu:9 says #error one" in written
    builds = json.loads(project.run("matrix", "--format", "github").stdout)["include"]
    assert sorted((build["A"], build["B"]) for build in builds) == [(False, False), (False, True), (True, False)]
    assert "sm_80" in [build["arch"] for build in builds]
    with pytest.raises(EverybuildError, match="never overwrites"):
        everybuild.init(project.root)
    assert (project.root / "everybuild.toml").read_text() == written


def test_a_project_whose_error_directive_restricts_the_space_is_loaded_and_walked_once(project, monkeypatch):
    calls = Counter()

    def counting(name, function):
        return lambda *given, **named: calls.update([name]) or function(*given, **named)

    monkeypatch.setattr(Walker, "walk", counting("walk", Walker.walk))
    monkeypatch.setattr(session, "sources_project", counting("load", session.sources_project))
    source = "#if __CUDA_ARCH__ && __CUDA_ARCH__ < 700\n#error too old\n#endif\n"
    source += "#if __CUDA_ARCH__ && __CUDA_ARCH__ < 800\n__device__ int f() { return missing; }\n#endif\n"
    report = project.write({"a.cu": source}).check("predict", toolkit=CUDA, arch="sm_60,sm_70,sm_80")
    assert report.axes["arch"] == ["sm_70", "sm_80"] and calls == {"load": 1, "walk": 1}
    assert [(finding.kind, finding.fails_in) for finding in report.findings] == [("undeclared", ({"arch": ["sm_70"]},))]
