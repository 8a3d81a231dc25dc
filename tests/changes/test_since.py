"""`--since`: what a change affects. Most units are C++, since CUDA's headers take a second to read."""

import os
import random
import subprocess

import pytest
from generated import FLAGS, SWITCHES, Generator
from reference import real_passes
from support import Workspace

import everybuild
from everybuild import EverybuildError
from everybuild.engine.options import Options
from everybuild.engine.scope import scope_of, selection_of
from everybuild.engine.session import load_project, open_session
from everybuild.model import Events
from everybuild.plan import InputClasses
from everybuild.preprocessor.units import preprocess
from everybuild.space import format_condition, implies
from everybuild.space.sample import combinations

MACROS = {"A": [False, True], "B": [False, True]}
CMAKE = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n"


def git(root, *words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *who, *words], cwd=root, check=True, capture_output=True)


def commit(root):
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "a state")


def host(project, files, **build):
    project.write(files).settings(macros=MACROS, sources=["*.cpp"], build=build)
    commit(project.root)
    return project


class Said(Events):
    def __init__(self):
        self.lines = []

    def status(self, text):
        self.lines.append(text)


def compared(root, since="HEAD", depth="cover", events=None):
    session = open_session(root, options := Options(since=since, depth=depth, events=events or Events()))
    selection, project = selection_of(root, [], options), load_project(session)
    classes = InputClasses(project, preprocess(session.services, project))
    if events:
        events.lines.clear()  # keep only what the comparison reports
    return classes, scope_of(session, classes, selection, options).affected


def affected(root, **options):
    classes, found = compared(root, **options)
    return {t.label: format_condition(classes.space, when) for t, when in found.items() if when.satisfiable()}


ONLY_A = "#ifdef A\n{}\n#endif\n"
EDITS = {
    "branch": ("int a;\n" + ONLY_A.format("int b;"), "int a;\n" + ONLY_A.format("long b;"), "A"),
    "new_branch": ("void f() {\n}\n", "void f() {\n" + ONLY_A.format("{\n}") + "}\n", "A"),
    "guard": ("#if A\nint a;\n#endif\n", "#if A || B\nint a;\n#endif\n", "not A and B"),
    "wrapped": ("int a;\nint b;\n", "int a;\n" + ONLY_A.format("int b;"), "not A"),
    "moved": ("int a; // one\nint b;\n", "\n\n/* two */ int a; int\n  b;\n", None),
    "reordered": ("int a;\nint b = a;\n", "int b = a;\nint a;\n", "always"),
    "macro": (*(f"#define N {n}\n#define M N\n" + ONLY_A.format("int a = M;") for n in (1, 2)), "A"),
    "unused_macro": ("int a;\n", "#define N 1\nint a;\n", None),
    "late_macro": ("#define N 1\nint a = N;\n", "int a = N;\n#define N 1\n", "always"),
    "tested_macro": (*(f'#define ON {n}\n#include "tests_on.h"\n' for n in (0, 1)), "B"),
    "swapped_modes": (
        *("".join(f'#define ON {n}\n#include "tests_on.h"\n#undef ON\n' for n in ns) for ns in ("01", "10")),
        "always",
    ),
    "includes": ('#include "one.h"\n#include "two.h"\n', '#include "two.h"\n#include "one.h"\n', "always"),
    "raw_string": (*(ONLY_A.format(f'auto s = R"({word})";') for word in ("add", "sub")), "A"),
    "bad_guard": ("int a;\n", "int a;\n" + ONLY_A.format("#if 1 +\n#endif"), "A"),
    "second_else": ("#if 1\n#else\n#endif\n", "#if 1\n#else\n#else\n#endif\n", "always"),
}
READERS = {
    "edited_header": (ONLY_A.format('#include "edited.h"'), "A"),
    "deleted_header": (ONLY_A.format('#include "deleted.h"'), "A"),
    "shadowed_header": (ONLY_A.format("#include <shadowed.h>"), "A"),
    "optional_header": ('#if B && __has_include("optional.h")\nint a;\n#endif\n', "B"),
    "embedded_file": (ONLY_A.format('asm(".incbin \\"table.bin\\"");'), "A"),
    "ignored_header": ('#include "ignored.h"\n#include "edited_comment.h"\n', None),
    "untouched": ('#include "one.h"\n', None),
}


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    project = Workspace(tmp_path_factory.mktemp("edited") / "a project")
    files = dict.fromkeys(("edited.h", "deleted.h", "second/shadowed.h", "ignored.h", "table.bin"), "int h;\n")
    files |= {"one.h": "int one;\n", "two.h": "int two;\n", "edited_comment.h": "// old\n", ".gitignore": "ignored.h\n"}
    files |= {"tests_on.h": "#if ON && B\nint on;\n#elif B\nint off;\n#endif\n"}
    files |= {f"{name}.cpp": texts[0] for name, texts in (EDITS | READERS).items()}
    host(project, files, flags=["-Ifirst", "-Isecond"])
    project.write({f"{name}.cpp": texts[1] for name, texts in EDITS.items()} | {"edited_comment.h": "// new\n"})
    project.write(dict.fromkeys(["edited.h", "first/shadowed.h", "optional.h", "table.bin", "new.cpp"], "long h;\n"))
    (project.root / "deleted.h").unlink()
    os.utime(project.root / "one.h", (1, 1))  # git would like to note this in its index
    before, said = project.contents(), Said()
    return project, affected(project.root, events=said), before, said.lines


@pytest.mark.parametrize("name", [*EDITS, *READERS])
def test_a_unit_is_affected_just_where_its_input_differs(edited, name):
    assert edited[1].get(f"{name}.cpp") == (EDITS | READERS)[name][-1]


def test_a_new_unit_is_affected_everywhere_and_an_untouched_one_is_read_once(edited):
    _, found, _, said = edited
    assert found["new.cpp"] == "always"
    assert any("comparing branch.cpp" in line for line in said)
    assert not any("untouched.cpp" in line for line in said)


def test_the_repository_is_left_alone(edited):
    project, _, before, _ = edited
    assert project.contents() == before


def test_at_exact_comments_and_moved_lines_count(edited):
    found = affected(edited[0].root, depth="exact")
    assert [found.get(f"{name}.cpp") for name in ("moved", "ignored_header", "branch", "untouched")] == [
        "always", "always", "A", None,
    ]  # fmt: skip


@pytest.mark.parametrize("seed", range(2))
def test_wherever_the_real_preprocessor_gives_other_tokens_a_unit_is_affected(project, seed):
    generator, chance = Generator(seed), random.Random(seed)
    files = generator.files("a.cpp")
    project.write(files).settings(macros=SWITCHES, sources=["*.cpp"], build={"flags": FLAGS})
    commit(project.root)

    def tokens(classes):
        space, unit = classes.space, classes.project.units[0]
        configs = map(space.pick, combinations(space, unit.when, range(len(space.axes))))
        return {config: real_passes(classes, unit, config)[0].tokens for config in configs}

    before = tokens(project.classes())
    for _ in range(2):
        name = chance.choice(["a.cpp", "a.cpp", "forced.h", "first/h0.h", "first/h1.h"])
        lines = files[name].split("\n")
        at = chance.choice([at for at, line in enumerate(lines) if line.startswith(("mark", "#undef")) or not line])
        lines[at] = generator.statement(2, 2) + chance.choice([lines[at], ""])
        classes, found = compared(project.write(files | {name: "\n".join(lines)}).root)
        for config, now in tokens(classes).items():
            assert now == before[config] or implies(classes.space.point(config), found[classes.project.units[0]])


def test_a_change_for_old_architectures_is_built_only_there(project):
    old = "__global__ void k(int *p) {{\n#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700\n*p = {};\n#endif\n}}\n"
    project.write({"a.cu": old.format(1), "b.cpp": "#error an old fault\n"})
    commit(project.settings(arch=["sm_60", "sm_70", "sm_80"], sources=["*.cu", "*.cpp"]).root)
    report = project.write({"a.cu": old.format("nonesuch")}).check("cover", since="HEAD")
    (finding,) = report.findings
    assert (finding.location.line, finding.condition, report.work.planned_runs) == (3, "arch <= sm_60", 1)
    assert finding.grid.cells == (("fails", "unknown", "unknown"),)
    assert [(item.what, item.condition) for item in report.left_out] == [("a.cu", "arch >= sm_70"), ("b.cpp", "always")]


def test_predictions_are_limited_to_the_change(project):
    fault = "#ifdef {}\n#error no\n#endif\n"
    host(project, {"a.cpp": fault.format("A")}).write({"a.cpp": fault.format("A") + fault.format("B")})
    findings = project.check("predict", since="HEAD").findings
    assert all(finding.fails_in[0]["B"] == [True] for finding in findings)
    assert 5 in [finding.location.line for finding in findings]


def test_prose_costs_no_second_reading_and_the_report_says_that_nothing_was_checked(project):
    host(project, {"a.cpp": "#error old\n"}).write({"README.md": "new\n"})
    said = Said()
    assert (affected(project.root, events=said), said.lines) == ({}, [])
    done = project.run("check", "--since", "HEAD")
    assert done.returncode == 0
    assert "affects 0 of 1 unit; the rest was left out, and is not checked" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("No finding in what changed since HEAD")


def test_a_link_is_affected_by_a_removed_definition_or_unit(project):
    files = {"main.cpp": "int f(), g();\nint main() { return f() + g(); }\n", "g.cpp": "int g() { return 0; }\n"}
    host(project, files | {"f.cpp": "int f() { return 0; }\n"}, link="executable")
    project.write({"f.cpp": ONLY_A.format("int f() { return 0; }")})
    assert affected(project.root) == {"f.cpp": "not A", "project": "not A"}
    git(project.root, "checkout", "f.cpp")
    (project.root / "g.cpp").unlink()
    assert project.finding(depth="cover", since="HEAD").kind == "undefined-symbol"


def test_a_link_that_an_old_fault_blocks_is_unchecked(project):
    host(project, {"a.cpp": "int a;\n", "b.cpp": "#error old\n"}, link="shared").write({"a.cpp": "long a;\n"})
    report = project.check("cover", since="HEAD")
    assert (report.findings, [item.what for item in report.unchecked]) == ((), ["b.cpp"])


def test_flags_generated_files_and_refusals_of_the_build_files(project):
    def lists(value, extra=""):
        return f"""{CMAKE}option(FAST "" OFF)
            if(FAST)\nset(VALUE {value})\nelse()\nset(VALUE 0)\nendif()
            configure_file(config.h.in config.h)
            add_library(parts OBJECT defined.cpp generated.cpp flagged.cpp same.cpp)
            target_include_directories(parts PRIVATE ${{CMAKE_BINARY_DIR}})
            target_compile_definitions(parts PRIVATE GIVEN=${{VALUE}})
            {extra}\n"""

    files = {"defined.cpp": "int a = GIVEN;\n", "generated.cpp": '#include "config.h"\nint b = MADE;\n'}
    files |= {"flagged.cpp": "", "same.cpp": '#include "config.h"\n', "config.h.in": "#define MADE @VALUE@\n"}
    project.write(files | {"CMakeLists.txt": lists(1)}).settings(sources=None, options={"FAST": ["OFF", "ON"]})
    commit(project.root)
    project.write({"CMakeLists.txt": lists(2, "set_source_files_properties(flagged.cpp PROPERTIES COMPILE_FLAGS -O1)")})
    assert affected(project.root) == {"defined.cpp": "FAST", "generated.cpp": "FAST", "flagged.cpp": "always"}

    project.write({"CMakeLists.txt": lists(1, "if(FAST)\nmessage(FATAL_ERROR no)\nendif()")})
    assert len(project.check("predict", since="HEAD").findings) == 1
    commit(project.root)
    assert not project.write({"same.cpp": "int c;\n"}).check("predict", since="HEAD").findings


def test_changed_settings_widen_the_space_and_change_flags(project):
    host(project, {"a.cpp": "int a;\n", "b.cpp": "int b = N;\n"}, flags=["-DN=1"])
    project.settings(arch=["sm_80", "sm_90"], macros=MACROS, sources=["*.cpp"], build={"flags": ["-DN=2"]})
    assert affected(project.root) == {"a.cpp": "arch >= sm_90", "b.cpp": "always"}
    project.settings(macros=MACROS | {"C": [False, 4]}, sources=["*.cpp"], build={"flags": ["-DN=1"]})
    assert affected(project.root) == {"a.cpp": "C", "b.cpp": "C"}


def test_an_earlier_revision_that_cannot_be_read_leaves_nothing_out(project):
    commit(project.write({"a.cpp": "int a;\n", "everybuild.toml": "[matrix\n"}).root)
    report = project.settings(sources=["*.cpp"]).check(since="HEAD", dry_run=True)
    assert (report.work.planned_runs, report.left_out) == (1, ())
    assert "leaves nothing out" in report.notes[-1]


@pytest.mark.tools
def test_a_subfolder_with_a_neighbour_a_submodule_and_an_absolute_path(tmp_path):
    top, library = Workspace(tmp_path / "top"), Workspace(tmp_path / "library")
    commit(library.write({"lib.h": ONLY_A.format("int l;")}).root)
    project = Workspace(top.root / "gpu")
    project.write(
        {"a.cpp": '#include "lib/lib.h"\n', "b.cpp": '#include "../common/c.h"\n', "c.cpp": "#include <d.h>\n"}
    )
    project.settings(macros=MACROS, sources=["*.cpp"], build={"flags": [f"-I{top.root}/deps"]})
    commit(top.write({"common/c.h": "#ifdef B\nint c;\n#endif\n", "deps/d.h": "int d;\n"}).root)
    git(top.root, "submodule", "add", str(library.root), "gpu/lib")
    commit(top.root)
    top.write({"common/c.h": "", "gpu/lib/lib.h": "", "deps/d.h": ""})
    before = top.contents()
    assert affected(project.root) == {"a.cpp": "A", "b.cpp": "B", "c.cpp": "always"}
    assert top.contents() == before


def test_a_branch_that_has_moved_on_is_compared_where_it_forked(project):
    host(project, {"a.cpp": "int a;\n", "b.cpp": "int b;\n"})
    git(project.root, "switch", "-c", "theirs")
    commit(project.write({"a.cpp": "long a;\n"}).root)
    git(project.root, "switch", "-")
    commit(project.write({"b.cpp": "long b;\n"}).root)
    assert affected(project.root, since="theirs") == {"b.cpp": "always"}


def test_what_git_cannot_answer_is_refused_with_a_remedy(project, tmp_path, monkeypatch):
    def refusal(root, since):
        with pytest.raises(EverybuildError) as raised:
            everybuild.check(root, since=since)
        return str(raised.value)

    assert "needs a git work tree" in refusal(project.write({"a.cpp": ""}).root, "HEAD")
    commit(host(project, {".gitignore": "out\n"}).write({"b.cpp": "", "out/everybuild.toml": ""}).root)
    for name in ("nonesuch", "--all", "", "HEAD:a.cpp"):
        assert f"git knows no commit `{name}`" in refusal(project.root, name)
    assert "git ignores" in refusal(project.root / "out", "HEAD")
    git(tmp_path, "clone", "--depth", "1", project.root.as_uri(), "shallow")
    assert "fetch-depth: 0" in refusal(tmp_path / "shallow", "HEAD~1")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs git" in refusal(project.root, "HEAD")


@pytest.mark.parametrize(
    "edited",
    ['#define TAG "a b"\n/* tidy up\n', '#define TAG "a b"\n#define NAME(x) #y\n', '#define TAG "a  b"\n'],
    ids=["comment", "unused macro", "space in a string"],
)
def test_an_edit_that_changes_no_line_of_code_may_still_break_the_build(project, edited):
    host(project, {"h.h": '#define TAG "a b"\n', "a.cpp": '#include "h.h"\nstatic_assert(sizeof(TAG) == 4, "");\n'})
    assert project.write({"h.h": edited}).check("cover", since="HEAD").findings


C_EDITS = {
    "a constant": ("x + 1", "x * 2 + 3", False),
    "a new call": ("x + 1", "other(x)", True),
    "a constant condition": ("if (0)", "if (1)", True),
    "an argument that is no longer constant": ("sqrt(4.0)", "sqrt(x)", True),
    "linkage": ("int f(", "static int f(", True),
    "visibility": ("int f(", '__attribute__((visibility("hidden"))) int f(', True),
}


@pytest.mark.parametrize("edit", C_EDITS)
def test_an_edit_of_c_is_linked_only_if_it_may_change_the_symbols(project, edit):
    old, new, is_linked = C_EDITS[edit]
    code = "#include <math.h>\nint other(int), absent(void);\n"
    code += "int g(void) {\n  if (0) absent();\n  return 0;\n}\nint f(int x) {\n  x = sqrt(4.0);\n  return x + 1;\n}\n"
    project.write({"a.c": code, "b.c": "int b;\n"}).settings(macros=MACROS, sources=["*.c"], build={"link": "shared"})
    commit(project.root)
    project.write({"a.c": code.replace(old, new)})
    assert affected(project.root).keys() - {"a.c"} == ({"libproject.so"} if is_linked else set())
