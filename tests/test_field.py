"""What real projects bring: downloads, slow configures, builds within builds, and runs that a budget ends."""

import json
import tracemalloc
from collections import Counter

import pytest
from support import CUDA, KERNEL, session_of
from test_infer import HEAD, ONE

import everybuild
from everybuild import EverybuildError
from everybuild.buildsystems import asked
from everybuild.buildsystems.cmake import configure, reply
from everybuild.buildsystems.cmake.trace import read_trace
from everybuild.engine.executor import Executor
from everybuild.engine.paths import lone_sources
from everybuild.infer import inference, toolkits
from everybuild.model import Phase
from everybuild.model.places import BUILD, PROJECT, Places
from everybuild.plan.cover import unit_sample
from everybuild.space import Axis, Space, format_condition, parse_condition
from everybuild.toolchains import Toolbox

FETCHES = """
    include(FetchContent)
    set(source URL https://example.invalid/dep.zip)
    FetchContent_Declare(dep ${source})
    FetchContent_MakeAvailable(dep)
"""


def cmake(project, lists):
    code = "#ifdef FAST\nint x = nullptr;\n#endif\n"
    return project.write(
        {"CMakeLists.txt": f"{HEAD}project(p CUDA)\nadd_library(p OBJECT a.cu)\n{lists}", "a.cu": code}
    )


def test_an_option_is_not_tried_at_the_price_of_a_download(project):
    report = cmake(project, f'option(P_MORE "" OFF)\nif(P_MORE)\n{FETCHES}\nendif()').check("predict", **ONE)
    assert "P_MORE" not in report.axes and report.complete
    assert any(note.endswith("need another option: P_MORE") for note in report.notes)


def test_options_that_the_budget_leaves_no_time_for_are_unchecked(project, monkeypatch):
    monkeypatch.setattr(inference, "_SHARE_FOR_OPTIONS", 0)
    cmake(project, 'option(P_FAST "" OFF)\nif(P_FAST)\nadd_compile_definitions(FAST)\nendif()')
    report = project.check("predict", budget=1000, **ONE)
    assert report.exit_code() == 3 and "P_FAST" in report.unchecked[0].what


def test_sources_with_a_build_of_their_own_are_named(project):
    rule = "all:\n\tnvcc -c {}.cu\n"
    project.write({"Makefile": rule.format("a"), "a.cu": KERNEL, "lab/Makefile": rule.format("b"), "lab/b.cu": KERNEL})
    way_out = "lab has a Makefile of its own: run `everybuild check` in that folder"
    assert f"no configuration compiles 1 GPU source (lab/b.cu); {way_out}" in project.check("predict", **ONE).notes


def test_a_named_source_is_checked_with_the_makefile_that_builds_it(project):
    rule = "all:\n\tnvcc -DLAB -c {}.cu\n"
    files = {"Makefile": rule.format("a"), "a.cu": KERNEL, "lab/Makefile": rule.format("b")}
    project.write(files | {"lab/b.cu": "#ifdef LAB\nint x = nullptr;\n#endif\n"})
    words = ("check", "lab/b.cu", "--toolkit", CUDA, "--arch", "sm_80")
    done = project.run(*words)
    assert "the project is lab" in done.stderr and "--> b.cu:2" in done.stdout
    project.write({"Makefile": "all:\n\t$(MAKE) -C lab\n"})
    assert "--> lab/b.cu:2" in project.run(*words).stdout


def test_a_file_that_the_build_keeps_from_old_architectures_is_not_given_them(project):
    needs = "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800\nint x = nullptr;\n#endif\n"
    rule = "all:\n\tnvcc -gencode arch=compute_70,code=sm_70 -c a.cu\n\tnvcc -arch=sm_80 -c new.cu\n"
    project.write({"Makefile": rule, "a.cu": f"\n{needs}", "new.cu": needs})
    finding = project.settings(arch=["sm_60", "sm_80"], sources=None).finding()
    assert (finding.units, finding.condition) == (("a.cu",), "arch <= sm_60")


def test_a_vendor_that_builds_none_of_the_named_files_is_not_asked_further(project, monkeypatch):
    monkeypatch.setattr(Toolbox, "offered", lambda self, family: [CUDA])
    rule = "all:\n\tif command -v nvcc; then nvcc -c a.cu; else hipcc -c b.hip; fi\n"
    project.write({"Makefile": rule, "a.cu": KERNEL, "b.hip": f"#include <hip/hip_runtime.h>\n{KERNEL}"})
    report = everybuild.check(project.root / "b.hip", dry_run=True, arch="sm_80,gfx906")
    assert all(toolkit.startswith("rocm") for toolkit in report.axes["toolkit"])
    assert any(note.startswith("cuda is left out: its default build compiles none") for note in report.notes)


def test_static_members_of_several_classes_are_not_one_symbol(project):
    header = "#define CASE(name) struct name { static int id; }; int name::id = 0;\n"
    files = {"case.h": header, "a.cu": '#include "case.h"\nCASE(A)\nCASE(B)\n', "b.cu": '#include "case.h"\nCASE(C)\n'}
    project.write(files).settings(build={"link": "shared"})
    assert project.check("predict").work.suspects.raised == 0
    project.write({"b.cu": '#include "case.h"\nCASE(B)\n'})
    assert "B::id is defined in more" in project.finding(depth="predict").message


def test_of_very_many_generated_files_the_needed_ones_are_made_a_few_at_a_time(project, monkeypatch, tmp_path):
    monkeypatch.setattr(reply, "_MOST_ASKED_ALONE", 2)
    monkeypatch.setattr(reply, "_GOALS_A_COMMAND", 2)
    lists = f"""
        add_custom_command(OUTPUT extra.h COMMAND touch {tmp_path}/ran extra.h)
        add_custom_target(extras DEPENDS extra.h)
        foreach(n RANGE 2)
          add_custom_command(OUTPUT made${{n}}.cu COMMAND touch made${{n}}.cu)
          target_sources(p PRIVATE made${{n}}.cu)
        endforeach()
    """
    report = cmake(project, lists).settings(sources=None).check("predict")
    assert report.complete and not (tmp_path / "ran").exists()


def test_a_configure_whose_trace_has_no_end_is_stopped(project, monkeypatch):
    monkeypatch.setattr(configure, "_LARGEST_FILE", 32 << 20)
    lists = 'string(REPEAT "x" 1000000 long)\nwhile(TRUE)\nset(copy "${long}")\nendwhile()'
    (unchecked,) = cmake(project, lists).settings(sources=None).check("predict").unchecked
    assert "its trace passed 32 MB" in unchecked.why


def test_a_linters_targets_are_left_empty_and_others_as_they_are(project):
    lists = """
        foreach(source a.cu)
          add_custom_target(tidy-${source} DEPENDS absent.cu COMMAND $<NO_SUCH_EXPRESSION>)
        endforeach()
        add_custom_target(header COMMAND printf "%s%s" "" "#error made" > made.h BYPRODUCTS made.h VERBATIM)
        add_dependencies(p header)
        target_include_directories(p PRIVATE ${CMAKE_BINARY_DIR})
    """
    cmake(project, lists).write({"a.cu": '#include "made.h"\n'})
    assert "made" in project.settings(sources=None).finding().message


def test_the_lowest_architecture_of_a_region_meets_the_newest_toolkit_that_has_it(project):
    project.write({"a.cu": "#if __CUDA_ARCH__ >= 600\nint x;\n#endif\n"})
    classes = project.settings([CUDA, "cuda-12.6", "cuda-13.0"], ["sm_50", "sm_60", "sm_75", "sm_90"]).classes()
    (unit,) = classes.project.units
    sample = [config for config, until in unit_sample(classes, unit, unit.when) if until >= Phase.ASSEMBLE]
    assert {"toolkit": "cuda-12.6", "arch": "sm_60"} in map(classes.space.describe, sample)


def test_a_warning_that_names_nvcc_does_not_make_a_project_cudas(project):
    project.write({"CMakeLists.txt": "add_compile_options(-Wno-nvcc-compat)", "a.cpp": "#include <hip/hip_runtime.h>"})
    chosen, *_ = toolkits.inferred_toolkits(session_of(project.settings(sources=["a.cpp"]).root).services, [])
    assert chosen and all(toolkit.startswith("rocm") for toolkit in chosen)


def test_a_named_source_is_checked_in_each_unit_that_includes_it(project):
    project.write(
        {"a.cu": KERNEL, "b.cu": '#include "a.cu"\n', "c.cu": '#include "c.cuh"\n', "c.cuh": KERNEL}
    ).settings()
    assert lone_sources(project.root, [project.root / "c.cu"]) == {"c.cu"}
    for name, units in (("a.cu", {"a.cu", "b.cu"}), ("c.cu", {"c.cu"})):
        assert everybuild.check(project.root / name, dry_run=True).plan.runs.keys() == units
    project.write({"d.cpp": ""})
    with pytest.raises(EverybuildError, match="nothing that is checked"):
        everybuild.check(project.root / "d.cpp")


def test_a_missing_header_may_have_a_name_of_a_toolkits(project):
    project.write({"a.cu": "#include <absent/sensor.h>\nint f() { return sensor::computeMode; }\n"})
    assert not project.settings([CUDA, "cuda-13.0"]).check("predict").findings


def test_architectures_between_two_that_fail_are_taken_to_fail(project, monkeypatch):
    def without_refining(self, plan, turn, original=Executor._next):
        self._isolator.further.clear()
        return original(self, plan, turn)

    monkeypatch.setattr(Executor, "_next", without_refining)
    monkeypatch.setattr("everybuild.plan.planner._ISOLATED_IN_FULL", 0)
    archs = [f"sm_{n}" for n in (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89)]
    code = '#ifdef __CUDA_ARCH__\nstatic_assert(__CUDA_ARCH__ >= 870, "");\n#endif\n'
    report = project.write({"a.cu": code}).settings(arch=archs).check("cover")
    (finding,) = report.findings
    assert (finding.condition, finding.extent) in [(f"arch <= sm_{n}", "estimated") for n in (75, 80, 86)]
    assert report.work.finished_runs < len(archs)


def test_the_axes_are_those_of_the_projects_own_gpu_code(project):
    lists = """
        project(p CXX)
        option(P_HALF "declared, and never passed on" OFF)
        add_subdirectory(third_party/fmt)
        add_library(p OBJECT kernel.cpp viewer.cpp)
    """
    files = {
        "CMakeLists.txt": HEAD + lists,
        "third_party/fmt/CMakeLists.txt": 'option(FMT_X "" OFF)\nif(FMT_X)\nadd_library(x OBJECT x.cpp)\nendif()\n',
        "third_party/fmt/x.cpp": "",
        "kernel.cpp": "#include <hip/hip_runtime_api.h>\n#ifdef P_HALF\nint half;\n#endif\n",
        "viewer.cpp": "#ifdef IMAGE_NO_PNG\nint plain;\n#endif\n",
    }
    axes = everybuild.matrix(project.write(files).root, toolkit="system", arch="gfx906").axes
    assert axes.keys() - {"toolkit", "arch", "CMAKE_BUILD_TYPE"} == {"P_HALF"}


def test_words_that_could_be_pasted_into_a_pragma_do_not_make_a_file_unreadable(project):
    code = "#define JOIN(a, b) a##b\nint JOIN(x, 1), push, _, macro;\n"
    assert project.write({"a.cu": code}).settings().check("predict").complete


def test_a_unit_whose_flags_are_rejected_leaves_no_symbol_undefined(project):
    files = {
        "Makefile": "app:\n\tnvcc -arch=sm_52 -c a.cu\n\tg++ -c main.cpp\n\tg++ a.o main.o -o app\n",
        "a.cu": "int one() { return 1; }\n",
        "main.cpp": "int one();\nint main() { return one(); }\n",
    }
    report = project.write(files).check("predict", toolkit=[CUDA, "cuda-13.0"], arch="default")
    assert [finding.kind for finding in report.findings] == ["unsupported-arch"]


def test_architectures_that_are_only_passed_on_share_their_configures(project, configures, monkeypatch):
    monkeypatch.setitem(asked._MOST_CONFIGURES, False, 1)
    lists = """
        target_compile_definitions(p PRIVATE LOWEST=${CMAKE_CUDA_ARCHITECTURES})
        if(CMAKE_CUDA_ARCHITECTURES EQUAL 62)
          target_compile_definitions(p PRIVATE TEGRA)
        endif()
    """
    cmake(project, lists).write({"a.cu": "#if LOWEST == 70 || defined(TEGRA)\n#error no\n#endif\n"})
    archs = [f"sm_{n}" for n in (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86)]
    (finding,) = project.settings(arch=archs, sources=None).check("predict").findings
    assert finding.condition == "arch >= sm_62 and arch <= sm_70" and len(configures) <= 5


@pytest.mark.parametrize(
    "test",
    [
        "wide = major > 12 or (major == 12 and minor >= 8)",
        'if nvcc_version >= Version("12.8"):',
        "if cuda_version < (12, 8):",
        'test "$(CUDA_MAJOR)" -eq 12 -a "$(CUDA_MINOR)" -gt 7',
    ],
)
def test_a_version_that_a_build_script_tests_is_a_boundary(test):
    assert list(toolkits._boundaries(test.encode(), is_script=True)) == [(12, 8)]


def test_a_range_and_the_projects_own_list_are_written_as_such():
    archs = [f"sm_{n}" for n in (50, 52, 60, 61, 70, 75, 80, 86, 89)]
    space = Space([Axis.plain("arch", "arch", [*archs, "default"])])
    text = "(arch <= sm_70 or arch == default)"
    assert format_condition(space, parse_condition(space, text)) == text


def test_code_behind_a_virtual_function_is_worth_a_compile(project):
    code = """
        template <class T> __global__ void wait(T) { asm volatile("cp.async.wait_all;"); }
        struct Layer { virtual void backward() = 0; };
        template <class T> struct Grid : Layer { void backward() override { wait<<<1, 1>>>(T()); } };
        Layer *make() { return new Grid<int>(); }
    """
    finding = project.write({"a.cu": code}).settings(arch=["sm_75", "sm_80"]).finding(depth="quick")
    assert (finding.kind, finding.condition) == ("unsupported-instruction", "arch <= sm_75")


def test_with_many_boundaries_the_first_toolkit_of_each_upper_side_is_kept():
    offered = [
        f"cuda-{version}" for version in ("12.0", "12.1", "12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.2")
    ]
    chosen, _ = toolkits._handful(offered, Counter({(12, 2): 9, (12, 6): 5, (12, 8): 1}))
    assert len(chosen) == 8 and {"cuda-12.2", "cuda-12.6", "cuda-12.8"} <= set(chosen)


def test_a_flag_that_a_database_has_for_its_own_toolkit_is_no_finding_with_another(project, monkeypatch):
    monkeypatch.setattr(Toolbox, "offered", lambda self, family: [CUDA, "cuda-13.0"])
    entry = {"directory": str(project.root), "file": "a.cu", "command": "nvcc --compress-mode=size -c a.cu"}
    report = project.write({"a.cu": KERNEL, "compile_commands.json": json.dumps([entry])}).check("quick", arch="sm_80")
    assert not report.findings
    assert [(item.what, item.condition) for item in report.unchecked] == [
        ("compile_commands.json", f"toolkit <= {CUDA}")
    ]


def test_a_flag_that_one_toolkit_passes_on_to_gcc_does_not_hide_the_others(project):
    flags = ["-forward-unknown-to-host-compiler", "--compress-mode=size"]
    project.write({"a.cu": "#if CUDART_VERSION >= 13000\n#error new\n#endif\n"})
    report = project.settings([CUDA, "cuda-13.0"], build={"flags": flags}).check("predict")
    assert not report.unchecked
    assert {(f.kind, f.condition) for f in report.findings} == {
        ("other", f"toolkit <= {CUDA}"),
        ("static-error", "toolkit >= cuda-13.0"),
    }


def test_a_trace_of_long_values_is_read_in_little_memory(tmp_path):
    with open(tmp_path / "trace", "w") as trace:
        for turn in range(100):
            line = {"cmd": "string", "args": ["APPEND", "BYTES", f"{turn}, " + "0xab, " * 10_000], "file": "/p/a.cmake"}
            print(json.dumps(line), file=trace)
    tracemalloc.start()
    traced = read_trace(tmp_path / "trace", Places({PROJECT: "/p", BUILD: "/b"}), [], "/scratch")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "BYTES" in traced.configured.reads and peak < (tmp_path / "trace").stat().st_size / 2
