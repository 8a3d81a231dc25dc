"""Propose edits for findings, try them on a copy, and make one patch of those that hold."""
