"""The ways in which work ends without a verdict."""

from collections.abc import Iterable
from difflib import get_close_matches


class EverybuildError(Exception):
    """The command cannot run: bad usage or bad settings. The message names the cause and how to resolve it."""


class Unavailable(Exception):
    """Something cannot be checked on this machine. That is neither a finding nor a pass."""


class DiskFull(Unavailable):
    """The cache's disk is full, so nothing that a tool said can be trusted."""

    def __str__(self) -> str:
        return "the disk is full: free some space, or set EVERYBUILD_CACHE to a directory on another disk"


class Stopped(Exception):
    """The budget ran out, or the user interrupted the run."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of an error message: the likely spelling of `word`, or else what it may be."""
    by_lower = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lower, n=1):
        return f"did you mean `{by_lower[close[0]]}`?"
    return f"expected one of: {', '.join(by_lower.values())}"
