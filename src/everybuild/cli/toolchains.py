"""`everybuild toolchains`."""

from argparse import Namespace

from everybuild.api.toolchains import Tool, install_tools, list_tools, remove_tools
from everybuild.cli.answer import deliver
from everybuild.cli.progress import Reporter
from everybuild.errors import EverybuildError
from everybuild.report.style import Style


def run(arguments: Namespace, reporter: Reporter) -> int:
    if (arguments.action == "list") == bool(arguments.names):
        raise EverybuildError("write `toolchains list`, `toolchains install NAME…` or `toolchains remove NAME…`")
    if arguments.action == "list":
        tools = list_tools(reporter)
        deliver(arguments, reporter, {"schema": 1, "toolchains": tools}, lambda style: _table(tools, style))
        return 0
    installing = arguments.action == "install"
    done = (
        install_tools(arguments.names, reporter, arguments.offline)
        if installing
        else remove_tools(arguments.names, reporter)
    )
    deliver(arguments, reporter, {"schema": 1, "done": done}, lambda style: style("\n".join(done)) + "\n")
    return 0


def _table(tools: list[Tool], style: Style) -> str:
    def archs(tool: Tool) -> str:
        return f"{tool.archs[0]} to {tool.archs[-1]}" if tool.archs else ""

    width = max((len(tool.name) for tool in tools), default=0) + 2
    rows = [
        f"{style(f'{tool.name:<{width}}', 'bold')}{tool.origin:<11}{archs(tool):<20}{style(tool.path)}\n"
        for tool in tools
    ]
    return (
        "".join(rows)
        or "No toolkit yet. A check installs those that it needs; so does `toolchains install cuda-12.6`.\n"
    )
