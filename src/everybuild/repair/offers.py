"""Say of each finding which edit `fix` would try first."""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec.structs import replace

from everybuild.diagnose import Evidence
from everybuild.model import Finding
from everybuild.repair.draft import Draft
from everybuild.repair.edits import candidates_for
from everybuild.repair.faults import faults_of
from everybuild.rules.prediction import Prediction

_MAX_FINDINGS = 20


def with_offers(findings: Sequence[Finding], evidence: Evidence, prediction: Prediction) -> list[Finding]:
    """Nothing is compiled, so an offer is no promise."""
    if not prediction.context:
        return list(findings)
    faults = faults_of(findings[:_MAX_FINDINGS], evidence, prediction, Draft(evidence.classes.project.root))
    offers = [candidates_for(fault)[:1] for fault in faults]
    return [
        replace(finding, fix=offer[0].summary) if offer else finding for finding, offer in zip_longest(findings, offers)
    ]
