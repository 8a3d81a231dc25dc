"""An option counts by what it does, whatever it is called."""

import pytest
from support import CUDA, HEAD, KERNEL, ONE, ROCM, cmake_project, place

import everybuild
from everybuild.infer.options import OptionTrials

NAMES = ["P_VERBOSE", "P_DOCS", "USE_FAST_PATH", "P_SEARCH", "P_METAL", "P_HIP_GRAPHS", "ARCH", "WITH_AMD"]


def axes(project, **space):
    return everybuild.matrix(project.root, **(ONE | space)).axes.keys() - {
        "toolkit",
        "arch",
        "CMAKE_BUILD_TYPE",
        "NDEBUG",
    }


def test_names_in_cmake(project):
    lists = "".join(
        f"if({name})\ntarget_compile_options(p PRIVATE -O{at % 4})\nendif()\n" for at, name in enumerate(NAMES)
    )
    lists += (
        "find_package(Absent QUIET)\nif(WIN32 OR ABSENT_HAS_THREADS)\ntarget_compile_options(p PRIVATE /W4)\nendif()\n"
    )
    assert axes(cmake_project(project, lists).write({"a.cu": KERNEL})) == set(NAMES)


def test_names_in_make(project):
    lines = "".join(f"ifdef {name}\nF += -O1\nendif\n" for name in NAMES) + "ifeq ($(OS),Windows_NT)\nF += /W4\nendif\n"
    lines += "ifndef V\nQ = @\nendif\na.o:\n\t$(Q)nvcc $(F) -c a.cu\n"
    assert axes(project.write({"Makefile": lines, "a.cu": KERNEL})) == set(NAMES)


def test_options_that_matter_only_together_or_with_an_old_toolkit(project):
    lists = """
        if(ONE AND TWO AND THREE)
          target_compile_options(p PRIVATE -O1)
        endif()
        if(NEEDY AND NOT BASIS)
          message(FATAL_ERROR "NEEDY goes only with BASIS")
        endif()
        if(NEEDY)
          target_compile_options(p PRIVATE -O2)
        endif()
        if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
          if(LEGACY)
            target_compile_options(p PRIVATE -O3)
          endif()
        endif()
        if(IDLE)
          message(STATUS "idle")
        endif()
    """
    found = axes(cmake_project(project, lists).write({"a.cu": KERNEL}), toolkit=[CUDA, "cuda-13.0"])
    assert found == {"ONE", "TWO", "THREE", "NEEDY", "BASIS", "LEGACY"}


@pytest.mark.parametrize("default", ["ON", "OFF"])
def test_the_build_without_the_gpu_is_a_configuration(project, default):
    lists = f'project(p CXX)\noption(P_CUDA "" {default})\nadd_executable(p main.cpp)\n'
    lists += "if(P_CUDA)\nenable_language(CUDA)\ntarget_sources(p PRIVATE a.cu)\nendif()\n"
    files = {"CMakeLists.txt": HEAD + lists, "main.cpp": "void go();\nint main() { go(); }\n", "a.cu": "void go() {}\n"}
    finding = project.write(files).finding(depth="cover", only="CMAKE_BUILD_TYPE == Debug", **ONE)
    assert (place(finding.location), finding.condition) == ("main.cpp:2", "not P_CUDA")


def test_each_vendors_switch_stays_with_its_toolkits_also_in_written_settings(project):
    makefile = "ifdef USE_CUDA\nall: a.o\nendif\nifdef USE_HIP\nall: b.o\nendif\nall:\n\tg++ -c host.cpp\n"
    makefile += "a.o:\n\tnvcc -c a.cu\nb.o:\n\thipcc -c b.hip\n"
    project.write(
        {"Makefile": makefile, "a.cu": KERNEL, "b.hip": f"#include <hip/hip_runtime.h>\n{KERNEL}", "host.cpp": ""}
    )
    space = {"toolkit": [CUDA, ROCM], "arch": "sm_80,gfx906"}
    inferred = project.check("predict", **space)
    everybuild.init(project.root, **space)
    for report in (inferred, project.check("predict")):
        assert (report.complete, report.findings, report.coverage.files.checked) == (True, (), 3)
        assert report.configurations == len(report.axes["toolkit"]) * 2  # its own switch


@pytest.mark.parametrize("test", ["#ifdef ON_RADEON", "#if !defined(ON_GEFORCE)"])
def test_a_macro_that_chooses_the_runtime_follows_the_toolkit(project, test):
    project.write({"a.cu": f"{test}\n#include <hip/hip_runtime.h>\n#else\n#include <cuda_runtime.h>\n#endif\n{KERNEL}"})
    report = project.check("predict", toolkit=[CUDA, ROCM], arch="sm_80,gfx906")
    assert report.complete and not report.findings


def test_a_macro_that_another_language_defines_for_a_shared_header_is_no_axis(project):
    shared = "#ifdef FOR_SHADERS\n#include <shader_library>\n#endif\n#ifdef TUNED\nint tuned;\n#endif\n"
    uses = '#define {}\n#include "shared.h"\n'.format
    project.write({"a.cu": '#include "shared.h"\n', "shared.h": shared})
    project.write({"a.metal": uses("FOR_SHADERS"), "README.md": uses("TUNED")})
    assert axes(project) == {"TUNED"}


def test_options_that_nothing_tests_are_tried_together(project, configures):
    names = [f"P_{n}" for n in range(16)]
    lists = "".join(f'option({name} "" OFF)\nmessage(STATUS "${{{name}}}")\n' for name in names)
    cmake_project(project, lists + "target_compile_definitions(p PRIVATE MODE=${P_11})\n").write({"a.cu": KERNEL})
    assert axes(project) == {"P_11"}
    assert len(configures) < len(names)


def test_an_option_that_chooses_the_default_architectures_is_tried_first(project, monkeypatch):
    lists = """
        project(p CXX)
        option(A_USE_CUDA_GRAPHS "" OFF)
        option(PORTABLE "" OFF)
        if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
          if(PORTABLE)
            set(CMAKE_CUDA_ARCHITECTURES 70 80)
          endif()
        endif()
        enable_language(CUDA)
        add_library(p a.cu)
        if(A_USE_CUDA_GRAPHS)
          target_compile_definitions(p PRIVATE GRAPHS)
        endif()
    """
    asked, ask = [], OptionTrials._ask
    monkeypatch.setattr(OptionTrials, "_ask", lambda self, trial: asked.append(trial.option.name) or ask(self, trial))
    assert axes(project.write({"CMakeLists.txt": HEAD + lists, "a.cu": KERNEL})) == {"A_USE_CUDA_GRAPHS", "PORTABLE"}
    assert asked[0] == "PORTABLE"


def test_an_option_that_links_a_gpu_library_needs_the_back_end(project):
    makefile = """
        GPU = 0
        SOLVER = 0
        THREADS = 0
        ifeq ($(GPU),1)
        F += -DGPU
        KERNELS = a.o
        endif
        ifeq ($(SOLVER),1)
        F += -DSOLVER
        LIBS = -lcublas
        endif
        ifeq ($(THREADS),1)
        F += -DTHREADS
        endif
        p: $(KERNELS) main.o ; g++ $^ $(LIBS) -o p
        main.o: ; g++ $(F) -c main.cpp
        a.o: ; nvcc $(F) -c a.cu
    """
    code = "#ifdef GPU\nint handle, stream;\n#endif\n#ifdef SOLVER\nint *h = &handle;\n#endif\n"
    code += "#ifdef THREADS\nint *s = &stream;\n#endif\nint main() {}\n"
    report = project.write({"Makefile": makefile, "a.cu": KERNEL, "main.cpp": code}).check("predict", **ONE)
    assert [place(finding.location) for finding in report.findings] == ["main.cpp:8"]
    assert any("links cublas, which is of no use without" in note for note in report.notes)
