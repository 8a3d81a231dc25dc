"""Carry out a parsed command, and give its exit code."""

import gc
import math
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from everybuild.api import check, when
from everybuild.api.session import project_root
from everybuild.api.tools import Tool, install_tools, list_tools, remove_tools
from everybuild.cli.progress import Reporter, style_for
from everybuild.errors import EverybuildError, Unavailable
from everybuild.report.json import as_json
from everybuild.report.style import Style
from everybuild.report.text import presence_text, report_text

_TERMINAL_BUDGET = 600.0
_LONGEST_TIMEOUT = 2e6  # what a poll can wait
_INTERRUPTED = 130


def execute(arguments: Namespace) -> int:
    # The tools have process groups of their own, so they must be stopped from here.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    reporter = Reporter()
    try:
        _require_writable(arguments.output)
        return {"check": _check, "when": _when, "toolchains": _toolchains}[arguments.command](arguments, reporter)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (EverybuildError, Unavailable, OSError) as error:
        reporter.close()
        print(reporter.style("error", "red") + reporter.style(f": {error}"), file=sys.stderr)
        return 3 if isinstance(error, Unavailable) else 2
    except Exception as error:  # Python's own exit code for this, 1, would mean "findings"
        if sys.flags.dev_mode:
            raise
        reporter.close()
        said = f": everybuild has a bug ({error!r}). Please report it, with the output of a run under PYTHONDEVMODE=1"
        print(reporter.style("error", "red") + reporter.style(said), file=sys.stderr)
        return 2
    finally:
        reporter.close()
        gc.freeze()  # else Python spends a second at exit on taking the source's blocks apart


def _require_writable(output: str | None) -> None:
    """Before the work, so that an hour's result is not lost to a typing slip."""
    if output is not None:
        path = Path(output)
        if path.is_dir() or not os.access(path if path.exists() else path.absolute().parent, os.W_OK):
            raise EverybuildError(
                f"cannot write to {output}: give --output a file in a folder that exists and is writable"
            )


def _answer(arguments: Namespace, reporter: Reporter, answer: object, as_text: Callable[[Style], str]) -> None:
    reporter.close()
    text = (
        as_json(answer)
        if arguments.format == "json"
        else as_text(Style() if arguments.output else style_for(sys.stdout))
    )
    if arguments.output:
        try:
            Path(arguments.output).write_text(text, encoding="utf-8")
            return
        except OSError:
            sys.stdout.buffer.write(text.encode())
            raise
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, errors="replace"))
    sys.stdout.flush()


def _space(arguments: Namespace, reporter: Reporter) -> dict[str, Any]:
    only = arguments.only and (
        arguments.only[0] if len(arguments.only) == 1 else " and ".join(map("({})".format, arguments.only))
    )
    return {
        "config": arguments.config,
        "toolkit": arguments.toolkit and ",".join(arguments.toolkit),
        "arch": arguments.arch and ",".join(arguments.arch),
        "only": only,
        "build_system": arguments.build_system,
        "offline": arguments.offline,
        "events": reporter,
    }


def _check(arguments: Namespace, reporter: Reporter) -> int:
    budget = arguments.budget
    if budget is None and sys.stderr.isatty():
        budget = _TERMINAL_BUDGET
    report = check(
        *arguments.paths,
        depth=arguments.depth,
        budget=None if budget == math.inf else budget,
        dry_run=arguments.dry_run,
        jobs=arguments.jobs,
        timeout=min(arguments.timeout, _LONGEST_TIMEOUT),
        cache=not arguments.no_cache,
        classes=not arguments.no_classes,
        **_space(arguments, reporter),
    )
    root, _ = project_root(arguments.paths, arguments.config)
    _answer(arguments, reporter, report, lambda style: report_text(report, root, style))
    if report.stopped == "interrupt":
        return _INTERRUPTED
    return report.exit_code(arguments.require_complete and not arguments.dry_run)


def _when(arguments: Namespace, reporter: Reporter) -> int:
    file, line = arguments.place
    presence = when(file, line, **_space(arguments, reporter))
    root, _ = project_root([file], arguments.config)
    _answer(arguments, reporter, presence, lambda style: presence_text(presence, root, style))
    return 3 if presence.unchecked else 0


def _toolchains(arguments: Namespace, reporter: Reporter) -> int:
    if (arguments.action == "list") == bool(arguments.names):
        raise EverybuildError("write `toolchains list`, `toolchains install NAME…` or `toolchains remove NAME…`")
    if arguments.action == "list":
        tools = list_tools(reporter)
        _answer(arguments, reporter, {"schema": 1, "toolchains": tools}, lambda style: _table(tools, style))
        return 0
    installing = arguments.action == "install"
    done = (
        install_tools(arguments.names, reporter, arguments.offline)
        if installing
        else remove_tools(arguments.names, reporter)
    )
    _answer(arguments, reporter, {"schema": 1, "done": done}, lambda style: style("\n".join(done)) + "\n")
    return 0


def _table(tools: list[Tool], style: Style) -> str:
    def archs(tool: Tool) -> str:
        return f"{tool.archs[0]} to {tool.archs[-1]}" if tool.archs else ""

    rows = [
        f"{style(f'{tool.name:<11}', 'bold')}{tool.origin:<11}{archs(tool):<20}{style(tool.path)}\n" for tool in tools
    ]
    return (
        "".join(rows)
        or "No toolkit yet. A check installs those that it needs; so does `toolchains install cuda-12.6`.\n"
    )
