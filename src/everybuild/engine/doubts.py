"""A failure that the project's real build may never have is unchecked, and not a finding."""

from collections.abc import Sequence

from everybuild.engine.executor import blames_a_database
from everybuild.engine.session import Session
from everybuild.model import Finding, Project, UncheckedRegion
from everybuild.space import implies
from everybuild.space.reading import from_boxes

_OTHER_TOOLKIT = "its flags were written for another toolkit, so generate it again with this one"
_ON_DEMAND = "it is outside the default goal and fails in every configuration, perhaps on purpose"


def without_doubtful(
    findings: Sequence[Finding], session: Session, project: Project
) -> tuple[list[Finding], list[UncheckedRegion]]:
    kept, gaps, space = [], [], session.matrix.space
    is_database = session.inference.system == "compdb" and "toolkit" in session.settings.origins
    by_default = {target.label for target in project.targets.values() if not target.on_demand}
    for finding in findings:
        file, fails = finding.location.file, from_boxes(space, finding.fails_in)
        always = finding.configurations == space.count(space.universe)
        spare = (
            []
            if by_default.intersection(finding.units)
            else [t for t in project.targets.values() if t.label in finding.units]
        )
        if spare and all(implies(target.when & space.universe, fails) for target in spare):
            why = f"{_ON_DEMAND}: {finding.location}: {finding.message}"
            gaps += [UncheckedRegion(target.when, target.label, why) for target in spare]
        elif is_database and blames_a_database(file) and not always:
            gaps.append(UncheckedRegion(fails, file, f"{finding.message}: {_OTHER_TOOLKIT}"))
        else:
            kept.append(finding)
    return kept, gaps
