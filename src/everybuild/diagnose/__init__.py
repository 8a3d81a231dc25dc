"""From failed jobs to findings: one for each cause, with its place and its exact condition."""

from everybuild.diagnose.evidence import Evidence
from everybuild.diagnose.findings import findings_of

__all__ = ["Evidence", "findings_of"]
