"""Find a log's errors, the step that each belongs to, and that step's configuration.

Under `make -j` an error may stand far from its command, with other commands between. So recent commands are kept by
the name of their source, and an error waits until something names its source: its own place, a temporary file, the
includes that lead to it, or the summary that follows it.
"""

import io
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from msgspec.structs import replace

from everybuild.explain.logs.commands import LoggedCommand, archs_in, call_in, overlaid, stated, toolkit_in_paths
from everybuild.explain.logs.lines import SOURCE_SUFFIX, cleaned, pieces, telling_lines
from everybuild.model import Location
from everybuild.model.explanation import FailedStep, Log, LoggedError, Setup
from everybuild.space import names
from everybuild.toolchains.kinds import classify, demangled
from everybuild.toolchains.messages import Mention, Message, MessageReader

_MOST_STEPS, _MOST_ERRORS, _MOST_WAITING, _MOST_PLACES = 20, 20, 200, 12
_MOST_CALLS, _MOST_JOBS = 1024, 64
_LONGEST_MESSAGE = 4000

_JOB = re.compile(r"([^\t]{1,200})\t[^\t]{1,200}\t(?=\W?\d{4}-)|#\d+ |\s*\d+>|[A-Za-z][\w.-]* +\| ")
"""How `gh run view`, Docker, MSBuild and Compose mark the lines of jobs that run at once."""
_CODE = re.compile(rf"(?i)(?:{SOURCE_SUFFIX}|\.(?:c?u?h|h(?:pp|xx|h)|in[cl]|[it]pp|tcc|ii|s|gpu|def)|/\w+)$")
_TEMPORARY = re.compile(r"tmpxft_\w+-\d+_([^\s/\\]+)")
_SUMMARY = re.compile(r'in the compilation of "([^"]+)"|\*\*\* \[(?:[^\]]*: )?([^\]]+\.o(?:bj)?)\]')
_COMPILING_FOR = re.compile(r"when compiling for (\w+)|\.(compute_\w+)\.|(?:on|for) \.target '(\w+)'")
_ARGUMENTS = re.compile(r"argument types are: (\([^()]*\))")
_FAILURE = re.compile(r"\*\*\* .*(?:Error \d+|Stop\.)|ninja: build stopped|FAILED: |error: command .* failed")
_CMAKE = re.compile(r"CMake Error at (\S+):(\d{1,9})")
_BFD = re.compile(
    r"(?<!\S)\S*(?:: in function `|: (?:undefined reference to|multiple definition of) )|undefined reference to"
)
_BARE = re.compile(r"(?<![\w-])error ?: (.*)")
_LINKER = re.compile(r"(?:\S*[/\\-])?(?:ld\.)?(ld|bfd|gold|lld|mold)(?:\.exe)?: |nvlink |\S+ : .{0,6}error LNK")
_RUN_ON = re.compile(r"(?<![:\s])\s{2,}(?![:\s])| \d+ \| | \^| \[[^\]]*\.vcxproj\]")
"""What follows a message on its line: the quoted source, or MSBuild's project."""


@dataclass
class _Waiting:
    message: Message
    links: bool
    call: LoggedCommand | None
    """The last command before it."""
    is_own: bool
    """That command is surely the one that failed."""
    said: Setup
    arch: str
    arguments: str = ""


@dataclass
class _BuildJob:
    reader: MessageReader = field(default_factory=MessageReader)
    waiting: list[_Waiting] = field(default_factory=list)
    said: Setup = field(default_factory=Setup)
    compile: LoggedCommand | None = None
    gpu_compile: LoggedCommand | None = None
    link: LoggedCommand | None = None
    failed: str = ""
    """What ninja says that it could not make. All that follows is that step's, until the next step."""
    linker: str = ""


def read_log(stream: io.BufferedReader) -> Log:
    unit_source = _LogReader()
    for line, near_error in telling_lines(stream):
        unit_source.take(cleaned(line), near_error)
        if len(unit_source.steps) > _MOST_STEPS:
            break
    return unit_source.log()


def stem(path: str) -> str:
    """What a source, its object and nvcc's temporary files have in common."""
    name = PurePosixPath(path.replace("\\", "/")).name
    return re.sub(r"^tmpxft_\w+-\d+_|^.*_generated_", "", name).partition(".")[0]


class _LogReader:
    def __init__(self) -> None:
        self.jobs: dict[str, _BuildJob] = {}
        self.calls: dict[tuple[str, str], LoggedCommand] = {}
        self.steps: dict[tuple[str, str, str], tuple[Setup, dict[object, LoggedError]]] = {}
        self.said = Setup()
        self.stops: list[LoggedError] = []
        self.last_failure, self.truncated = "", False

    def take(self, line: str, near_error: bool) -> None:
        name = ""
        if mark := _JOB.match(line):
            name, line = mark[1] or mark[0], line[mark.end() :]
        name = name if name in self.jobs or len(self.jobs) < _MOST_JOBS else ""
        if name not in self.jobs:
            self.jobs[name] = _BuildJob()
        if near_error and _FAILURE.search(line[:_LONGEST_MESSAGE]):
            self.last_failure = self.last_failure or line.strip()[:200]
        for sort, piece in pieces(line) if near_error else [("", line)]:
            if not (near_error and self._message(name, sort, piece[:_LONGEST_MESSAGE])):
                self._step(name, piece)

    def _step(self, name: str, piece: str) -> None:
        job = self.jobs[name]
        if piece.startswith(("FAILED: ", "[", "$ ")):
            job.failed = "".join(re.findall(r"^FAILED: (?:\[code=\d+\] )?(\S+)", piece))
        if not (call := call_in(piece)):
            self._learn(job, stated(piece[:_LONGEST_MESSAGE]))
        elif call.configures:
            self._settle(name)
            self._learn(job, call.setup)
        elif call.source:
            if self.calls.get(key := (name, stem(call.source)), call) != call:
                self._settle(name)
            self.calls.pop(key, None)
            self.calls[key] = job.compile = call
            job.gpu_compile = call if call.is_gpu else job.gpu_compile
            if len(self.calls) > _MOST_CALLS:
                del self.calls[next(iter(self.calls))]
        else:
            job.link = call

    def _learn(self, job: _BuildJob, said: Setup) -> None:
        if said != Setup():
            job.said, self.said = overlaid(job.said, said), overlaid(self.said, said)

    def _message(self, name: str, sort: str, piece: str) -> bool:
        """Whether the piece was a tool's own word."""
        job = self.jobs[name]
        if linker := _LINKER.match(piece):
            job.linker = {"ld": "bfd"}.get(linker[1], linker[1] or "")
        if not (text := _as_the_tool_said(sort, piece)):
            self._closing(name, piece)
            return False
        job.reader.take(text)
        del job.reader.includes[_MOST_PLACES:-_MOST_PLACES], job.reader.lead_in[_MOST_PLACES:]
        for message in job.reader.messages:
            links = not message.at and sort != "nvidia" and bool(message.objects) and message.kind.endswith("symbol")
            links = links or bool(linker)
            said = Setup(toolkit=toolkit_in_paths(piece), linker=job.linker if links else "")
            said = replace(said, vendor="cuda" if sort == "nvidia" else "")
            arch = _arch_in(message.subject if message.kind == "unsupported-arch" else piece)
            call = job.link if links else job.compile
            is_own = bool(call and job.failed and stem(job.failed) == stem(call.output))
            job.waiting.append(_Waiting(message, links, call, is_own, said, arch))
        job.reader.messages.clear()
        if len(job.waiting) > _MOST_WAITING:
            self._settle(name)
        return True

    def _closing(self, name: str, piece: str) -> None:
        """Lines that follow errors, and say whose they were."""
        if (stop := _CMAKE.match(piece)) and not re.search(r"\.o(?:bj)?\b.*\.cmake", stop[1]) and not self.stops:
            place = Location(stop[1], int(stop[2]))
            self.stops.append(LoggedError(kind="other", message=piece.rstrip(":"), subject="", places=(place,)))
        if arguments := _ARGUMENTS.search(piece):
            for waiting in self.jobs[name].waiting[-1:]:
                waiting.arguments = arguments[1]
        if re.match(r"\d+ errors? ", piece):
            for waiting in self.jobs[name].waiting:
                waiting.arch = waiting.arch or _arch_in(piece)
                waiting.said = replace(waiting.said, vendor="cuda") if "detected" in piece else waiting.said
        if summary := _SUMMARY.search(piece):
            source = summary[1] or re.sub(r"\.o(?:bj)?$", "", summary[2])
            self._settle(name, stem(source) if _TEMPORARY.search(source) else source)

    def _settle(self, name: str, summarised: str = "") -> None:
        job = self.jobs[name]
        for waiting in job.waiting:
            message, call = waiting.message, waiting.call
            target = (call.output if call else job.failed) if waiting.links else _source_of(message) or summarised
            if not waiting.links and not waiting.is_own and target:
                call = self.calls.get((name, stem(target)))
            target = call.source if call and call.source else target
            # A link, or a file that only the host compiler sees, says nothing of the architectures.
            nearby = job.gpu_compile.setup if job.gpu_compile else Setup()
            nearby = (
                nearby if waiting.links else Setup(vendor=nearby.vendor, toolkit=nearby.toolkit, archs=nearby.archs)
            )
            setup = overlaid(
                waiting.said, nearby, job.said, replace(nearby, toolkit=""), call.setup if call else Setup()
            )
            key = ("link" if waiting.links else "compile", target.replace("\\", "/"), repr(call and call.setup))
            errors = self.steps.setdefault(key, (setup, {}))[1]
            error = _logged(waiting)
            if len(errors) < _MOST_ERRORS:
                errors.setdefault((error.message, error.places[:1], error.arch), error)
            else:
                self.truncated = True
        job.waiting.clear()

    def log(self) -> Log:
        for name in self.jobs:
            self._settle(name)
        found = [(*key[:2], setup, tuple(errors.values())) for key, (setup, errors) in self.steps.items()]
        found = found or [("configure", "", Setup(), tuple(self.stops))] * bool(self.stops)
        steps = [
            FailedStep(action=action, target=target, configuration=_completed(self.said, setup, errors), errors=errors)
            for action, target, setup, errors in found[:_MOST_STEPS]
        ]
        truncated = self.truncated or len(found) > _MOST_STEPS
        return Log(steps=tuple(steps), last_failure=self.last_failure, truncated=truncated)


def _as_the_tool_said(sort: str, piece: str) -> str:
    """A piece as a line for `MessageReader`, or nothing. Programs of all kinds print errors, so be strict."""
    if sort == "include":
        place = re.split(r"(?<=\d[:,])(?!\d)", piece)[0]
        return place if piece.startswith("In") else f" {place}"
    if sort == "trail":
        return piece if piece.startswith(">>>") else f" {piece}"
    head, colon, text = piece.partition(": ")
    piece = re.sub(r"(\(\d+)(?:,\d+)?\) ?$", r"\1)", head) + colon + _RUN_ON.split(text)[0]
    if sort == "located":
        return piece if _CODE.search(re.sub(r"(?:\([\d,]+\) ?|:[\d:]+)$", "", head).replace("\\", "/")) else ""
    if sort in ("nvidia", "tool"):
        return re.sub(r"^\S+ : (?:fatal )?error LNK\d+", "link: error", piece)
    if found := _BFD.search(piece):
        return piece[found.start() :]
    bare = _BARE.search(piece)
    return f"error: {bare[1]}" if bare and _is_a_compilers(bare[1]) else ""


def _is_a_compilers(text: str) -> bool:
    kind, subject = classify(text)
    return bool(subject) and kind not in ("missing-include", "unused")


def _arch_in(text: str) -> str:
    named = _COMPILING_FOR.search(text)
    return "".join(archs_in(named[named.lastindex or 0] if named else text if " " not in text else "")[:1])


def _mentions(message: Message) -> list[Mention]:
    return [*filter(None, [message.at]), *message.trail, *message.others]


def _source_of(message: Message) -> str:
    if message.at and (temporary := _TEMPORARY.search(message.at.file)):
        return stem(temporary[0])
    files = (mention.file for mention in _mentions(message)[: 1 + len(message.trail)])
    return next((file for file in reversed(list(files)) if re.search(f"{SOURCE_SUFFIX}$", file)), "")


def _logged(waiting: _Waiting) -> LoggedError:
    message = waiting.message
    mentions = (mention for mention in _mentions(message) if not mention.file.endswith(".ptx"))
    places = dict.fromkeys(Location(mention.file.replace("\\", "/"), mention.line) for mention in mentions)
    return LoggedError(
        kind=message.kind,
        message=demangled(message.text),
        subject=message.subject,
        places=tuple(places)[:_MOST_PLACES],
        arch=waiting.arch,
        arguments=waiting.arguments,
    )


def _completed(anywhere: Setup, own: Setup, errors: tuple[LoggedError, ...]) -> Setup:
    """With what the rest of the log says, such as a version that is pasted below it."""
    setup = overlaid(anywhere, own)
    archs = setup.archs or tuple(dict.fromkeys(error.arch for error in errors if error.arch))
    paths = " ".join(place.file for error in errors for place in error.places)
    toolkit = setup.toolkit or toolkit_in_paths(paths)
    vendor = setup.vendor or next((names.arch_rank(arch)[0] for arch in archs), toolkit.partition("-")[0])
    archs = tuple(arch for arch in archs if names.arch_rank(arch)[0] == vendor)
    return replace(setup, vendor=vendor, archs=archs, toolkit=toolkit if toolkit.startswith(vendor) else "")
