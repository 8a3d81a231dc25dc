"""Which architectures `cover` builds, and what it concludes of the others."""

from support import CUDA

from everybuild.engine.executor import Executor
from everybuild.model import Phase
from everybuild.plan.cover import unit_sample
from everybuild.space import Axis, Space, format_condition, parse_condition


def test_the_lowest_architecture_of_a_region_meets_the_newest_toolkit_that_has_it(project):
    project.write({"a.cu": "#if __CUDA_ARCH__ >= 600\nint x;\n#endif\n"})
    classes = project.settings([CUDA, "cuda-12.6", "cuda-13.0"], ["sm_50", "sm_60", "sm_75", "sm_90"]).classes()
    (unit,) = classes.project.units
    sample = [config for config, until in unit_sample(classes, unit, unit.when) if until >= Phase.ASSEMBLE]
    assert {"toolkit": "cuda-12.6", "arch": "sm_60"} in map(classes.space.describe, sample)


def test_architectures_between_two_that_fail_are_taken_to_fail(project, monkeypatch, thresholds):
    def without_refining(self, plan, turn, original=Executor._next):
        self._isolator.further.clear()
        return original(self, plan, turn)

    monkeypatch.setattr(Executor, "_next", without_refining)
    thresholds(isolated_in_full=0)
    archs = [f"sm_{n}" for n in (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89)]
    code = '#ifdef __CUDA_ARCH__\nstatic_assert(__CUDA_ARCH__ >= 870, "");\n#endif\n'
    report = project.write({"a.cu": code}).settings(arch=archs).check("cover")
    (finding,) = report.findings
    assert (finding.condition, finding.extent) in [(f"arch <= sm_{n}", "estimated") for n in (75, 80, 86)]
    assert report.work.finished_runs < len(archs)


def test_a_range_and_the_projects_own_list_are_written_as_such():
    archs = [f"sm_{n}" for n in (50, 52, 60, 61, 70, 75, 80, 86, 89)]
    space = Space([Axis.plain("arch", "arch", [*archs, "default"])])
    text = "(arch <= sm_70 or arch == default)"
    assert format_condition(space, parse_condition(space, text)) == text
