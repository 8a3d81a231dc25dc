"""`--shard`: even, disjoint parts of one plan."""

import json
import os
from collections import Counter

import pytest
from support import Workspace

from everybuild import EverybuildError
from everybuild.plan import Planner
from everybuild.plan.order import guessed_seconds
from everybuild.plan.shards import shards_of

ARCHS = ["sm_60", "sm_70", "sm_80", "sm_90"]
MACROS = {f"S{n}": [False, True] for n in range(6)}
REGIONS = "".join(
    f"#ifdef S{n}\nstatic int v{n};\n#endif\n#if S{n} && S{(n + 2) % 6}\n#define T {n}\n#endif\n" for n in range(6)
)


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    files = {f"u{n}.cpp": REGIONS + "".join(f"int f{n}_{k}();\n" for k in range(200 * n)) for n in range(4)}
    project = Workspace(tmp_path_factory.mktemp("linked") / "project").write(files)
    return project.settings(arch=ARCHS, macros=MACROS, sources=["*.cpp"], build={"link": "shared"})


@pytest.fixture(scope="module")
def classes(linked):
    return linked.classes()


@pytest.mark.parametrize(("depth", "count"), [("cover", 1), ("cover", 3), ("exact", 2), ("exact", 7)])
def test_shards_are_disjoint_even_and_whole_and_links_go_with_their_inputs(classes, depth, count):
    planner = Planner(classes, list(classes.project.targets.values()), depth)
    shards = shards_of(planner, count)
    assert Counter(task for tasks in shards.values() for task in tasks) == Counter(planner.tasks())

    def cost(tasks):
        return sum(guessed_seconds(classes, task.target) for task in tasks)

    loads = [cost({*tasks, *(needed for task in tasks for needed in classes.needs(task))}) for tasks in shards.values()]
    assert len(loads) == count
    assert max(loads) < 1.1 * cost(planner.tasks()) / count


def test_every_machine_cuts_the_same_plan(linked, tmp_path):
    def note(seed, jobs, **env):
        words = ("check", "--dry-run", "--shard", "2/3", "--format", "json", "-j", jobs)
        return json.loads(linked.run(*words, env=os.environ | {"PYTHONHASHSEED": seed} | env).stdout)["notes"]

    assert note("1", "1") == note("2", "5", EVERYBUILD_CACHE=str(tmp_path))


def test_the_shards_together_find_the_fault_and_none_claims_the_rest(project):
    project.write({"a.cpp": "#if S0 && !S1\nint broken = nonesuch;\n#elif S1\nint fine;\n#endif\n"})
    project.settings(macros=MACROS, sources=["*.cpp"])
    reports = [project.check(shard=f"{number}/4") for number in (1, 2, 3, 4)]
    assert [report.work.planned_runs for report in reports] == [1, 1, 1, 0]
    (finding,) = (finding for report in reports for finding in report.findings)
    assert (finding.condition, finding.extent) == ("S0 and not S1", "estimated")
    assert all("left out, and is not checked" in report.notes[-1] and report.share for report in reports)


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1/0", "2", "a/b", "-1/2", ""])
def test_a_shard_that_is_none_is_refused(project, shard):
    with pytest.raises(EverybuildError, match="I from 1 to N"):
        project.check(shard=shard)
