"""The baseline file. It holds no line number, time or path of a machine, so it changes only when the faults do."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from everybuild.errors import EverybuildError
from everybuild.model.report import Depth
from everybuild.settings.encoding import text_of

FORMAT, VERSION = "everybuild-baseline", 1

StoredBox = dict[str, Annotated[list[str], Meta(min_length=1)]]
"""Some values of some axes, in their canonical spelling."""
StageName = Literal["configure", "preprocess", "front-end", "assemble", "object", "link"]


class Mark(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What identifies an error, even after its line has moved."""

    file: str
    kind: str
    name: str = ""
    code: str = ""


class BaselineEntry(Mark, frozen=True, kw_only=True):
    """One known finding. Its `message` and `condition` are only for people, and are never compared."""

    message: str
    condition: str
    fails_in: Annotated[list[StoredBox], Meta(min_length=1)]
    also: list[Mark] = []
    """The other errors that have the same cause."""
    stage: StageName
    depth: Depth
    note: str = ""
    """The project's own remark, which a rewrite keeps."""


class Baseline(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The contents of a baseline file."""

    format: str = FORMAT
    version: int = VERSION
    axes: StoredBox
    """The values that the entries have been checked with."""
    findings: list[BaselineEntry]


EMPTY = Baseline(axes={}, findings=[])


def read(path: Path) -> Baseline:
    try:
        data = json.loads(text_of(path.read_bytes()))
    except FileNotFoundError as error:
        raise EverybuildError(f"the baseline {path} does not exist: write it with --write-baseline {path}") from error
    except OSError as error:
        raise EverybuildError(f"cannot read the baseline {path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        conflict = "\n<<<<<<< " in f"\n{error.doc}"
        problem = "it contains a merge conflict" if conflict else f"this is not JSON ({error.msg})"
        raise _damaged(f"{path}:{error.lineno}", problem) from error
    except (ValueError, RecursionError) as error:
        raise _damaged(str(path), "this is not JSON") from error
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise EverybuildError(f'{path} is not a baseline ("format": "{FORMAT}" is missing): give another file')
    if type(version := data.get("version")) is not int or version < 1:
        raise _damaged(str(path), "its `version` is missing, or is not a positive integer")
    if version > VERSION:
        versions = f"format version {version}, and this everybuild reads version {VERSION}"
        raise EverybuildError(f"{path} is a baseline of {versions}: upgrade everybuild")
    try:
        baseline = msgspec.convert(data, Baseline)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _damaged(str(path), str(error)) from error
    if unknown := {name for entry in baseline.findings for box in entry.fails_in for name in box} - set(baseline.axes):
        raise _damaged(str(path), f"`fails_in` names `{min(unknown)}`, which is not in `axes`")
    return baseline


def _damaged(place: str, problem: str) -> EverybuildError:
    return EverybuildError(f"{place}: {problem}. Fix or restore the baseline, or delete it and run --write-baseline")


def write(path: Path, baseline: Baseline) -> None:
    """Write the file atomically."""
    entries = [msgspec.to_builtins(entry) for entry in baseline.findings]
    entries.sort(key=lambda entry: (entry["file"], entry["kind"], entry.get("name", ""), json.dumps(entry)))
    data = {"format": FORMAT, "version": VERSION, "axes": baseline.axes, "findings": entries}
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        temporary.write_text(_laid_out(data) + "\n", encoding="utf-8", errors="backslashreplace")
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _laid_out(value: Any, depth: int = 0) -> str:
    """JSON with a line for each axis, field, box and mark."""
    if isinstance(value, dict) and depth < 4:
        parts, ends = [f"{_laid_out(key)}: {_laid_out(inner, depth + 1)}" for key, inner in value.items()], "{}"
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        parts, ends = [_laid_out(inner, depth + 1) for inner in value], "[]"
    else:
        return json.dumps(value, ensure_ascii=False)
    return ends[0] + ",".join(f"\n{'  ' * (depth + 1)}{part}" for part in parts) + f"\n{'  ' * depth}{ends[1]}"
