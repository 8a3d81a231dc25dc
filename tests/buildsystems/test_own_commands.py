"""A project's commands stay its own: how an architecture gets into them, and which goals are built."""

import pytest
from support import CUDA, CUDA_ID, HEAD, KERNEL, ONE, asked, place

from everybuild.buildsystems.backend import Request
from everybuild.buildsystems.make.goals import goals_for

FROM_90 = "#if __CUDA_ARCH__ >= 900\nint x = nullptr;\n#endif\n"


@pytest.mark.parametrize(
    ("lines", "flags", "arch", "wanted"),
    [
        ("", "-arch=sm_70", "sm_86", "-arch=sm_86"),
        ("", "-arch compute_70", "sm_86", "-arch=compute_86"),
        ("", "-gencode arch=compute_70,code=sm_70", "sm_90a", "-gencode=arch=compute_90a,code=sm_90a"),
        ("", "-gencode arch=compute_90a,code=sm_90a", "sm_80", "-gencode arch=compute_90a,code=sm_90a"),
        ("", "-arch=sm_70 -cubin", "sm_80+sm_86", "-arch=sm_80 -cubin"),
        ("N ?= 70", "-arch=sm_$(N) -code=sm_$(N),sm_90", "sm_86", "-arch=sm_86 -code=sm_86,sm_90"),
        ("N := $(shell false)", "$(if $(N),-arch=sm_$(N)) -DN=$(N)", "sm_86", "-arch=sm_86 -DN=86"),
        (
            "N = sm_70",
            "-arch=$(N) -DN=$(N)",
            "sm_80+sm_86",
            "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_86,code=sm_86 -DN=sm_70",
        ),
        ("N = 70 75", "$(foreach n,$(N),-code=sm_$(n))", "sm_80+sm_86", "-code=sm_80 -code=sm_86"),
        (
            "N = -arch=sm_70",
            "$(N) -gencode arch=compute_60,code=compute_60",
            "sm_86",
            "-arch=sm_86 -gencode arch=compute_60,code=compute_60",
        ),
    ],
)
def test_the_architecture_in_a_makefile(project, lines, flags, arch, wanted):
    project.write({"Makefile": f"{lines}\na.o:\n\tnvcc {flags} -c a.cu\n", "a.cu": KERNEL})
    (edge,) = asked(project.settings(arch=[arch], sources=None), Request(CUDA_ID, arch), "make").edges
    assert " ".join(edge.argv[1 : edge.argv.index("-c")]) == wanted


def test_a_rule_that_cannot_take_a_list_is_a_finding_at_its_flag(project):
    makefile = "N ?= 80\nF = $(foreach n,$(N),-gencode arch=compute_$(n),code=sm_$(n))\na.ptx:\n\tnvcc $(F) -ptx a.cu\n"
    project.write({"Makefile": makefile, "a.cu": KERNEL}).settings(arch=["sm_80", "sm_80+sm_86"], sources=None)
    finding = project.finding()
    assert (place(finding.location), finding.fails_in) == ("Makefile:4", ({"arch": ["sm_80+sm_86"]},))


def test_a_cmake_target_that_fixes_its_architecture_is_still_built_for_another(project):
    lists = "project(p CUDA)\nadd_library(p a.cu)\nset_target_properties(p PROPERTIES CUDA_ARCHITECTURES 80)\n"
    project.write({"CMakeLists.txt": HEAD + lists, "a.cu": FROM_90}).settings(arch=["sm_80", "sm_90"], sources=None)
    finding = project.finding()
    assert finding.condition == "arch >= sm_90" and "nullptr" in project.shell(finding.reproduce).stdout


def test_a_flag_for_the_hosts_own_processor_is_not_one_for_its_gpu(project):
    lists = "project(p CUDA)\nadd_library(p a.cu)\ntarget_compile_options(p PRIVATE -Xcompiler=-march=native)\n"
    report = project.write({"CMakeLists.txt": HEAD + lists, "a.cu": KERNEL}).check(
        "predict", toolkit=CUDA, arch="default"
    )
    assert report.complete and not report.findings


BEYOND = {
    "cmake": {
        "CMakeLists.txt": f"{HEAD}project(p CUDA)\nadd_library(p OBJECT a.cu)\n"
        "add_library(q OBJECT EXCLUDE_FROM_ALL b.cu)\n"
    },
    "make": {"Makefile": "$(info no GPU)\na.o:\n\tnvcc -c a.cu\nmore:\n\tmkdir -p out && nvcc -c b.cu -o out/b.o\n"},
}


@pytest.mark.parametrize("system", BEYOND)
def test_a_file_outside_the_default_goal_is_built_through_its_own(project, system):
    project.write(BEYOND[system] | {"a.cu": KERNEL, "b.cu": FROM_90}).settings(arch=["sm_80", "sm_90"], sources=None)
    finding = project.finding()
    assert place(finding.location) == "b.cu:2" and "nullptr" in project.shell(finding.reproduce).stdout
    report = project.write({"b.cu": "int x = nullptr;\n"}).check()  # as in a test that must not compile
    assert not report.findings and [item.what for item in report.unchecked] == ["b.cu"]


def test_the_rule_of_a_file_that_an_option_adds_is_not_used_without_that_option(project):
    makefile = "all: a.o\nifdef MORE\nF = -DMORE\nall: b.o\nendif\na.o:\n\tnvcc -c a.cu\nb.o:\n\tnvcc $(F) -c b.cu\n"
    project.write({"Makefile": makefile, "a.cu": KERNEL, "b.cu": "#ifndef MORE\nint x = nullptr;\n#endif\n"})
    report = project.check(**ONE)
    assert "MORE" in report.axes and report.complete and not report.findings


@pytest.mark.parametrize(
    ("recipe", "is_made", "is_listed"),
    [
        ("nvcc b.cu -o b && ./b", True, True),
        ("nvcc -c b.cu && publish b.o", False, True),
        ("nvcc -c b.cu -DV=`publish`", False, True),
        ("$(MAKE) b.cu && publish", False, False),
        ("+publish b.cu", False, False),
    ],
)
def test_a_goal_that_does_more_than_build_is_never_made(recipe, is_made, is_listed):
    """Even a dry run carries out the last two."""
    listed = []
    goals = goals_for(["b.cu"], f"\n# Files\n\ngoal:\n\t{recipe}\n\n", lambda goal: listed.append(goal) or recipe)
    assert (list(goals), listed) == (["goal"] * is_made, ["goal"] * is_listed)


def test_the_other_vendors_flags_for_the_host_compiler_stay(project):
    project.write({"Makefile": "a.o:\n\tg++ --offload-arch=gfx906 -c a.cpp\n", "a.cpp": ""})
    (edge,) = asked(project.settings(sources=None), Request(CUDA_ID, "sm_80"), "make").edges
    assert "--offload-arch=gfx906" in edge.argv and not edge.is_rewritten
