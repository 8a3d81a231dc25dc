"""From the calls that a build made to its compiles and links."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

from everybuild.buildsystems.backend import Configured, Edge
from everybuild.buildsystems.recorded.calls import LINKED_FILE, Argument, Call, Invocation, invocation, tool_of
from everybuild.buildsystems.recorded.folders import family_of, in_toolkit
from everybuild.model.places import BUILD, CC, CXX, ELSEWHERE, GPU_COMPILER, OUTPUT, PROJECT, SOURCE, WORK
from everybuild.toolchains import Toolchain
from everybuild.toolchains.toolbox import VENDORS

_FOLDER_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter", "-L")
_PREPROCESSOR_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter", "-D", "-U", "-include", "-imacros")
_LINKER_FLAGS = re.compile(
    r"-[lLT]|-Wl,.*|-Xlinker|-Xnvlink|--?(shared|lib|link|dlink|device-link|cudart|cudadevrt|hip-link)"
    r"|-static(-lib.*)?|-rdynamic|-(no-)?pie|-fuse-ld|-s"
)
_DROPPED = re.compile(r"-odir|--?run|--?run-args|--(rocm|hip|cuda)-path|--rocm-device-lib-path|--?t|--?threads")
_PIC = re.compile(r" (?:-Xcompiler[ =])?(?:-fPIC|-fpic|-DPIC)(?= )")


class _Skip(Exception):
    """Why a call cannot be modelled. With no reason: it belongs to the other vendor's configurations."""


def read_calls(
    calls: Iterable[Call],
    toolchain: Toolchain,
    conceal: Callable[[str], str],
    exists: Callable[[str], bool] = os.path.exists,
    links: bool = True,
) -> Configured:
    """The edges of the calls, which come in the order in which they ran, and what had to be skipped.

    Every edge runs in `PROJECT`, with its paths spelled out. `conceal` must name `PROJECT`, `BUILD` if there is one,
    and `TOOLKIT`. `exists` says whether a file that no call makes will be there when the edges are run.
    """
    found = [parsed for call in calls if (parsed := invocation(call))]
    tools = {parsed.tool for parsed in found}
    if toolchain.vendor.family not in tools and (others := [VENDORS[name] for name in VENDORS if name in tools]):
        why = f"the build compiles it with {others[0].compiler_name} alone: leave this toolkit out"
        return Configured(skipped={"the GPU code": why})
    reader = _CallReader(toolchain, conceal, exists)
    for parsed in found:
        reader.add(parsed, links)
    return Configured(tuple(reader.edges.values()), skipped={name: why for name, why in reader.lost.items() if why})


class _CallReader:
    def __init__(self, toolchain: Toolchain, conceal: Callable[[str], str], exists: Callable[[str], bool]) -> None:
        self.toolchain, self.conceal, self.exists = toolchain, conceal, exists
        self.edges: dict[str, Edge] = {}
        self.lost: dict[str, str] = {}
        self.made: dict[str, str] = {}
        """The name of the edge, or of what was lost, that made each path last."""
        self._twins: dict[tuple[str | None, str], str] = {}

    def add(self, call: Invocation, links: bool) -> None:
        objects = {}
        for source in call.sources:
            output = call.output_of(source)
            objects[source] = f"{output}-{os.path.basename(source)}.o" if call.links else output
            self._make(objects[source], self._compile, call, source)
        if call.links and links:
            self._make(call.path(call.output), self._link, call, objects)

    def _make(self, output: str, edge_of: Callable[..., Edge], *given: object) -> None:
        name = self._name(output)
        try:
            edge = edge_of(name, *given)
        except _Skip as skip:
            self.lost[name], self.made[output] = str(skip), name
            return
        self.made[output] = self._keep_compile(edge) if edge.source else self._keep_link(edge)

    def _keep_compile(self, edge: Edge) -> str:
        """libtool compiles each file with and without -fPIC. The one with it serves both."""
        spelled = f"{' '.join(edge.argv)} "
        twin = (edge.source, _PIC.sub("", spelled))
        if name := self._twins.get(twin):
            if not _PIC.search(spelled):
                return name
        else:
            names = (edge.name if number == 1 else f"{edge.name}.{number}.o" for number in count(1))
            name = self._twins[twin] = next(name for name in names if name not in self.edges)
        self.edges[name] = Edge(name, edge.source, edge.argv, (), edge.origin, PROJECT)
        return name

    def _keep_link(self, edge: Edge) -> str:
        if any(edge.name in other.inputs for other in self.edges.values()):
            return edge.name  # made again after it was used: the first stays, so that each comes after what it takes
        self.edges.pop(edge.name, None)
        self.edges[edge.name] = edge
        return edge.name

    def _name(self, output: str) -> str:
        path = self.conceal(output)
        inside = path.removeprefix(f"{BUILD}/").removeprefix(f"{PROJECT}/")
        is_inside = inside != path and not inside.startswith("../")
        return inside if is_inside else ELSEWHERE + re.sub(r"[^\w.+-]+", "_", os.path.basename(path))

    def _program(self, call: Invocation) -> str:
        folders = (self.conceal(call.path(value)) for flag in _FOLDER_FLAGS for value in call.values(flag))
        family = call.tool if call.tool in VENDORS else next(filter(None, map(family_of, folders)), None)
        if call.tool in VENDORS and family != self.toolchain.vendor.family:
            raise _Skip
        if family not in (None, self.toolchain.vendor.family) and not any(map(self._is_own, call.arguments)):
            raise _Skip
        if files := [*call.values("-optf"), *(file[1:] for file in call.values("") if file.startswith("@"))]:
            raise _Skip(f"its flags are in {files[0]}, which is not there")
        if known := {"ar": "ar", "cc": CC, "cxx": CXX, self.toolchain.vendor.family: GPU_COMPILER}.get(call.tool):
            return known
        name = os.path.basename(call.program)
        if any(source.endswith(".cu") or language == "cuda" for source, language in call.sources.items()):
            raise _Skip(f"{name} compiles it as CUDA, and everybuild checks CUDA with nvcc alone")
        if not (program := _on_machine(call.program)):
            raise _Skip(f"it is built with {name}, which is not on this machine: install it")
        return program

    def _is_own(self, argument: Argument) -> bool:
        path = self.conceal(argument.value)
        return family_of(path) == self.toolchain.vendor.family or in_toolkit(path, self.toolchain) != path

    def _compile(self, name: str, call: Invocation, source: str) -> Edge:
        program, path = self._program(call), call.path(source)
        if not self.exists(path):
            raise _Skip(f"its source, {self.conceal(path).rpartition('}/')[2]}, is not there")
        flags = [argument for argument in call.arguments if argument.flag]
        flags = [flag for flag in flags if not call.links or not _LINKER_FLAGS.fullmatch(flag.flag)]
        words = [word for flag in flags for word in self._spelled(call, flag)]
        language = ["-x", call.sources[source]] if call.sources[source] else []
        argv = (program, *words, *["-c"] * call.links, *language, SOURCE, "-o", OUTPUT)
        return Edge(name, self.conceal(path), argv, (), call.call.origin, PROJECT)

    def _link(self, name: str, call: Invocation, objects: dict[str, str]) -> Edge:
        program = self._program(call)
        inputs = list(self.edges[name].inputs) if call.tool == "ar" and name in self.edges else []
        words = list(self.edges[name].argv[3:]) if inputs else []  # an archive may be filled by several calls

        def take(made: str) -> str:
            if made in self.lost:
                raise _Skip(self.lost[made] and f"it links {made}, which is unchecked")
            inputs.append(made)
            return f"{WORK}/{made}"

        def passed_on(part: str) -> str:
            made = LINKED_FILE.fullmatch(part) and self._taken(call, Argument("", part, (part,)), {})
            return take(made) if made and made != name else part

        for argument in _with_soname_joined(call.arguments):
            if made := self._taken(call, argument, objects):
                if call.tool == "cuda" and re.search(r"\.so\.[\d.]+$", made):  # nvcc knows no such suffix
                    words += [f"-L{os.path.dirname(take(made))}", f"-l:{os.path.basename(made)}"]
                elif made not in inputs or not made.endswith(".o"):
                    words.append(take(made))
            elif argument.flag == "-Xlinker" or argument.flag.startswith("-Wl,"):
                words += [",".join(map(passed_on, word.split(","))) for word in self._spelled(call, argument)]
            elif not argument.flag:
                path = self.conceal(call.path(argument.value))
                moved = in_toolkit(path, self.toolchain) or path
                if moved == path and not self.exists(call.path(argument.value)):
                    raise _Skip(f"it links {path.rpartition('}/')[2]}, which no compiler that everybuild knows makes")
                words.append(moved)
            elif argument.flag not in _PREPROCESSOR_FLAGS:
                words += self._spelled(call, argument)
        output = f"{WORK}/{name}"
        argv = (program, "qcs", output, *words) if call.tool == "ar" else (program, *words, "-o", output)
        if name in inputs:
            raise _Skip("it is linked from an earlier file of its own name")
        return Edge(name, None, argv, tuple(dict.fromkeys(inputs)), call.call.origin, PROJECT)

    def _taken(self, call: Invocation, argument: Argument, objects: dict[str, str]) -> str | None:
        """The name of what this build made, if the argument stands for such a file."""
        if argument.flag == "-l":
            library = argument.value
            files = [library[1:]] if library.startswith(":") else [f"lib{library}.so", f"lib{library}.a"]
            paths = [call.path(f"{folder}/{file}") for folder in call.values("-L") for file in files]
        elif not argument.flag:
            paths = [objects.get(argument.value) or call.path(argument.value)]
        else:
            return None
        for path in paths:
            if name := self.made.get(path) or self.made.get(os.path.realpath(path)):
                return name
        for path in paths:  # it may have been moved, copied, or taken out of an archive
            file = re.sub(r"^lt\d+-", "", os.path.basename(path))  # libtool numbers the members that share a name
            alike = {name for made, name in self.made.items() if os.path.basename(made) == file}
            if len(alike) == 1 and not self.exists(path) and (not argument.flag or os.path.exists(path)):
                return alike.pop()
        return None

    def _spelled(self, call: Invocation, argument: Argument) -> list[str]:
        flag, value, words = argument
        if _DROPPED.fullmatch(flag):
            return []
        if flag == "-ccbin":  # the toolchain has a GCC that it accepts
            program = _on_machine(value) if tool_of(value) == "other" else None
            return [flag, program] if program else []
        if flag in _FOLDER_FLAGS:
            folders = filter(None, (self._folder(call, part) for part in _listed(call, value)))
            return [word for path in folders for word in ([flag + path] if len(flag) == 2 else [flag, path])]
        if flag in ("-include", "-imacros"):
            return [word for part in _listed(call, value) for word in (flag, self._file(call, part))]
        if flag in ("-D", "-U"):
            return [self.conceal(flag + value)]

        def anchored(part: re.Match[str]) -> str:
            if part[0][:2] in ("-I", "-L") and part[0][2:]:
                return part[0][:2] + (self._folder(call, part[0][2:]) or "/usr/include")
            return self._file(call, part[0]) if "." in part[0] else part[0]

        return [self.conceal(re.sub(r"""[^\s,="']+""", anchored, word)) for word in words]

    def _folder(self, call: Invocation, word: str) -> str | None:
        return in_toolkit(self.conceal(call.path(word)), self.toolchain)

    def _file(self, call: Invocation, word: str) -> str:
        path = call.path(word)
        return self.conceal(path if os.path.isfile(path) and not LINKED_FILE.fullmatch(word) else word)


def _listed(call: Invocation, value: str) -> list[str]:
    return value.split(",") if call.tool == "cuda" and not os.path.exists(call.path(value)) else [value]


def _on_machine(program: str) -> str | None:
    name = os.path.basename(program)
    return name if shutil.which(name) else shutil.which(program) if os.path.isabs(program) else None


def _with_soname_joined(arguments: Sequence[Argument]) -> Iterator[Argument]:
    """libtool gives a soname in two flags, and the second would pass for a file."""
    rest = iter(arguments)
    for argument in rest:
        if argument.words[-1] in ("-Wl,-soname", "-soname") and (name := next(rest, None)):
            joined = f"{argument.words[-1]}={name.words[-1].removeprefix('-Wl,')}"
            yield argument._replace(words=(*argument.words[:-1], joined))
        else:
            yield argument
