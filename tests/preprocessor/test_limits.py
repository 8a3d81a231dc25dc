"""A file that exceeds a limit is unchecked, with the cause, and the other files are still checked."""

import os
import signal

import pytest

import everybuild
from everybuild.errors import EverybuildError, Unavailable
from everybuild.space import Space, boxes, format_condition, parse_condition
from everybuild.space.axes import Axis
from everybuild.space.shortest import MAX_BOXES
from everybuild.store import Processes
from everybuild.store.capacity import default_jobs

PAIRS = [(f"S{n}", f"S{n + 30}") for n in range(30)]
"""Their switches lie far apart, so each pair doubles the diagram of their union."""
SWITCHES = {f"S{n}": [False, True] for n in range(60)}
DOUBLING = "#define M0 1\n" + "".join(f"#define M{n + 1} M{n} + M{n}\n" for n in range(40))
GOOD = {"z.cpp": "#if S0 && S59\n#error no\n#endif\n"}


def guarded(test, code="int a;"):
    return f"#if {test}\n{code}\n#endif\n"


def under_pairs(code):
    return "".join(guarded(f"{a} && {b}", code) for a, b in PAIRS)


def growing(body):
    return f"#define P(x) {body}\n#define Q(x) P(x)\n" + guarded("Q(" * 40 + "a" + ")" * 40)


UNREAD = {
    "nested": ("#if 0\n" * 257 + "#endif\n" * 257, "conditionals that nest deeper than 256, at line 257"),
    "parentheses": (guarded("(" * 257 + "1" + ")" * 257), "an #if that nests deeper than 256"),
    "negations": (guarded("! " * 257 + "1"), "an #if that nests deeper than 256"),
    "directives": ("#\n" * 2001, "directives"),
    "literal": (guarded("1" * 5000), "a literal of more than"),
    "name": (f"#define {'A' * 1025}\n", "a macro name of more than"),
    "raw": ('R"x(\n' * 1000, "a raw string that never ends"),
    "binary": ("\0" * 100, "is binary or UTF-16"),
    "cycle": ('#include "cycle.cpp"\n' * 2, "includes nest deeper than 200"),
    "doubling": (DOUBLING + guarded("M40"), "steps to expand"),
    "pasting": (growing("x##x"), "steps to expand"),
    "quoting": (growing("#x"), "steps to expand"),
    "many": (DOUBLING + "".join(guarded(f"M8 + {n}") for n in range(99)), "the unit's includes and macros"),
    "values": (guarded("+".join(f"(S{n} << {n})" for n in range(40))), "steps to expand"),
    "redefined": (under_pairs("#define X"), "BDD nodes"),
    "chain": ("#if 0\n" + "".join(f"#elif {a} && {b}\n" for a, b in PAIRS) + "#endif\n", "BDD nodes"),
}
NOT_OUTLINED = {
    "braces": ("void f()" + "{" * 257 + "}" * 257, "brackets that nest deeper than 256"),
    "templates": ("int b = " + "a<" * 1000 + "a;", "too long or too deep"),
    "branches": ("void f() { if (1) {}" + " else if (2) {}" * 600 + "}", "too long or too deep"),
    "tokens": ("int t[] = {" + "1, " * 6000 + "};", "tokens of code"),
    "call": (DOUBLING + "int a = M40;", "steps to expand, at line 42"),
    "declared": (under_pairs("extern int x;"), "BDD nodes"),
}
WITHIN = {
    "deep.cpp": "#if 1\n" * 255 + guarded("(" * 256 + "1" + ")" * 256) + "#endif\n" * 255,
    "blocks.cpp": "void f()" + "{" * 256 + "}" * 256,
    "quotes.cpp": "#if 0\n" + '\\"' * 50_000 + "\n" + "#include <" * 50_000 + "\n#endif\n",
}


@pytest.fixture
def low_limits(monkeypatch):
    """The limits that take seconds to reach."""
    for name, value in {
        "preprocessor.scan.MAX_DIRECTIVES": 2000,
        "preprocessor.expand.MAX_EXPANSION": 10_000,
        "preprocessor.walk.MAX_STEPS": 30_000,
        "outline.tokens.MAX_STEPS": 10_000,
        "outline.variants.MAX_TOKENS": 10_000,
    }.items():
        monkeypatch.setattr(f"everybuild.{name}", value)


def assert_refused(unchecked, cases, way_out):
    said = {entry.what: entry.why for entry in unchecked}
    assert sorted(said) == sorted(f"{name}.cpp" for name in cases)
    for name, (_, cause) in cases.items():
        assert cause in said[f"{name}.cpp"] and way_out in said[f"{name}.cpp"]


def with_units(project, cases):
    project.write({f"{name}.cpp": code for name, (code, _) in cases.items()} | GOOD)
    return project.settings(["system"], macros=SWITCHES, sources=["*.cpp"])


@pytest.mark.usefixtures("low_limits")
def test_only_the_files_past_a_limit_go_unchecked(project):
    report = with_units(project, UNREAD | NOT_OUTLINED).write(WITHIN).check("predict")
    assert_refused(report.unchecked, UNREAD | NOT_OUTLINED, ": use --depth")
    assert [(f.location.file, f.condition) for f in report.findings] == [("z.cpp", "S0 and S59")]


def test_when_and_matrix_say_what_they_did_not_read(project):
    cases = {name: UNREAD[name] for name in ("nested", "cycle")}
    root = with_units(project, cases).root
    presence = everybuild.when(root / "z.cpp", 2)
    assert presence.condition == "S0 and S59"
    assert_refused(presence.unchecked, cases, "leave the file out")
    assert_refused(everybuild.matrix(root).unchecked, cases, "leave the file out")
    with pytest.raises(EverybuildError, match="nest deeper"):
        everybuild.when(root / "nested.cpp", 1)


def test_running_out_of_nodes_spoils_no_other_unit(project, monkeypatch):
    monkeypatch.setattr("everybuild.space.axes._MAX_NODES", 1 << 18)
    monkeypatch.setattr("everybuild.preprocessor.limits.MAX_CONDITION_NODES", 1 << 30)
    cases = {"redefined": (under_pairs("#define X"), "do not fit in memory")}
    report = with_units(project, cases).check("predict")
    assert_refused(report.unchecked, cases, "--depth exact")
    assert [finding.condition for finding in report.findings] == ["S0 and S59"]


def test_findings_whose_union_is_too_large_are_all_reported(project):
    report = with_units(project, {"errors": (under_pairs("#error no"), "")}).check("predict")
    assert {finding.condition for finding in report.findings} >= {f"{a} and {b}" for a, b in PAIRS}


def test_a_condition_with_too_many_alternatives_is_cut_short():
    space = Space([Axis.plain(f"S{n}", "macro", [False, True]) for n in range(9)])
    odd = space.false
    for off, on in space.cells:
        odd = (odd & off) | (~odd & on)
    assert len(boxes(space, odd)) == MAX_BOXES
    assert format_condition(space, odd).endswith(" or …")


def test_a_condition_in_the_settings_that_is_too_large():
    space = Space([Axis.plain(name, "macro", values) for name, values in SWITCHES.items()])
    with pytest.raises(EverybuildError, match="BDD nodes"):
        parse_condition(space, " or ".join(f"{a} and {b}" for a, b in PAIRS))


@pytest.mark.tools
def test_a_tool_times_out_though_its_daemon_keeps_the_pipes(tmp_path):
    script = "setsid sh -c 'echo $$ > daemon; exec sleep 600' & exec sleep 600"
    with pytest.raises(Unavailable, match="timed out"):
        Processes(timeout=1).run(["sh", "-c", script], tmp_path, env=os.environ)
    os.kill(int((tmp_path / "daemon").read_text()), signal.SIGKILL)


def gigabytes(count):
    return str(count << 30)


@pytest.mark.parametrize(
    ("files", "jobs"),
    [
        ({}, 16),
        ({"proc/meminfo": f"MemFree: 1 kB\nMemAvailable:   {9 << 20} kB\n"}, 4),
        ({"proc/meminfo": "MemAvailable: 100 kB\n"}, 1),
        (
            {
                "proc/self/cgroup": "0::/job/step\n",
                "sys/fs/cgroup/job/step/memory.max": "max",
                "sys/fs/cgroup/job/memory.max": gigabytes(12),
                "sys/fs/cgroup/job/memory.current": gigabytes(8),
                "sys/fs/cgroup/job/memory.stat": f"active_file 1\ninactive_file {gigabytes(2)}\n",
            },
            3,
        ),
        ({"proc/self/cgroup": "4:memory:/docker/id\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": gigabytes(4)}, 2),
    ],
    ids=["unknown", "machine", "no room", "cgroup v2, a parent's limit", "cgroup v1, in a container"],
)
def test_jobs_respect_memory(project, monkeypatch, files, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    assert default_jobs(project.write(files).root) == jobs
