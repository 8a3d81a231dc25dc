"""The frozen records that pass between packages."""

from everybuild.model.events import Events
from everybuild.model.jobs import Command, Failure, Job, Outcome, Phase
from everybuild.model.project import Gap, Project, Refusal, Target, Variant
from everybuild.model.report import Finding, Grid, Location, Note, Plan, Presence, Report, Unchecked, Work

__all__ = [
    "Command", "Events", "Failure", "Finding", "Gap", "Grid", "Job", "Location", "Note", "Outcome", "Phase",
    "Plan", "Presence", "Project", "Refusal", "Report", "Target", "Unchecked", "Variant", "Work",
]  # fmt: skip
