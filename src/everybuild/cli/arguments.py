"""The commands and their options."""

import argparse
import math
import re
from collections.abc import Callable

from everybuild.buildsystems import CHOICES
from everybuild.version import __version__

_DESCRIPTION = "Find every configuration in which a CUDA or HIP project fails to build, with no GPU."
_EPILOG = """\
examples:
  everybuild check --toolkit cuda-12.2,cuda-13.0 --arch sm_52,sm_80,sm_90
  everybuild check src/kernels --depth exact --only 'arch <= sm_70 and USE_FP16'
  everybuild when src/kernels/reduce.cuh:42

exit codes:
  0  no finding
  1  findings
  2  the command could not run: bad usage or bad settings
  3  no finding, but something could not be checked
"""
_UNITS = {"h": 3600, "m": 60, "min": 60, "s": 1, "": 1}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*(min|[hms]?)\s*"


def seconds(text: str) -> float:
    if text.lower() == "none":
        return math.inf
    if not re.fullmatch(rf"(?:(?>{_AMOUNT}))+", text.lower()):
        raise argparse.ArgumentTypeError(f"`{text}` is no duration: write 90s, 5m, 1h30m or none")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_AMOUNT, text.lower()))


def place(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"(.+?)(?::(\d+)(?::\d+)?:?|\((\d+)\):?)", text)):
        raise argparse.ArgumentTypeError(f"`{text}` is no place: write FILE:LINE, as in src/kernel.cu:42")
    return found[1], int(found[2] or found[3])


def parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    top = argparse.ArgumentParser("everybuild", description=_DESCRIPTION, epilog=_EPILOG, formatter_class=raw)
    top.add_argument("--version", action="version", version=f"everybuild {__version__}")
    commands = top.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        # Abbreviations would become ambiguous, and so break, when an option is added.
        return commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=raw, allow_abbrev=False
        )

    check = command("check", "say which configurations fail, where and why", _EPILOG)
    check.add_argument("paths", nargs="*", metavar="PATH", help="the project (default: .), or files and folders in it")
    _add_space(check)
    _add_work(check)
    _add_output(check, "sarif", "github", "junit", html=True)
    _add_share(check)
    _add_baseline(check)

    explain = command("explain", "say why a build failed, who else is hit, and what builds")
    explain.add_argument("log", metavar="LOG", help="the build's output; `-` is standard input")
    explain.add_argument("path", nargs="?", default=".", metavar="PATH", help="the project (default: .)")
    _add_space(explain)
    _add_work(explain)
    _add_output(explain, "sarif", "github", "junit")

    fix = command("fix", "print a patch that the compilers have verified, or write it")
    fix.add_argument("paths", nargs="*", metavar="PATH", help="the project (default: .), or files and folders in it")
    fix.add_argument("--apply", action="store_true", help="write it, if it is fully verified and leaves no finding")
    fix.add_argument("--partial", action="store_true", help="let --apply write a patch that leaves other findings")
    _add_space(fix)
    _add_work(fix, checking=False)
    _add_output(fix)

    init = command("init", "write everybuild.toml from what the project's build files say")
    init.add_argument("path", nargs="?", default=".", metavar="PATH", help="the project (default: .)")
    _add_tools(init.add_argument)
    init.set_defaults(config=None, only=None, output=None)

    matrix = command("matrix", "show the space, and the fewest whole builds that compile every line")
    matrix.add_argument("path", nargs="?", default=".", metavar="PATH", help="the project (default: .)")
    _add_space(matrix)
    _add_output(matrix, "github")

    when = command("when", "say in which configurations a line is compiled")
    when.add_argument("place", type=place, metavar="FILE:LINE")
    _add_space(when)
    _add_output(when)

    tools = command("toolchains", "list the compilers at hand, or install or remove some")
    tools.add_argument("action", nargs="?", default="list", choices=("list", "install", "remove"))
    tools.add_argument("names", nargs="*", metavar="NAME", help="such as cuda-12.6, gcc-12, lld or mold")
    tools.add_argument("--offline", action="store_true", help="download nothing")
    _add_output(tools)

    cache = command("cache", "show the size of the cache, or clear it; toolchains stay")
    cache.add_argument("action", nargs="?", default="show", choices=("show", "clear"))
    _add_output(cache)
    return top


def _add_space(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("the configurations").add_argument
    add("--config", metavar="FILE", help="settings to use in place of the project's everybuild.toml")
    add("--only", action="append", metavar="CONDITION", help="narrow the space, as in 'arch <= sm_70 and not NDEBUG'")
    _add_tools(add)


def _add_tools(add: Callable[..., object]) -> None:
    add("--toolkit", action="append", metavar="LIST", help="as in cuda-12.2,rocm-6.2; a path; or `system`")
    add("--arch", action="append", metavar="LIST", help="as in sm_70,sm_80+sm_90,gfx90a,default")
    add(
        "--build-system",
        choices=CHOICES,
        default="auto",
        help="`none` runs no script of the project's",
    )
    add("--offline", action="store_true", help="download nothing, and keep the build scripts off the network")
    add("--no-sandbox", action="store_true", help="run the build scripts unconfined: they can change any file of yours")


def _add_work(command: argparse.ArgumentParser, checking: bool = True) -> None:
    add = command.add_argument_group("the work").add_argument
    add(
        "--depth",
        choices=("predict", "quick", "cover", "exact"),
        default="cover",
        help="predict: read the source and build nothing; quick: also build each suspect; "
        "cover (default): every line meets every toolkit and every other condition; "
        "exact: the same verdicts as building the whole matrix",
    )
    add("--budget", type=seconds, metavar="TIME", help="stop after, say, 5m (default: 10m on a terminal, else none)")
    add("--require-complete", action="store_true", help="exit with 3 if the budget runs out")
    add("--jobs", "-j", type=int, metavar="N", help="tools to run at once (default: one a core, as memory allows)")
    add("--timeout", type=seconds, default="30m", metavar="TIME", help="the limit for one run of a tool (default: 30m)")
    add("--no-cache", action="store_true", help="forget earlier results about the project")
    if checking:
        add("--dry-run", action="store_true", help="print the plan and its estimated time, and build nothing")
        add("--no-classes", action="store_true", help="give every distinct command line to the real preprocessor")


def _add_share(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("part of the work, or elsewhere").add_argument
    add("--since", metavar="REV", help="only what differs from this git revision, uncommitted changes included")
    add("--shard", metavar="I/N", help="only one of N even parts of the plan, as in 2/4")
    add("--cluster", metavar="ADDRESS", help="build on the workers of this Dask scheduler, as in tcp://HOST:8786")


def _add_baseline(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("known findings").add_argument
    add("--baseline", metavar="FILE", help="report only the findings that it does not hold, or that have spread")
    add("--write-baseline", metavar="FILE", help="record the findings there as known")


def _add_output(command: argparse.ArgumentParser, *formats: str, html: bool = False) -> None:
    add = command.add_argument_group("the answer").add_argument
    add("--format", choices=("text", "json", *formats), default="text")
    add("--output", "-o", metavar="FILE", help="write it there, and not to standard output")
    if html:
        add("--html", metavar="FILE", help="also write the report as one page for a browser")
