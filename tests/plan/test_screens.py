"""Depth `cover` on units with many classes: cheaper flags, and the order of the work."""

import pytest
from support import CUDA, KERNEL, ROCM, blocks, place, switches

from everybuild.changes import history_of
from everybuild.model import Phase
from everybuild.plan import Planner
from everybuild.plan.policy import CoverPolicy
from everybuild.run import screens
from everybuild.space import implies, parse_condition


@pytest.fixture(autouse=True)
def _few_classes_are_many(thresholds):
    thresholds(all_up_to=1)


def large(project, code, count=1, name="a.cu", **settings):
    return project.write({name: blocks(count) + code}).settings(macros=switches(count), **settings)


def plan(project, **options):
    classes = project.classes()
    return classes.space, Planner(
        classes, classes.project.units, "cover", policy=CoverPolicy(True, **options)
    ).first_tasks


def test_each_region_reaches_the_assembler_with_each_toolkit(project):
    space, tasks = plan(large(project, "", 12, toolkit=[CUDA, "cuda-13.0"]))
    assembled = [task.when for task in tasks if task.until >= Phase.ASSEMBLE]
    assert len(assembled) < len(tasks) / 2
    assert sum(not task.screen for task in tasks) == 1
    for text in (f"S{n} and toolkit == {toolkit}" for n in range(12) for toolkit in (CUDA, "cuda-13.0")):
        assert any(implies(when, parse_condition(space, text)) for when in assembled), text


def test_with_a_budget_the_front_ends_see_the_oldest_and_newest_toolkit_first(project):
    space, tasks = plan(large(project, "", 2, toolkit=[CUDA, "cuda-13.0"]), hurried=True)
    first = {(space.describe(space.pick(task.when))["toolkit"], task.stages) for task in tasks[:2]}
    assert first == {(CUDA, "front_ends"), ("cuda-13.0", "front_ends")}


def test_what_only_the_cheaper_flags_reject_is_no_finding(project):
    code = """
        __device__ __noinline__ int unfolded(int n);
        __device__ int lanes() { int n = 0; for (int i = 0; i < 4; ++i) n += 8; return n; }
        __global__ void k(int *out) { *out = lanes() == 32 ? 1 : unfolded(*out); }
    """
    report = large(project, code, 3).check("cover")
    assert report.complete and not report.findings
    assert report.work.stages.real > report.plan.stages.real
    assert report.work.stages.front_ends == report.plan.stages.front_ends > 0


def test_a_failure_under_cheaper_flags_is_confirmed_with_the_real_ones(project):
    code = """
        #ifdef S0
        __global__ void k(int *out) { __shared__ int tile[20000]; tile[*out] = 1; __syncthreads(); *out = tile[5]; }
        #endif
    """
    large(project, code)
    finding = project.finding(depth="cover")
    assert (finding.kind, finding.condition, finding.extent) == ("resource-limit", "S0", "proven")
    assert "-O0" not in finding.reproduce and "too much shared" in project.shell(finding.reproduce).stdout


def test_of_a_large_module_the_kernels_with_much_shared_memory_are_assembled(project, monkeypatch):
    monkeypatch.setattr(screens, "_ASSEMBLED_WHOLE", 0)
    code = """
        #ifdef S0
        __global__ void k(int *out) { __shared__ int tile[20000]; tile[*out] = 1; __syncthreads(); *out = tile[5]; }
        #endif
    """
    assert large(project, KERNEL + code).finding(depth="cover").condition == "S0"


def test_the_front_ends_alone_narrow_down_what_they_can_show(project, thresholds):
    thresholds(isolated_sparingly=2)
    code = "#ifdef S1\nint x = nullptr;\n#endif\n"
    report = large(project, code, 2, "a.hip", toolkit=[ROCM], arch=["gfx906"], sources=["*.hip"]).check("cover")
    (finding,) = report.findings
    assert (place(finding.location), finding.condition) == ("a.hip:8", "S1")
    assert report.work.stages.front_ends >= 2 and finding.extent == "estimated"


@pytest.mark.parametrize("changed", ["b.cu", "c.h"])
def test_what_changed_lately_comes_first(project, changed):
    files = {f"{name}.cu": f'#include "{name}.h"\n{blocks(4)}' for name in "abcd"} | {
        f"{name}.h": "" for name in "abcd"
    }
    project.write(files).settings(macros=switches(4))
    git = "git -c user.name=u -c user.email=u@example.org"
    project.shell(f"git init -q; git add .; {git} commit -qm all; echo >>{changed}; {git} commit -qam one")
    history = history_of(project.root)
    assert history[1:3] == [set(), {changed}]
    labels = [task.target.label for task in plan(project, history=history)[1]]
    assert labels[0] == f"{changed[0]}.cu" and len(set(labels[:6])) == 4


def test_a_directory_that_is_no_repository_has_no_history(project):
    assert not any(history_of(project.root))
