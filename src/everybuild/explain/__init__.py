"""From the log of a failed build to its cause. Start at `investigation.py`."""
