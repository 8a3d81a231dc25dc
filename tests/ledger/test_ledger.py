"""Every GPU file, region, option and architecture ends as checked, excluded or unchecked."""

import pytest
from support import CUDA, HEAD, KERNEL, ONE, cmake_project

RULE = "a.o: a.cu\n\tnvcc -c a.cu\n"


def omitted(tally):
    return {item.name: item.state for item in tally.items}


def accepting(report):
    """The settings that the report's own lines make."""
    lists = {}
    for key, value in (item.accept.removesuffix("]").split(" = [") for item in report.unchecked):
        lists.setdefault(key, []).append(value)
    return {"everybuild.toml": "[build]\n" + "".join(f"{key} = [{', '.join(lists[key])}]\n" for key in lists)}


def test_the_last_line_and_the_counts_of_a_clean_project(project):
    code = f"{KERNEL}#if __CUDA_ARCH__ >= 800\nint wide;\n#endif\n#ifdef _WIN32\nint other;\n#endif\n"
    project.write({"a.cu": code, "b.cu": KERNEL}).settings(arch=["sm_75", "sm_80", "sm_120"])
    coverage = project.check("cover").coverage
    assert (coverage.files.checked, coverage.regions.checked, coverage.archs.checked) == (2, 3, 2)
    assert (omitted(coverage.regions), omitted(coverage.archs)) == ({"a.cu:6": "excluded"}, {"sm_120": "excluded"})
    last = project.run("check").stdout.splitlines()[-1]
    assert last == f"No finding. All 2 files and 3 regions were compiled, with {CUDA} and sm_75 to sm_80."


def test_quick_compiles_one_file_for_each_command_and_counts_the_rest(project):
    rule = "all:\n\tnvcc -c a.cu b.cu c.cu\n\tnvcc -DOTHER -c d.cu\n"
    project.write({"Makefile": rule} | {f"{name}.cu": KERNEL for name in "abc"} | {"d.cu": 'float x = "no";\n'})
    done = project.run("check", "--depth", "quick", "--toolkit", CUDA, "--arch", "sm_80")
    assert done.returncode == 1 and done.stdout.endswith("were read; no compiler saw 2 files.\n")


def test_a_run_that_is_stopped_early_has_its_files_unchecked(project):
    report = project.write({"a.cu": KERNEL}).check("cover", budget=0, **ONE)
    assert (report.exit_code(), report.exit_code(require_complete=False)) == (3, 0)
    assert omitted(report.coverage.files) == {"a.cu": "unchecked"}


def test_a_file_that_nothing_builds_is_unchecked_unless_it_is_not_the_projects(project):
    files = ["lost [1].cu", "clone/x.cu", "module/y.cu", "fetched/z.cu", "other.hip", "part.cu"]
    project.write(dict.fromkeys(files, KERNEL) | {"Makefile": RULE, "clone/.git": "", ".gitignore": "fetched/\n"})
    project.write({".gitmodules": '[submodule "m"]\n\tpath = module\n', "a.cu": '#if 0\n#include "part.cu"\n#endif\n'})
    project.shell("git init -q .")
    report = project.check("predict", **ONE)
    assert omitted(report.coverage.files) == dict.fromkeys(files, "excluded") | {"lost [1].cu": "unchecked"}
    assert report.exit_code() == 3 and project.write(accepting(report)).check("predict", **ONE).complete


def test_a_known_gap_is_accepted_only_as_far_as_it_was_known(project):
    code = "#ifdef A\n#include <absent.h>\n#endif\n#ifdef B\nint b;\n#endif\n"
    macros = {"A": [False, True], "B": [False, True]}
    (item,) = project.write({"a.cu": code}).settings(macros=macros).check().unchecked
    assert item.accept == 'known-gaps = ["a.cu when A"]'
    report = project.settings(macros=macros, build={"known-gaps": ["a.cu when A"]}).check()
    assert report.complete and any("1 known gap: a.cu when A" in note for note in report.notes)
    assert project.write({"a.cu": code.replace("int b;", "#include <absent.h>")}).check().exit_code() == 3


@pytest.mark.parametrize(("macro", "state"), [("FAST", "unchecked"), ("ONLY_FOR_TOOLS", "excluded")])
def test_an_option_that_lacks_a_package_matters_only_if_gpu_code_depends_on_it(project, macro, state):
    lists = f'option(MORE "" OFF)\nif(MORE)\nfind_package(Absent REQUIRED)\nadd_compile_definitions({macro})\nendif()'
    report = cmake_project(project, lists).check("predict", **ONE)
    assert (
        omitted(report.coverage.options)["MORE=ON"]
        == omitted(report.coverage.regions).get("a.cu:2", "excluded")
        == state
    )
    assert report.complete == (state == "excluded")
    assert project.write(accepting(report)).check("predict", **ONE).complete


def test_code_behind_a_known_fault_is_named_and_is_no_gap(project, tmp_path):
    code = "#ifdef OLD\n#error not ported\n#endif\n"
    project.write({"a.cu": code}).settings(macros={"OLD": [False, True]}).check(write_baseline=tmp_path / "known")
    report = project.write({"a.cu": f"{code}#ifdef OLD\nnot C++\n#endif\n"}).check(baseline=tmp_path / "known")
    assert (report.exit_code(), report.complete, omitted(report.coverage.regions)) == (0, True, {"a.cu:5": "excluded"})
    assert any("behind a fault" in note and note.endswith("a.cu:5") for note in report.notes)


def test_a_baselines_fault_in_a_file_that_left_the_build_is_not_fixed(project, tmp_path):
    project.write({"Makefile": "all:\n\tnvcc -c a.cu b.cu\n", "a.cu": KERNEL, "b.cu": "int x = nullptr;\n"})
    project.check(write_baseline=tmp_path / "known", **ONE)
    comparison = project.write({"Makefile": RULE}).check(baseline=tmp_path / "known", **ONE).baseline
    assert (comparison.mended, comparison.not_checked) == ((), 1)


@pytest.mark.parametrize(
    ("lists", "matrix", "what"),
    [
        ("set_target_properties(p PROPERTIES CUDA_STANDARD 17)", {"std": ["c++17", "c++20"]}, "std = c++20"),
        (
            "add_library(s SHARED a.cu)\ntarget_link_options(s PRIVATE -fuse-ld=bfd)",
            {"linker": ["gold"]},
            "linker = gold",
        ),
        ('set(CMAKE_CUDA_FLAGS "")', {"flags": {"debug": {"on": ["-G"], "off": []}}}, "debug = on"),
    ],
    ids=["std", "linker", "flags"],
)
def test_a_value_that_does_not_take_effect_is_unchecked(project, lists, matrix, what):
    report = cmake_project(project, lists).settings(sources=None, **matrix).check("predict")
    assert [item.what for item in report.unchecked] == [what]


def test_a_standard_that_the_compiler_does_not_know_is_no_finding(project):
    report = project.write({"a.cu": KERNEL}).settings(std=["c++17", "c++23"]).check()
    assert not report.findings and {item.condition for item in report.unchecked} == {"std >= c++23"}


def test_the_requirement_of_a_toolkit_is_no_finding_and_one_that_the_own_list_breaks_is(project):
    code = "#if CUDART_VERSION < 13000\n#error too old\n#endif\n#if __CUDA_ARCH__ == 750\n#error too small\n#endif\n"
    lists = f"{HEAD}project(p CUDA)\nadd_library(p OBJECT a.cu)\n"
    project.write(
        {
            "a.cu": code,
            "CMakeLists.txt": lists.replace("project", 'set(CMAKE_CUDA_ARCHITECTURES 75 80 CACHE STRING "")\nproject'),
        }
    )
    (finding,) = project.check("predict", toolkit=[CUDA, "cuda-13.0"], arch="sm_75,sm_80").findings
    assert (finding.message, finding.condition) == ("#error too small", "arch <= sm_75")
