"""The options of the commands, as the library takes them. docs/commands.md says what each one means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, get_args

from everybuild.errors import EverybuildError, suggestion
from everybuild.model import Events
from everybuild.model.report import Depth
from everybuild.report.output import StrPath
from everybuild.store.process import DEFAULT_TIMEOUT

Names = str | Sequence[str] | None
"""A list, or one string with commas."""


class ToolOptions(TypedDict, total=False):
    """The keyword arguments of `init`."""

    toolkit: Names
    arch: Names
    build_system: str
    all_macros: bool
    offline: bool
    sandbox: bool
    events: Events | None


class SpaceOptions(ToolOptions, total=False):
    """The keyword arguments of `matrix` and `when`."""

    config: StrPath | None
    only: str | None


class WorkOptions(SpaceOptions, total=False):
    """The keyword arguments of `fix`. Times are in seconds."""

    depth: Depth
    budget: float | None
    jobs: int | None
    timeout: float
    cache: bool


class ExplainOptions(WorkOptions, total=False):
    """The keyword arguments of `explain`."""

    dry_run: bool
    classes: bool


class CheckOptions(ExplainOptions, total=False):
    """The keyword arguments of `check`."""

    since: str | None
    shard: str | None
    cluster: str | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """Every option of a command, with its default."""

    toolkit: Names = None
    arch: Names = None
    build_system: str = "auto"
    all_macros: bool = False
    offline: bool = False
    sandbox: bool = True
    events: Events = field(default_factory=Events)
    config: StrPath | None = None
    only: str | None = None
    depth: Depth = "cover"
    budget: float | None = None
    jobs: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    cache: bool = True
    dry_run: bool = False
    classes: bool = True
    since: str | None = None
    shard: str | None = None
    cluster: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], allowed: Any) -> "Options":
        """`allowed` is one of the typed dictionaries above. Bad values are refused before anything is downloaded."""
        if unknown := given.keys() - allowed.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        options = cls(**{**given, "events": given.get("events") or Events()})
        if options.depth not in (depths := get_args(Depth)):
            raise EverybuildError(f"there is no depth `{options.depth}`; {suggestion(str(options.depth), depths)}")
        if options.jobs is not None and options.jobs < 1:
            raise EverybuildError("--jobs must be at least 1")
        if options.shard_numbers and options.depth == "predict":
            raise EverybuildError("--shard divides the builds, and depth predict has none: drop one of the two")
        return options

    @property
    def shard_numbers(self) -> tuple[int, int] | None:
        """I and N of `--shard I/N`."""
        if self.shard is None:
            return None
        found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", str(self.shard))
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise EverybuildError(f"--shard: `{self.shard}` is not a shard; write I/N with I from 1 to N, as in 2/4")
        return int(found[1]), int(found[2])
