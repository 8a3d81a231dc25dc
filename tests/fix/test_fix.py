"""`everybuild fix`: which edits are proposed, what it takes for one to hold, and how a patch is printed and written."""

import json
import os
import subprocess
from textwrap import dedent

import pytest
from proposing import predicted_faults
from support import KERNEL, Workspace

import everybuild
from everybuild.errors import EverybuildError
from everybuild.fix.draft import Draft, diff_of, write
from everybuild.fix.offers import first_offer
from everybuild.fix.records import Edit
from everybuild.model import Events

SWITCH = [False, True]
SOURCES = {
    "late.cu": """
        #ifdef A
        int only_with_a() { return 1; }

        int for_all() { return 2; }
        #endif
        int caller() { return for_all(); }
        """,
    "stub.cu": """
        #if __CUDA_ARCH__ == 520
        int entry() { return 0; }
        #else
        int helper() { return 1; }

        #endif

        int entry() {
          return 2;
        }
        """,
    "bound.cu": """
        #define FAST_DOT (__CUDA_ARCH__ >= 600)
        __device__ int dot(int a) {
        #if FAST_DOT
          return __dp4a(a, a, 0);
        #else
          return a * a;
        #endif
        }
        """,
    "polyfill.cu": """
        __device__ double atomicAdd(double *cell, double step) { return *cell += step; }
        """,
    "narrow.cu": """
        #ifdef A
        inline int shared_part() { return 1; }
        #endif
        #ifdef B
        int with_b() { return shared_part(); }
        #endif
        """,
    "idle.cu": """
        int start();
        int idle() {
          int scale = 2;
        #if defined(B)
          return scale;
        #endif
          return 0;
        }
        """,
    "effect.cu": """
        int start();
        int effect() {
          int status = start();
        #ifdef A
          return status;
        #endif
          return 0;
        }
        """,
    "linkage.cu": """
        int probe(int);
        #ifdef A
        extern "C" int probe(int);
        #endif
        """,
    "brace.cu": """
        void brace(int *out) {
          if (out) {
        #ifdef B
            *out = 1;
          }
        #else
            *out = 2;
        #endif
        }
        """,
    "lonely.cu": """
        __global__ void lonely(int *out) {
        #ifdef B
          *out = __reduce_add_sync(~0u, *out);
        #endif
        }
        """,
    "stop.cu": """
        #ifdef A
        #error A is not supported
        #endif
        """,
    "throws.cu": "int lookup(int) noexcept;\n#ifdef A\nint lookup(int);\n#endif\n",
    "units.h": "#pragma once\nconstexpr int lane_count = 32;\n",
    "detour.h": '#ifdef A\n#include "units.h"\nint detour();\n#else\nint direct();\n#endif\n',
    "transitive.cu": '#include "detour.h"\nint lanes() { return lane_count; }\n',
    "kernel.cuh": KERNEL,
    "one.cu": '#include "kernel.cuh"\n',
    "two.cu": '#ifdef B\n#include "kernel.cuh"\n#endif\n',
    "fluid.cuh": "__device__ int density(int depth);\n",
    "fluid.cu": '#include "fluid.cuh"\n__device__ int density(int depth) { return depth; }\n',
    "flow.cu": '#include "fluid.cuh"\n__global__ void flow(int *out) { *out = density(1); }\n',
    "extra.cu": "#ifdef A\nvoid add_extra() {}\n#endif\n",
    "catalogue.cu": """
        void add_extra();
        bool catalogue(int kind) {
          if (kind == 1) {
            add_extra();
            return true;
          }
          return false;
        }
        """,
}


def changed_lines(diff):
    return [line for line in diff.split("\n") if line[:1] in ("+", "-") and line[:3] not in ("+++", "---")]


def first_proposals(root):
    """By the file of each predicted finding."""
    return {
        fault.finding.location.file: [
            line
            for candidate in filter(None, [first_offer(fault)])
            for line in changed_lines(diff_of(fault.draft.edited(candidate.edits)).decode())
        ]
        for fault in predicted_faults(root)
    }


@pytest.fixture(scope="module")
def proposals(tmp_path_factory):
    project = Workspace(tmp_path_factory.mktemp("proposals") / "project").write(SOURCES)
    build = {"link": "shared", "flags": ["-Werror=all-warnings"]}
    project.settings(arch=["sm_52", "sm_60", "sm_80"], macros={"A": SWITCH, "B": SWITCH}, build=build)
    return first_proposals(project.root)


@pytest.mark.parametrize(
    ("file", "lines"),
    [
        ("stub.cu", ["-#endif", "-", "+", "+#endif"]),
        ("late.cu", ["+#endif", "-#endif"]),
        ("bound.cu", ["-#define FAST_DOT (__CUDA_ARCH__ >= 600)", "+#define FAST_DOT (__CUDA_ARCH__ >= 610)"]),
        ("polyfill.cu", ["+#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600", "+#endif"]),
        ("narrow.cu", ["-#ifdef A", "+#if defined(A) || defined(B)"]),
        ("idle.cu", ["+#if defined(B)", "+#endif"]),
        ("linkage.cu", ["-int probe(int);", '+extern "C" int probe(int);']),
        ("throws.cu", ["-int lookup(int);", "+int lookup(int) noexcept;"]),
        ("brace.cu", ["-  }", "+  }"]),
        ("transitive.cu", ['+#include "units.h"']),
        ("kernel.cuh", [f"-{KERNEL.strip()}", f"+static {KERNEL.strip()}"]),
        ("catalogue.cu", ["-#ifdef A", "-#endif"]),
    ],
)
def test_the_first_edit_is_the_one_that_a_maintainer_would_make(proposals, file, lines):
    assert proposals[file] == lines


def test_a_device_function_moves_to_its_header(proposals):
    assert "+__device__ inline int density(int depth) { return depth; }" in proposals["flow.cu"]


@pytest.mark.parametrize("file", ["effect.cu", "lonely.cu", "stop.cu"])
def test_no_edit_drops_work_or_silences_an_error(proposals, file):
    assert proposals[file] == []


def test_cmake_gates_a_source_and_guards_a_call_to_one_that_it_leaves_out(project):
    project.write(
        {
            "CMakeLists.txt": """
                cmake_minimum_required(VERSION 3.21)
                project(demo CXX)
                option(WIDE "" ON)
                set(sources main.cpp)
                if(NOT DEFINED SMALL)
                  list(APPEND sources mixed.cpp)
                endif()
                if(WIDE)
                  add_compile_definitions(HAS_WIDE)
                  list(APPEND sources wide.cpp)
                endif()
                option(LOG "" ON)
                if(LOG)
                  list(APPEND sources log.cpp)
                endif()
                add_executable(demo ${sources})
                """,
            "types.h": "#ifdef HAS_WIDE\nusing wide_t = long;\n#endif\n",
            "mixed.cpp": '#include "types.h"\nusing Big = wide_t;\nint shrink(Big value) { return value; }\n',
            "wide.cpp": "void add_wide() {}\n",
            "log.cpp": "void write_log() {}\n",
            "main.cpp": """
                void add_wide();
                void write_log();
                int main(int count, char **) {
                  if (count > 1) {
                    add_wide();
                    return 1;
                  }
                  switch (count) {
                  case 0:
                    write_log();
                    break;
                  }
                }
                """,
        }
    ).settings(sources=None, options={"WIDE": ["ON", "OFF"], "LOG": ["ON", "OFF"]})
    repair = everybuild.fix(project.root)
    assert not repair.unfixed and all(fix.same_tokens and fix.verified == "fully" for fix in repair.fixes)
    gate = ["+  if(WIDE)", "+    list(APPEND sources mixed.cpp)", "+  endif()"]
    guards = ["+#ifdef HAS_WIDE", "+#endif", "+#ifdef DEMO_HAS_LOG", "+#endif"]
    assert changed_lines(repair.patch)[1:] == [*gate, "+  add_compile_definitions(DEMO_HAS_LOG)", *guards]
    assert "   case 0:\n+#ifdef DEMO_HAS_LOG\n     write_log();\n+#endif\n     break;" in repair.patch


def cpp_project(project, files, **macros):
    """nvcc hands a .cpp file straight to the host compiler, which is quick."""
    return project.write(files).settings(sources=["*.cpp"], macros=macros or {"A": SWITCH, "B": SWITCH})


def git_apply(folder, patch):
    return subprocess.run(["git", "apply"], cwd=folder, input=patch, capture_output=True)


def test_two_findings_give_one_patch_that_git_applies(project):
    cpp_project(project, {"narrow.cpp": SOURCES["narrow.cu"], "brace.cpp": SOURCES["brace.cu"]})
    before = project.contents()
    assert "`everybuild fix` can try to widen the guard at narrow.cpp:1" in project.run("check").stdout
    done = project.run("fix")
    assert (done.returncode, project.contents()) == (1, before)
    assert done.stdout.count("the same in every configuration that built before") == 2
    assert git_apply(project.root, done.stdout.encode()).returncode == 0
    again = everybuild.fix(project.root, depth="exact")
    assert (again.patch, again.unfixed, again.exit_code()) == ("", (), 0)


def test_a_hidden_fault_is_fixed_too_and_apply_writes_both(project):
    source = dedent(SOURCES["brace.cu"])
    source += "#ifdef B\nconstexpr int limit = 1;\n#endif\nint top() { return limit; }\n"
    cpp_project(project, {"both.cpp": source}, B=SWITCH)
    done = project.run("fix", "--apply", "--format", "json")
    answer = json.loads(done.stdout)
    (fix,) = answer["fixes"]
    assert (done.returncode, answer["applied"], fix["verified"], len(fix["edits"])) == (0, True, "fully", 2)
    assert [finding["kind"] for finding in fix["findings"]] == ["unbalanced", "undeclared"]
    assert not project.check().findings


def test_a_header_that_is_read_twice_gets_pragma_once(project):
    twice = '#include "a.h"\n#ifdef A\n#include "a.h"\n#endif\n'
    cpp_project(project, {"a.h": "// Sizes.\nstruct Extent { int size; };\n", "a.cpp": twice}, A=SWITCH)
    assert " // Sizes.\n+#pragma once\n" in everybuild.fix(project.root).patch


def test_an_edit_that_only_meets_the_next_error_is_reported_and_not_written(project):
    source = dedent(SOURCES["narrow.cu"]).replace("return 1;", "return sizeof(char[2 * VALUE - 1]);")
    cpp_project(project, {"a.cpp": "#ifdef A\n#define VALUE 1\n#else\n#define VALUE 0\n#endif\n" + source})
    before = project.contents()
    repair = everybuild.fix(project.root, apply=True)
    (left,) = repair.unfixed
    assert (repair.patch, repair.exit_code(), project.contents()) == ("", 1, before)
    assert left.decide.startswith("decide what takes the place of shared_part")
    assert left.tried[0].edit.startswith("widen") and "a.cpp:8 fails" in left.tried[0].why_not


def test_an_edit_is_verified_on_the_units_outside_the_named_part(project):
    header = "#ifdef A\nenum { limit = 1 };\n#endif\n"
    user = '#include "a.h"\n#ifdef B\nint top() { return limit; }\n#endif\n'
    rival = '#include "a.h"\n#if !defined(A)\nextern int limit;\n#endif\n'
    cpp_project(project, {"a.h": header, "user.cpp": user, "rival.cpp": rival})
    repair = everybuild.fix(project.root / "user.cpp")
    assert not repair.patch
    assert repair.unfixed[0].tried[0].why_not.startswith("it breaks rival.cpp when")


def test_a_patch_that_leaves_a_finding_is_written_only_on_request_and_other_tokens_call_for_review(project):
    files = {"a.h": "int twice(int n) { return 2 * n; }\n", "one.cpp": '#include "a.h"\n'}
    files |= {"two.cpp": '#ifdef B\n#include "a.h"\n#endif\n', "stop.cpp": SOURCES["stop.cu"]}
    project.write(files).settings(sources=["*.cpp"], macros={"A": SWITCH, "B": SWITCH}, build={"link": "shared"})
    repair = everybuild.fix(project.root, apply=True)
    assert not repair.applied and "--partial" in repair.withheld
    assert not repair.fixes[0].same_tokens and "different code or flags" in repair.fixes[0].review[0]
    repair = everybuild.fix(project.root, apply=True, partial=True)
    assert (repair.applied, repair.exit_code()) == (True, 1)
    assert (project.root / "a.h").read_text().startswith("inline int twice")


class Interfering(Events):
    """Acts while an edit is being verified, once its witness has got past the error."""

    def __init__(self, act):
        self.act, self.trying = act, False

    def status(self, text):
        self.trying |= text.startswith("trying")

    def progress(self, finished, planned, seconds_left):
        if self.trying and planned > 1:
            self.act()


def test_a_stopped_run_gives_a_partly_verified_patch_and_writes_nothing(project):
    def interrupt():
        raise KeyboardInterrupt

    before = cpp_project(project, {"narrow.cpp": SOURCES["narrow.cu"]}).contents()
    repair = everybuild.fix(project.root, apply=True, events=Interfering(interrupt))
    assert (repair.stopped, repair.fixes[0].verified, repair.applied) == ("interrupt", "partly", False)
    assert "defined(B)" in repair.patch and project.contents() == before
    spent = everybuild.fix(project.root, apply=True, budget=0)
    assert (spent.stopped, spent.patch, spent.exit_code(require_complete=True)) == ("budget", "", 3)


def test_a_file_that_changed_meanwhile_is_refused(project):
    path = cpp_project(project, {"narrow.cpp": SOURCES["narrow.cu"]}).root / "narrow.cpp"
    with pytest.raises(EverybuildError, match=r"narrow\.cpp changed"):
        everybuild.fix(project.root, apply=True, events=Interfering(lambda: path.write_text("int mine;\n")))
    assert path.read_text() == "int mine;\n"


def test_a_file_outside_the_project_is_never_edited(project, tmp_path):
    outside = Workspace(tmp_path / "outside").write({"narrow.h": SOURCES["narrow.cu"]})
    (project.root / "narrow.h").symlink_to(outside.root / "narrow.h")
    before = outside.contents()
    repair = everybuild.fix(cpp_project(project, {"a.cpp": '#include "narrow.h"\n'}).root, apply=True)
    assert (repair.patch, len(repair.unfixed), outside.contents()) == ("", 1, before)


def test_prediction_cannot_verify(project):
    with pytest.raises(EverybuildError, match="cannot be verified at depth `predict`"):
        everybuild.fix(project.root, depth="predict")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("crlf.cu", b"a\r\nb\r\n", b"first\r\na\r\nlast\r\n"),
        ("unended.cu", b"a\nb", b"first\na\nlast"),
        ("with space.cu", b"\xef\xbb\xbfa\nb\n", b"\xef\xbb\xbffirst\na\nlast\n"),
        ('gr\u00f6\u00dfe"s.cu', b"// caf\xe9\nb\n", b"first\n// caf\xe9\nlast\n"),
    ],
)
def test_git_and_apply_give_the_same_bytes_and_keep_the_mode(tmp_path, name, old, new):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (root := tmp_path / "below the top").mkdir()
    (path := root / name).write_bytes(old)
    draft = Draft(root).edited([Edit.before(name, 1, ["first"]), Edit.of_line(name, 2, "last")])
    assert git_apply(root, b"# a comment\n" + diff_of(draft) + b"# another\n").returncode == 0
    assert path.read_bytes() == new
    path.write_bytes(old)
    path.chmod(0o550)
    write(draft)
    assert (path.read_bytes(), path.stat().st_mode & 0o777, os.listdir(root)) == (new, 0o550, [name])


def test_if_one_file_cannot_be_replaced_none_is(project, monkeypatch):
    before = project.write({"a.cu": "a\n", "b.cu": "b\n"}).contents()
    draft, replace = Draft(project.root).edited(Edit.of_line(name, 1, "new") for name in ("a.cu", "b.cu")), os.replace

    def failing(source, target):
        if target.name == "b.cu":
            raise OSError("the disk failed")
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(EverybuildError, match="no file was changed"):
        write(draft)
    assert project.contents() == before
