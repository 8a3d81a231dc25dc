"""Read a build directory: its targets from the File API, and their exact commands from the generated build.

The File API leaves out device links and how a link's fragments are put together, so the commands come from Ninja.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from everybuild.buildsystems.backend import Configured, Edge
from everybuild.buildsystems.cmake.custom import MAY_COMPILE
from everybuild.buildsystems.gpu import GPU_SUFFIXES
from everybuild.errors import Unavailable
from everybuild.model import Note
from everybuild.model.places import BUILD, C_LIKE, ELSEWHERE, OUTPUT, SOURCE, SWITCHES, WORK, in_project, resolved
from everybuild.toolchains.arguments import is_archiver
from everybuild.toolchains.flags import with_response_files, without_side_outputs

_QUERIES = ("codemodel-v2", "toolchains-v1", "cmakeFiles-v1")
_C_FAMILY = ("C", "CXX", "CUDA", "HIP", "ASM")
_HOST_DRIVER = re.compile(r"(?:^|[/-])(?:gcc|[gc]\+\+|clang\+*)(?:-[\d.]+)?$")
_SHELL_WORD = re.compile(r"""(?:[^\s"'\\]+|\\.|"(?:[^"\\]|\\.)*"|'[^']*'|\S)+""", re.S)
_QUOTING = re.compile(r"""["'\\]""")
_GPU = re.compile(r"\b(nvcc|hipcc)\b|\.cu\.o")
_PLAIN = re.compile(r"[\w./+-]+")
_MOST_ASKED_ALONE = 200
_GOALS_A_COMMAND = 1000
"""More may not fit on a command line."""
_CUSTOM = "is made by a custom command that needs a compiled program, or that failed"


def ask_for_reply(build: Path) -> None:
    directory = build / ".cmake/api/v1/query"
    directory.mkdir(parents=True)
    for query in _QUERIES:
        (directory / query).touch()


def cmake_inputs(build: Path, source: Path) -> list[str]:
    """The files that CMake itself watches, such as those in CMAKE_CONFIGURE_DEPENDS."""
    listed = [item for path in build.glob(".cmake/api/v1/reply/cmakeFiles-*") for item in _json(path)["inputs"]]
    return [str(source / item["path"]) for item in listed if not item.get("isCMake") and not item.get("isGenerated")]


def _json(path: Path) -> Any:
    return json.loads(path.read_text(errors="replace"))


class CMakeReply:
    """The targets and commands of a build directory that CMake has configured."""

    def __init__(self, build: Path, conceal: Callable[[str], str]) -> None:
        self.build, self.conceal = build, cache(conceal)
        self.cwd = conceal(str(build))
        self.path, self.name = cache(self._path), cache(self._name)
        directory = build / ".cmake/api/v1/reply"
        model = _json(next(directory.glob("codemodel-*")))
        self.source = model["paths"]["source"]
        self.targets = [_json(directory / target["jsonFile"]) for target in model["configurations"][0]["targets"]]
        toolchains = _json(next(directory.glob("toolchains-*")))["toolchains"]
        self.compilers = {tools["compiler"].get("path") for tools in toolchains if tools["language"] in _C_FAMILY}
        self._commands: dict[str, list[str] | None] = {}
        self.by_directory = {f"{target['name']}.dir": target for target in self.targets}
        self.by_artifact = {
            self.name(artifact["path"]): target for target in self.targets for artifact in target.get("artifacts", [])
        }

    def _path(self, word: str) -> str:
        return resolved(self.conceal(word), self.cwd)

    def _name(self, word: str) -> str:
        """An output's name in a work directory, also if the project puts it outside the build directory."""
        path = self.path(word)
        inside = path.removeprefix(f"{BUILD}/")
        if inside != path and ".." not in inside:
            return inside
        return ELSEWHERE + "/".join(re.sub(r"[^\w.+-]+|^\.*$", "_", part) for part in os.path.split(path))

    def _beyond(self, default: set[str], ninja: Callable[..., str], is_own: Callable[[str], bool]) -> set[str]:
        """The further commands of the targets that have GPU files of the project's own."""

        def has_gpu_file(target: Any) -> bool:
            compiled = (source["path"] for source in target.get("sources", []) if "compileGroupIndex" in source)
            names = (in_project(self.conceal(os.path.join(self.source, path))) for path in compiled)
            return any(name and name.endswith(GPU_SUFFIXES) and is_own(name) for name in names)

        goals = [target["name"] for target in self.targets if has_gpu_file(target)]
        batches = (goals[at : at + _GOALS_A_COMMAND] for at in range(0, len(goals), _GOALS_A_COMMAND))
        return {line for batch in batches for line in ninja("-t", "commands", *batch).splitlines()} - default

    def read(
        self,
        ninja: Callable[..., str],
        read_custom: Callable[[Iterable[Sequence[str]]], Configured],
        is_own: Callable[[str], bool],
    ) -> tuple[Configured, bool]:
        """The compiles and links, and whether custom commands were run to generate sources."""
        default = set(in_order := ninja("-t", "commands").splitlines())
        beyond = self._beyond(default, ninja, is_own)
        listed = zip(json.loads(ninja("-t", "compdb")), json.loads(ninja("-t", "compdb", "-x")), strict=True)
        steps, on_demand = [], set()
        for short, whole in listed:
            if short["command"] and (short["command"] in default or short["command"] in beyond):
                steps.append(whole | {"short": short["command"]})
                on_demand.update([self.name(whole["output"])] if short["command"] in beyond else [])
        rules = dict(line.rpartition(": ")[::2] for line in ninja("-t", "targets", "all").splitlines())
        custom = [output for output, rule in rules.items() if rule == "CUSTOM_COMMAND"]
        ran_commands = _generate(custom, self, ninja)
        absent = {self.path(name) for name in custom if not os.path.exists(os.path.normpath(self.build / name))}
        tool_steps = [step for step in steps if re.search("_(COMPILER|LINKER)__", rules.get(step["output"], ""))]
        by_tools = {step[key] for step in tool_steps for key in ("command", "short")}
        made = read_custom(_each_split(line for line in in_order if line not in by_tools and MAY_COMPILE.search(line)))
        edges, known = list(made.edges), {edge.name for edge in made.edges}
        built, absent = (
            known.union(self.name(step["output"]) for step in tool_steps),
            absent - {f"{BUILD}/{n}" for n in known},
        )
        by_custom = (step for step in steps if rules.get(step["output"]) == "CUSTOM_COMMAND")
        read = {step["command"] for step in steps if self.name(step["output"]) in known}
        unread = (step for step in by_custom if _GPU.search(step["command"]) and step["command"] not in read)
        skipped = {self.name(step["output"]): f"it {_CUSTOM}" for step in unread} | made.skipped
        for step in tool_steps:
            name, argv = self.name(step["output"]), self.tool_command(step)
            if re.search(r"\.[gp]ch$", name):  # its header is compiled as part of each unit
                continue
            if not argv:
                skipped[name] = "it is made by a tool that everybuild does not know"
                continue
            edge = self.compile(step, argv) if "_COMPILER__" in rules[step["output"]] else self.link(step, argv, built)
            if needed := absent.intersection([edge.source] if edge.source else map(self.path, argv)):
                skipped[name] = f"{min(needed).rpartition('}/')[2]} {_CUSTOM}"
            elif re.search(r"`|(?<!\\)\$\(", step["command"].partition(" -o ")[0]):
                skipped[name] = "its flags hold a shell command: compute them with execute_process instead"
            else:
                edges.append(replace(edge, on_demand=True) if name in on_demand else edge)
        while broken := [(edge, name) for edge in edges for name in edge.inputs if name in skipped]:
            skipped |= {edge.name: f"it links {name}, which is unchecked" for edge, name in broken}
            edges = [edge for edge in edges if edge.name not in skipped]
        skipped = {name: why for name, why in skipped.items() if name not in on_demand}
        return Configured(tuple(edges), skipped=skipped, generated=tuple(map(self.path, custom))), ran_commands

    def owner(self, output: str) -> Any:
        directories = (self.by_directory.get(part) for part in output.split("/"))
        unversioned = re.sub(r"(?<=\.so)[.\d]+$", "", self.name(output))
        return self.by_artifact.get(unversioned) or next(filter(None, directories), None)

    def tool_command(self, step: dict[str, str]) -> list[str] | None:
        """The tool's words in a step. A target's commands differ only in file names, so they are parsed once."""
        line, output, file = step["command"], step["output"], step["file"]
        if not _PLAIN.fullmatch(output + file) or "/" not in file or f"{output}.rsp" in line:
            return self._tool_command(line, output)
        line = line.replace(output, OUTPUT).replace(file, SOURCE)
        if line not in self._commands:
            self._commands[line] = self._tool_command(line, OUTPUT)
        words = self._commands[line] or ()
        return [word.replace(OUTPUT, output).replace(SOURCE, file) if "${" in word else word for word in words]

    def _tool_command(self, line: str, output: str) -> list[str] | None:
        """The compiler's or archiver's part of a shell line, without launchers such as ccache."""
        try:
            words = _shell_words(line)
        except ValueError:
            return None
        for part in (list(group) for _, group in groupby(words, "&&".__eq__)):
            start = next((at for at, word in enumerate(part) if self.is_tool(word)), None)
            if start is not None and output in part:
                return without_side_outputs(with_response_files(part[start:], self.response_file))
        return None

    def is_tool(self, word: str) -> bool:
        """Whether a word is a compiler or archiver. The host compiler links CUDA even if C++ is not enabled."""
        return word in self.compilers or is_archiver(word) or _HOST_DRIVER.search(word) is not None

    def response_file(self, name: str) -> str | None:
        return (self.build / name).read_text(errors="replace") if os.path.isfile(self.build / name) else None

    def compile(self, step: dict[str, str], argv: list[str]) -> Edge:
        names = {step["file"]: SOURCE, step["output"]: OUTPUT}
        words = tuple(names.get(word) or self.conceal(word) for word in argv)
        return Edge(self.name(step["output"]), self.path(step["file"]), words, (), self.origin(step), self.cwd)

    def link(self, step: dict[str, str], argv: list[str], built: set[str]) -> Edge:
        own = self.name(step["output"])
        inputs: dict[str, None] = {}
        searches_build = any(self.conceal(word).startswith(f"-L{BUILD}") for word in argv)
        others = sorted(name for name in built - {own} if name.endswith((".a", ".so"))) if searches_build else []
        libraries = {re.sub(r".*?lib([^/]+)\.(?:a|so)$", r"-l\1", name): name for name in others}

        def moved(part: str, before: str) -> str:
            if part.startswith("-l") and part in libraries:
                part = libraries[part]
            if not part or part.startswith("-") or before == "-soname" or self.name(part) not in built:
                return self.conceal(part)
            inputs[self.name(part)] = None
            return f"{WORK}/{self.name(part)}"

        split = [word.split(",") for word in argv if word != SWITCHES]
        words = tuple(",".join(map(moved, parts, ["", *parts])) for parts in split)
        return Edge(own, None, words, tuple(name for name in inputs if name != own), self.origin(step), self.cwd)

    def origin(self, step: dict[str, str]) -> tuple[Note, ...]:
        if not (target := self.owner(step["output"])):
            return ()
        graph, node = target["backtraceGraph"], target.get("backtrace")
        notes = []
        while node is not None:
            frame = graph["nodes"][node]
            file = in_project(self.conceal(os.path.join(self.source, graph["files"][frame["file"]])))
            if file and "line" in frame:
                notes.append(Note(file, frame["line"], f"the target {target['name']}"))
            node = frame.get("parent")
        return tuple(notes[:2])


def _generate(outputs: list[str], reader: CMakeReply, ninja: Callable[..., str]) -> bool:
    """Run the custom commands that make sources and headers, unless they need something compiled or downloaded."""

    def is_plain(goals: list[str]) -> bool:
        words = set(ninja("-t", "commands", *goals).split())
        return not any(reader.is_tool(word) or re.search(r"nvcc$|hipcc$|-stamp/", word) for word in words)

    inside = (str(reader.build), reader.source)
    wanted = [name for name in outputs if C_LIKE.search(name) and (name[0] != "/" or name.startswith(inside))]
    if len(wanted) > _MOST_ASKED_ALONE:
        with suppress(Unavailable):  # before 1.11 ninja does not have this tool
            needed = set(ninja("-t", "inputs", "all").splitlines())
            wanted = [name for name in wanted if name in needed or shlex.quote(name) in needed]
    batches = [wanted[at : at + _GOALS_A_COMMAND] for at in range(0, len(wanted), _GOALS_A_COMMAND)]
    if not all(map(is_plain, batches)):
        batches = [[name for name in wanted[:_MOST_ASKED_ALONE] if is_plain([name])]]
    for batch in filter(None, batches):
        with suppress(Unavailable):  # what is missing afterwards is reported
            ninja("-k0", "-j1", *batch)
    return any(batches)


def _each_split(lines: Iterable[str]) -> Iterator[list[str]]:
    for line in lines:
        with suppress(ValueError):  # what it makes is then reported as unchecked
            yield _shell_words(line)


def _shell_words(line: str) -> list[str]:
    """As `shlex.split`, which is slow, and is needed only for the words that are quoted."""
    return [_unquoted(word) if _QUOTING.search(word) else word for word in _SHELL_WORD.findall(line)]


def _unquoted(word: str) -> str:
    """shlex would keep the backslash before a `$` in double quotes."""
    return shlex.split(word if word[0] == "'" else re.sub(r"\\([$`])|\\.", lambda pair: pair[1] or pair[0], word))[0]
