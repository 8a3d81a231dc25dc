"""What each depth promises, and `when`."""

import json

import pytest
from generated import FLAGS, SWITCHES, Generator
from support import CUDA, KERNEL, blocks, place, switches

import everybuild
from everybuild.plan import Planner
from everybuild.space import implies, parse_condition

ARCHS = ["sm_52", "sm_60", "sm_70", "sm_75", "sm_80", "sm_90"]


def witnesses(classes, target):
    tasks = Planner(classes, list(classes.project.targets.values()), "cover").tasks()
    return [task.when for task in tasks if task.target is target]


def test_cover_meets_every_toolkit_edge_and_pair_in_few_builds(project):
    code = blocks(30) + "#if __CUDA_ARCH__ >= 600 && __CUDA_ARCH__ < 800\nint middle;\n#endif\n"
    classes = project.write({"a.cu": code}).settings([CUDA, "cuda-13.0"], ARCHS, switches(30)).classes()
    built = witnesses(classes, classes.project.units[0])
    assert len(built) < 80
    regions = [*(f"S{n}" for n in range(30)), "arch >= sm_60 and arch < sm_80"]
    sides = [*regions, *(f"not ({region})" for region in regions), f"toolkit == {CUDA}", "toolkit == cuda-13.0"]
    demands = [f"{region} and {side}" for region in regions for side in sides]
    demands += [f"S{n} and arch == {edge}" for n in range(30) for edge in ("sm_52", "sm_90")]
    for text in (*demands, "arch == sm_60", "arch == sm_75"):
        demand = parse_condition(classes.space, text) & classes.space.universe
        assert not demand.satisfiable() or any(implies(when, demand) for when in built), text


def test_cover_builds_a_small_file_in_every_class(project):
    classes = project.write({"a.cu": blocks(1)}).settings(arch=ARCHS, macros=switches(5)).classes()
    built = witnesses(classes, classes.project.units[0])
    assert (len(built), classes.space.any(built)) == (12, classes.space.universe)


def test_cover_links_the_default_and_each_option_alone(project):
    project.write({"a.cu": blocks(6)}).settings(macros=switches(6), build={"link": "shared"})
    classes = project.classes()
    linked = {classes.space.pick(when)[2:] for when in witnesses(classes, classes.project.links[0])}
    assert linked == {tuple(int(at == on) for at in range(6)) for on in range(-1, 6)}


def host_project(project, code, count):
    return project.write({"a.cpp": code}).settings(macros=switches(count), sources=["*.cpp"])


FAULT = "#if defined(S1) && !defined(S3)\nint x = missing;\n#endif\n"


def test_cover_works_out_the_exact_condition(project):
    report = host_project(project, blocks(6) + FAULT, 6).check("cover")
    (finding,) = report.findings
    assert report.plan.compiles < 32
    assert (finding.condition, finding.extent, finding.configurations) == ("S1 and not S3", "proven", 16)


def test_with_too_many_classes_the_condition_is_an_estimate(project):
    finding = host_project(project, blocks(12) + FAULT, 12).finding(depth="cover")
    assert (finding.condition, finding.extent) == ("S1 and not S3", "estimated")


def test_switches_that_nothing_reads_cost_nothing(project):
    narrow = host_project(project, FAULT, 4).check(cache=False)
    wide = host_project(project, FAULT, 44).check(cache=False)
    assert (wide.configurations, wide.work.compiler_runs) == (1 << 44, narrow.work.compiler_runs)
    assert wide.findings[0].fails_in == narrow.findings[0].fails_in


@pytest.mark.parametrize("seed", range(4))
def test_classes_give_the_verdicts_of_preprocessing_every_configuration(project, seed):
    files = Generator(200 + seed).files("a.cpp")
    files["a.cpp"] = f"#define KEEP(...)\nKEEP(\n)\n{files['a.cpp']}"
    project.write(files).settings(macros=SWITCHES, sources=["*.cpp"], build={"flags": FLAGS})
    with_classes, reference = (project.check(classes=classes) for classes in (True, False))
    assert reference.plan.compiles == 12 >= with_classes.plan.compiles
    assert [(f.location, f.condition) for f in with_classes.findings] == [
        (f.location, f.condition) for f in reference.findings
    ]


def test_a_dry_run_builds_nothing(project):
    project.write({"a.cu": blocks(2)}).settings(arch=ARCHS, macros=switches(5))
    done = project.run("check", "--dry-run", "--depth", "exact", "--format", "json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["work"]["planned_runs"], report["work"]["compiler_runs"]) == (0, 24, 0)
    assert (report["plan"]["matrix_compiles"], report["complete"]) == (192, False)


def test_the_estimate_grows_with_headers_and_architectures(project):
    def seconds(name, code, arch):
        project.write({name: code}).settings(arch=[arch], sources=[name])
        return project.check(dry_run=True).plan.estimated_seconds

    plain = seconds("a.cu", KERNEL, "sm_80")
    assert seconds("b.cu", f"#include <thrust/sort.h>\n{KERNEL}", "sm_80") > 3 * plain
    assert seconds("c.cu", KERNEL, "sm_70+sm_75+sm_80+sm_90") > 3 * plain


def test_paths_choose_the_units_that_read_them(project):
    files = {"a.cu": '#include "inc/a.h"\n', "inc/a.h": KERNEL, "b.cu": "#error not asked for\n"}
    project.write(files).settings(build={"link": "shared"})
    report = everybuild.check(project.root / "inc")
    assert (report.plan.runs, report.findings) == ({"a.cu": 1}, ())


@pytest.fixture
def guarded(project):
    files = {
        "a.cu": '#ifndef PLAIN\n#include "fast.cuh"\n#endif\n#if 0\nint dead;\n#endif\n',
        "fast.cuh": """
            #ifndef FAST_CUH
            #define FAST_CUH
            #if CUDART_VERSION >= 13000
            int newest;
            #elif __CUDA_ARCH__ >= 800
            int ampere;
            #endif
            #endif
            """,
    }
    return project.write(files).settings([CUDA, "cuda-13.0"], ["sm_75", "sm_80"], {"PLAIN": [False, True]})


def test_when_gives_the_condition_and_its_directives(guarded):
    answer = everybuild.when(guarded.root / "fast.cuh", 6)
    assert answer.condition == "toolkit <= cuda-12.2 and arch >= sm_80 and not PLAIN"
    assert (answer.passes["host"], answer.count, answer.units) == ("never", 1, ("a.cu",))
    assert list(map(place, answer.directives)) == ["fast.cuh:5", "fast.cuh:3", "a.cu:2", "a.cu:1"]


@pytest.mark.parametrize(
    ("where", "code", "words"),
    [
        ("a.cu:1", 0, "compiled when always"),
        ("a.cu:5", 0, "never true"),
        ("a.cu:99", 2, "it has lines 1 to 6"),
        ("gone.cu:1", 2, "is not a file"),
        ("a.cu", 2, "write FILE:LINE"),
    ],
)
def test_when_on_the_command_line(guarded, where, code, words):
    done = guarded.run("when", where)
    assert done.returncode == code and words in done.stdout + done.stderr
