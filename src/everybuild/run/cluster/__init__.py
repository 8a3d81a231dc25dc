"""Run the same jobs on dask.distributed. Only `connection` needs Dask, and only once it is asked to connect."""

from everybuild.run.cluster.connection import Connection, connected
from everybuild.run.cluster.scheduler import ClusterScheduler, scheduler_for

__all__ = ["ClusterScheduler", "Connection", "connected", "scheduler_for"]
