"""One function for each command. It calls the library, writes the result, and returns the exit code."""

import io
import json
import math
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any, cast

from everybuild.api import check, explain, fix, init, matrix, when
from everybuild.api.cache import Usage, cache_usage, clear_cache
from everybuild.api.roots import project_root
from everybuild.api.toolchains import Tool, install_tools, list_tools, remove_tools
from everybuild.cli import INTERRUPTED
from everybuild.cli.answer import deliver, deliver_patch
from everybuild.cli.progress import Reporter
from everybuild.errors import EverybuildError
from everybuild.report.explanation import explanation_text
from everybuild.report.space import builds_lines
from everybuild.report.style import Style, megabytes
from everybuild.report.text import joined, presence_text, remark_sections, report_text
from everybuild.store.upkeep import LIMIT_VARIABLE

_TERMINAL_BUDGET = 600.0
_LONGEST_TIMEOUT = 2e6  # the longest that a poll can wait
_CACHE_PARTS = {
    "results": "results of checking projects",
    "facts": "what is known about the tools",
    "blobs": "files that the tools made",
    "trees": "generated files, as directories for the tools",
}


def _check(arguments: Namespace, reporter: Reporter) -> int:
    root, parts = project_root(arguments.paths, arguments.config)
    if parts and root != Path.cwd() and root.is_relative_to(Path.cwd()):
        reporter.notice(f"the project is {root.relative_to(Path.cwd())}: paths and commands below are relative to it")
    report = check(
        *arguments.paths,
        since=arguments.since,
        shard=arguments.shard,
        cluster=arguments.cluster,
        dry_run=arguments.dry_run,
        classes=not arguments.no_classes,
        baseline=arguments.baseline,
        write_baseline=arguments.write_baseline,
        html=arguments.html,
        **_work_options(arguments, reporter),
    )
    deliver(arguments, reporter, report, lambda style: report_text(report, root, style), root)
    return INTERRUPTED if report.stopped == "interrupt" else report.exit_code(arguments.require_complete)


def _explain(arguments: Namespace, reporter: Reporter) -> int:
    if arguments.log == "-" and sys.stdin.isatty():
        reporter.notice("Paste the log, then press Ctrl-D.")
    log = cast("io.BufferedReader", sys.stdin.buffer) if arguments.log == "-" else arguments.log
    options = _work_options(arguments, reporter)
    explanation = explain(log, arguments.path, dry_run=arguments.dry_run, classes=not arguments.no_classes, **options)
    root, _ = project_root([arguments.path], arguments.config)
    deliver(arguments, reporter, explanation, lambda style: explanation_text(explanation, root, style), root)
    if explanation.stopped == "interrupt":
        return INTERRUPTED
    if explanation.stopped == "budget" and not explanation.findings:
        return 3  # the log has an error, so finding nothing is not a pass
    return explanation.exit_code()


def _fix(arguments: Namespace, reporter: Reporter) -> int:
    options = _work_options(arguments, reporter)
    repair = fix(*arguments.paths, apply=arguments.apply, partial=arguments.partial, **options)
    if arguments.format == "json":
        deliver(arguments, reporter, repair, lambda style: "")
    else:
        deliver_patch(repair, arguments.output, reporter)
    return INTERRUPTED if repair.stopped == "interrupt" else repair.exit_code(arguments.require_complete)


def _init(arguments: Namespace, reporter: Reporter) -> int:
    options = _space_options(arguments, reporter)
    del options["config"], options["only"]
    reporter.notice(f"wrote {init(arguments.path, **options)}")
    return 0


def _matrix(arguments: Namespace, reporter: Reporter) -> int:
    builds = matrix(arguments.path, **_space_options(arguments, reporter))

    def as_text(style: Style) -> str:
        if arguments.format == "github":  # one line, as $GITHUB_OUTPUT takes it
            return json.dumps({"include": builds.builds}) + "\n"
        return joined([builds_lines(builds, style), *remark_sections(builds.unchecked, builds.notes, style)])

    deliver(arguments, reporter, builds, as_text)
    return 3 if builds.unchecked else 0


def _when(arguments: Namespace, reporter: Reporter) -> int:
    file, line = arguments.place
    presence = when(file, line, **_space_options(arguments, reporter))
    root, _ = project_root([file], arguments.config)
    deliver(arguments, reporter, presence, lambda style: presence_text(presence, root, style))
    return 3 if presence.unchecked else 0


def _toolchains(arguments: Namespace, reporter: Reporter) -> int:
    if (arguments.action == "list") == bool(arguments.names):
        raise EverybuildError("write `toolchains list`, `toolchains install NAME…` or `toolchains remove NAME…`")
    if arguments.action == "list":
        tools = list_tools(reporter)
        deliver(arguments, reporter, {"schema": 1, "toolchains": tools}, lambda style: _toolchains_text(tools, style))
        return 0
    if arguments.action == "install":
        done = install_tools(arguments.names, reporter, arguments.offline)
    else:
        done = remove_tools(arguments.names, reporter)
    deliver(arguments, reporter, {"schema": 1, "done": done}, lambda style: style("\n".join(done)) + "\n")
    return 0


def _toolchains_text(tools: list[Tool], style: Style) -> str:
    width, text = max((len(tool.name) for tool in tools), default=0) + 2, ""
    for tool in tools:
        archs = f"{tool.archs[0]} to {tool.archs[-1]}" if tool.archs else ""
        text += f"{style(f'{tool.name:<{width}}', 'bold')}{tool.origin:<11}{archs:<20}{style(tool.path)}\n"
    return text or "No toolkit yet. A check installs those that it needs, or run `toolchains install cuda-12.6`.\n"


def _cache(arguments: Namespace, reporter: Reporter) -> int:
    usage = clear_cache() if arguments.action == "clear" else cache_usage()
    deliver(arguments, reporter, usage, lambda style: _cache_text(usage, style))
    return 0


def _cache_text(usage: Usage, style: Style) -> str:
    if usage.removed is not None:
        rest = f" {megabytes(usage.size)} were kept, because a running check may be using them." if usage.size else ""
        return style(f"Removed {megabytes(usage.removed)} from {usage.folder}.{rest}\n")
    limit = "no limit" if usage.limit is None else f"a limit of {megabytes(usage.limit)}"
    rows = [f"  {shelf:<8}{megabytes(size):>10}  {_CACHE_PARTS[shelf]}" for shelf, size in usage.parts.items()]
    total = f"{megabytes(usage.size)}, with {limit} ({LIMIT_VARIABLE}). Toolchains are not counted."
    return "\n".join([style(usage.folder, "bold"), *rows, total, ""])


def _space_options(arguments: Namespace, reporter: Reporter) -> dict[str, Any]:
    only = arguments.only and " and ".join(c if len(arguments.only) == 1 else f"({c})" for c in arguments.only)
    return {
        "config": arguments.config,
        "toolkit": arguments.toolkit and ",".join(arguments.toolkit),
        "arch": arguments.arch and ",".join(arguments.arch),
        "only": only,
        "build_system": arguments.build_system,
        "all_macros": arguments.all_macros,
        "offline": arguments.offline,
        "sandbox": not arguments.no_sandbox,
        "events": reporter,
    }


def _work_options(arguments: Namespace, reporter: Reporter) -> dict[str, Any]:
    budget = arguments.budget
    if budget is None and sys.stderr.isatty():
        budget = _TERMINAL_BUDGET
    return _space_options(arguments, reporter) | {
        "depth": arguments.depth,
        "budget": None if budget == math.inf else budget,
        "jobs": arguments.jobs,
        "timeout": min(arguments.timeout, _LONGEST_TIMEOUT),
        "cache": not arguments.no_cache,
    }


COMMANDS = {
    "check": _check, "explain": _explain, "fix": _fix, "init": _init, "matrix": _matrix, "when": _when,
    "toolchains": _toolchains, "cache": _cache,
}  # fmt: skip
