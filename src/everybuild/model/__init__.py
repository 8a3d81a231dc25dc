"""The records that pass between packages."""

from everybuild.model.events import Events
from everybuild.model.jobs import Command, Failure, Job, Outcome, Phase
from everybuild.model.project import CommandCase, ConfigureFailure, OmittedOption, Project, Target, UncheckedRegion
from everybuild.model.report import Finding, Grid, Location, Note, Plan, Presence, Report, Unchecked, Work

__all__ = [
    "Command", "CommandCase", "ConfigureFailure", "Events", "Failure", "Finding", "Grid", "Job", "Location", "Note",
    "OmittedOption", "Outcome", "Phase", "Plan", "Presence", "Project", "Report", "Target", "Unchecked",
    "UncheckedRegion", "Work",
]  # fmt: skip
