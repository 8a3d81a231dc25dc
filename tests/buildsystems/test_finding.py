"""Reaching the real build: below the root, behind a choice, in custom commands; and stopping if that fails."""

import pytest
from support import CUDA, HEAD, KERNEL, ONE, ROCM, place

import everybuild

NEEDS_80 = "__global__ void k(unsigned *p) { *p = __reduce_add_sync(~0u, *p); }\n"
NEEDS_FLAG = "#ifndef OWN\n#error its own flags are missing\n#endif\n"
TWO = {"toolkit": CUDA, "arch": "sm_75,sm_80"}
LIBRARY = f"{HEAD}project(p CUDA)\nadd_library(p k.cu)\ntarget_compile_definitions(p PRIVATE OWN)\n"
MAKEFILE = "k.o: k.cu\n\tnvcc -DOWN -c k.cu\n"
MESON = "project('p', 'cuda')\nstatic_library('p', 'k.cu', cuda_args: '-DOWN')\n"


def only_finding(project, **options):
    finding = project.finding(depth="cover", **options)
    assert finding.message.split('"')[1] in project.shell(finding.reproduce).stdout
    return place(finding.location), finding.condition


@pytest.mark.parametrize(
    ("name", "text"), [("CMakeLists.txt", LIBRARY), ("Makefile", MAKEFILE), ("meson.build", MESON)]
)
def test_a_build_below_the_root(project, name, text):
    project.write({f"gpu/{name}": text, "gpu/k.cu": NEEDS_80 + NEEDS_FLAG, "Makefile": "docs:\n\ttrue\n"})
    assert only_finding(project, **TWO) == ("gpu/k.cu:1", "arch <= sm_75")


def test_builds_side_by_side_may_use_the_same_names(project):
    for folder, code in {"a": KERNEL, "b": NEEDS_80}.items():
        project.write({f"{folder}/CMakeLists.txt": LIBRARY, f"{folder}/k.cu": code + NEEDS_FLAG})
    assert only_finding(project, **TWO) == ("b/k.cu:1", "arch <= sm_75")


def test_each_build_gets_only_its_own_vendor(project):
    hip = "#include <hip/hip_runtime.h>\n__global__ void k() {}\n"
    lists = f"{HEAD}project(p CXX)\nfind_package(hip REQUIRED)\nadd_library(p k.cpp)\n"
    project.write({"a/CMakeLists.txt": LIBRARY, "a/k.cu": KERNEL, "b/CMakeLists.txt": lists, "b/k.cpp": hip})
    report = project.check("cover", toolkit=[CUDA, ROCM], arch="sm_80,gfx906")
    assert report.exit_code() == 0 and report.coverage.files.checked == 2


def test_a_separate_build_joins_the_roots_unless_it_is_ignored(project):
    project.write({"Makefile": MAKEFILE, "k.cu": KERNEL, "lab/Makefile": MAKEFILE, "lab/k.cu": NEEDS_80 + NEEDS_FLAG})
    assert only_finding(project, **TWO) == ("lab/k.cu:1", "arch <= sm_75")
    assert project.write({"everybuild.toml": '[build]\nignore = ["lab/**"]\n'}).check("cover", **TWO).exit_code() == 0


def test_a_makefile_that_its_parent_runs_is_not_run_alone(project):
    files = {"Makefile": "export FLAGS = -DOWN\nall:\n\t$(MAKE) -C $$(echo s)rc\n", "src/k.cu": NEEDS_FLAG}
    project.write(files | {"src/Makefile": "k.o: k.cu\n\tnvcc $(FLAGS) -c k.cu\n"})
    assert project.check("cover", **ONE).exit_code() == 0


@pytest.mark.parametrize(
    "code",
    [
        "find_package(CUDA REQUIRED)\nlist(APPEND CUDA_NVCC_FLAGS -DOWN)\ncuda_add_library(p SHARED k.cu)\n",
        "find_program(NVCC nvcc)\nadd_custom_target(p ALL ${NVCC} -DOWN -ptx ${CMAKE_SOURCE_DIR}/k.cu -o k.ptx)\n",
    ],
)
def test_custom_commands_that_run_nvcc(project, code):
    project.write({"CMakeLists.txt": f"{HEAD}project(p C CXX)\n{code}", "k.cu": NEEDS_80 + NEEDS_FLAG})
    assert only_finding(project, **TWO) == ("k.cu:1", "arch <= sm_75")


def test_mesons_options_are_axes_and_its_custom_targets_are_read(project):
    code = """
        project('p', 'c')
        if get_option('cuda')
          flags = get_option('mode') == 'fast' ? ['-DFAST'] : []
          command = [find_program('nvcc'), flags, '-ptx', '@INPUT@', '-o', '@OUTPUT@']
          custom_target('k', input: 'k.cu', output: 'k.ptx', build_by_default: true, command: command)
        endif
    """
    options = "option('cuda', type: 'boolean', value: false) # on (or off)\n"
    options += "option('mode', type: 'combo', choices: ['safe', 'fast'], description: 'a # (sign)')\n"
    project.write({"meson.build": code, "meson_options.txt": options, "k.cu": "#ifdef FAST\nint x = y;\n#endif\n"})
    assert only_finding(project, **ONE) == ("k.cu:2", "cuda and mode == fast")


def test_a_configure_is_given_the_back_end_and_the_architecture_that_it_asks_for(project):
    lists = f"""{HEAD}project(p CXX)
        if(NOT DEFINED FLAVOUR)
          message(FATAL_ERROR "pick one")
        endif()
        if(NOT GPU_ARCH)
          message(FATAL_ERROR "GPU_ARCH is not set")
        endif()
        include(kinds/${{FLAVOUR}}/kind.cmake)
    """
    kind = "set(CMAKE_CUDA_ARCHITECTURES ${GPU_ARCH})\nenable_language(CUDA)\nadd_library(p kinds/${FLAVOUR}/k.cu)\n"
    project.write({"CMakeLists.txt": lists, "kinds/cuda/k.cu": KERNEL, "kinds/warp/k.cu": NEEDS_80})
    project.write({"kinds/cuda/kind.cmake": kind, "kinds/warp/kind.cmake": kind, "kinds/plain/kind.cmake": ""})
    assert only_finding(project, **TWO) == ("kinds/warp/k.cu:1", "arch <= sm_75 and FLAVOUR == warp")


def test_a_requirement_is_not_got_round_by_setting_its_variable(project):
    guard = "ifndef I_AGREE\n$(error read the terms, then set I_AGREE)\nendif\n"
    report = project.write({"Makefile": f"# for cuda\n{guard}{MAKEFILE}", "k.cu": KERNEL}).check("cover", **ONE)
    assert report.exit_code() == 3 and "read the terms" in report.unchecked[0].why


def test_a_build_that_cannot_be_reached_stops_the_run(project):
    lists = f"{LIBRARY}find_library(ODD_LIBRARY odd_one)\ntarget_link_libraries(p ${{ODD_LIBRARY}})\n"
    project.write({"CMakeLists.txt": lists.replace("(p k", "(p SHARED k"), "k.cu": NEEDS_80})
    report = project.write({".gitmodules": '[submodule "x"]\n\tpath = deps/x\n'}).check("cover", **TWO)
    (item,) = report.unchecked
    assert (report.exit_code(), report.work.compiler_runs, report.findings) == (3, 0, ())
    assert all(word in item.why for word in ("ODD_LIBRARY", "deps/x", "--build-system none"))
    assert project.check("cover", build_system="none", **TWO).exit_code() == 1


def test_a_command_of_a_package_that_was_not_found_is_no_finding(project):
    lists = f'{LIBRARY}find_package(Oddity QUIET)\noption(P_ODD "" OFF)\nif(P_ODD)\nadd_oddity_plugin(p)\nendif()\n'
    assert not project.write({"CMakeLists.txt": lists, "k.cu": KERNEL}).check("cover", **ONE).findings


def test_the_driver_is_found_by_its_name(project):
    lists = f"{HEAD}project(p CUDA)\nfind_library(DRIVER NAMES libcuda cuda)\nadd_executable(p k.cu)\n"
    project.write({"CMakeLists.txt": f"{lists}target_link_libraries(p ${{DRIVER}})\n"})
    assert project.write({"k.cu": "#include <cuda.h>\nint main() { cuInit(0); }\n"}).check(**ONE).exit_code() == 0


def test_scikit_builds_variables_are_given(project):
    packaging = '[build-system]\nbuild-backend = "scikit_build_core.build"\n[project]\nname = "p"\n'
    lists = f"{HEAD}project(${{SKBUILD_PROJECT_NAME}} CUDA)\nadd_library(p k.cu)\nadd_compile_definitions(${{MARK}})\n"
    project.write({"pyproject.toml": f'{packaging}[tool.scikit-build.cmake.define]\nMARK = "OWN"\n'})
    assert project.write({"CMakeLists.txt": lists, "k.cu": NEEDS_FLAG}).check(**ONE).exit_code() == 0


def test_without_a_build_system_host_files_go_to_the_toolkit_that_they_use(project):
    project.write({"k.cpp": "#include <hip/hip_runtime.h>\n__global__ void k() {}\n", "plain.cpp": "no code"})
    project.write({"d.c": "#include <cuda.h>\nint f(void) { int new = 0; return cuInit(new); }\n"})
    project.write({"launch.cpp": "#include <cuda_runtime.h>\n__global__ void k() {}\nvoid f() { k<<<1, 1>>>(); }\n"})
    report = project.check("cover", build_system="none", toolkit=[CUDA, ROCM], arch="sm_80,gfx906")
    assert report.exit_code() == 0 and report.plan.runs.keys() == {"k.cpp", "d.c", "launch.cpp"}


def test_macros_that_the_build_cannot_set_are_varied_only_on_request(project):
    project.write({"Makefile": MAKEFILE, "k.cu": "#ifdef TRACE\nint x = y;\n#endif\n"})
    report = project.check("cover", **ONE)
    assert report.exit_code() == 0 and report.axes.keys() == {"toolkit", "arch"}
    assert project.finding(depth="cover", all_macros=True, **ONE).condition == "TRACE"


def test_init_and_matrix_start_from_the_projects_own_build(project):
    archs = "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\nset(CMAKE_CUDA_ARCHITECTURES 70 80)\nendif()\n"
    option = 'option(P_FAST "" OFF)\nif(P_FAST)\nadd_compile_definitions(FAST)\nendif()\n'
    code = "#ifdef TRACE\nint x;\n#endif\n#ifdef FAST\nint y;\n#endif\n"
    project.write({"CMakeLists.txt": LIBRARY.replace("project(", f"{archs}project(") + option, "k.cu": code})
    text = everybuild.init(project.root, toolkit=CUDA).read_text()
    assert 'arch = ["sm_50", "sm_70", "sm_80", "sm_90", "default"]' in text and "\n# TRACE = [false, true]" in text
    builds = everybuild.matrix(project.root)
    assert (builds.builds[0]["arch"], builds.builds[0]["P_FAST"]) == ("default", "OFF")
    assert "-DP_FAST=ON" in builds.flags[-1].split()


def test_an_assemblers_object_is_linked(project):
    makefile = "p: k.cu t.s\n\tas t.s -o t.o\n\tnvcc k.cu t.o -o p\n"
    project.write({"Makefile": makefile, "t.s": ".data\n.globl table\ntable: .long 0\n"})
    report = project.write({"k.cu": "extern int table;\nint main() { return table; }\n"}).check(**ONE)
    assert (report.exit_code(), report.plan.links) == (0, 1)


def test_kernels_are_turned_on_though_all_files_get_the_toolkits_headers(project):
    makefile = "CAP=30\nall: h.o\nifeq ($(WITH_CUDA),1)\nall: k.o\nendif\n"
    makefile += "h.o:\n\t$(CXX) -I$(CUDA_HOME)/include -c h.cpp\nk.o:\n\tnvcc -arch=sm_$(CAP) -c k.cu\n"
    report = project.write({"Makefile": makefile, "h.cpp": "int h;\n", "k.cu": KERNEL}).check("quick", toolkit=CUDA)
    assert [(f.kind, f.condition) for f in report.findings] == [("unsupported-arch", "arch == default and WITH_CUDA")]
    assert "the architecture is given as CAP" in report.notes


@pytest.mark.parametrize(("arch", "findings"), [("sm_80", 0), ("sm_$(CAP)", 1), ("sm_52", 1)])
def test_a_header_may_refuse_architectures_that_the_build_cannot_be_given(project, arch, findings):
    makefile = f"{'CAP=80' * ('CAP' in arch)}\nk.o:\n\tnvcc -arch={arch} -c k.cu\n"
    project.write({"Makefile": makefile, "k.cu": f"#include <cuda/atomic>\n{KERNEL}"})
    report = project.check("quick", toolkit="cuda-12.0")
    assert bool(report.findings) == findings
    assert any("#error" in note for note in report.notes) == (not findings)


def test_a_headers_error_for_every_architecture_stays_a_finding(project):
    makefile = "k.o:\n\tnvcc -arch=sm_60 -std=c++14 -c k.cu\n"
    project.write({"Makefile": makefile, "k.cu": f"#include <thrust/version.h>\n#include <thrust/pair.h>\n{KERNEL}"})
    report = project.check("quick", toolkit=f"{CUDA},cuda-13.0")
    assert {finding.kind for finding in report.findings} == {"unsupported-arch", "static-error"}


def test_a_refusal_that_quotes_each_value_is_one_note(project):
    guard = 'if(CMAKE_CUDA_ARCHITECTURES MATCHES "^5")\nmessage(FATAL_ERROR ${CMAKE_CUDA_ARCHITECTURES})\nendif()\n'
    project.write({"CMakeLists.txt": f"{HEAD}{guard}project(p CUDA)\nadd_library(p k.cu)\n", "k.cu": KERNEL})
    notes = project.check("predict", toolkit=CUDA, arch="sm_50,sm_52,sm_80").notes
    assert sum(note.startswith("left out: arch <= sm_52") for note in notes) == 1
