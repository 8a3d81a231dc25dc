"""Run jobs: stage by stage, through the cache, in parallel."""

from everybuild.run.builder import Builder
from everybuild.run.scheduler import Scheduler

__all__ = ["Builder", "Scheduler"]
