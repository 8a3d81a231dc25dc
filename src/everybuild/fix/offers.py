"""Name, for each finding, the edit that `fix` would try first."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

from msgspec.structs import replace

from everybuild.diagnose import Evidence
from everybuild.errors import Stopped
from everybuild.fix.draft import Draft
from everybuild.fix.edits import candidates_for
from everybuild.fix.faults import Fault, faults_of
from everybuild.fix.judge import Rejected
from everybuild.fix.meaning import audited
from everybuild.fix.records import Candidate
from everybuild.model import Finding
from everybuild.rules.prediction import Prediction

_MAX_FINDINGS = 20
_MAX_AUDITS = 8


def with_offers(findings: Sequence[Finding], evidence: Evidence, prediction: Prediction) -> list[Finding]:
    """The findings, with their `fix` filled in. Nothing is compiled, so that edit may still fail."""
    if not prediction.context:
        return list(findings)
    faults = faults_of(findings[:_MAX_FINDINGS], evidence, prediction, Draft(evidence.classes.project.root))
    pairs = zip_longest(findings, map(first_offer, faults))
    return [replace(finding, fix=offer.summary) if offer else finding for finding, offer in pairs]


def first_offer(fault: Fault) -> Candidate | None:
    with suppress(Stopped):  # after the budget, the findings whose edits need no compiler still get theirs
        for candidate in candidates_for(fault)[:_MAX_AUDITS]:
            with suppress(Rejected):
                return audited(fault, candidate)
    return None
