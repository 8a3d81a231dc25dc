"""The pipeline of a check. Start at `check.py`."""
