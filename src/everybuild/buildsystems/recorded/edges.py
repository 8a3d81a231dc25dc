"""Turn the recorded calls of a build into its compiles and links."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from glob import glob
from itertools import count

from everybuild.buildsystems.backend import Configured, Edge
from everybuild.buildsystems.recorded.calls import Call, Invocation, invocation
from everybuild.model.places import (
    BUILD,
    CC,
    CUDA_CLANG,
    CXX,
    ELSEWHERE,
    GPU_COMPILER,
    OUTPUT,
    PROJECT,
    SOURCE,
    TOOLKIT,
    WORK,
)
from everybuild.toolchains import Toolchain
from everybuild.toolchains.arguments import INCLUDE_PATH_FLAGS, LINKED_FILE, PREPROCESSOR_FLAGS, Argument, tool_of
from everybuild.toolchains.toolbox import VENDORS

_DIRECTORY_FLAGS = (*INCLUDE_PATH_FLAGS, "-L")
_INSIDE = r"/(?P<kind>include|lib)(?:64)?(?P<rest>/.*)?"
_IN_OWN_TOOLKIT = re.compile(rf"{re.escape(TOOLKIT)}(?:/targets/\w+-linux)?{_INSIDE}")
_IN_ANY_TOOLKIT = {family: re.compile(f"(?:{vendor.root_pattern}){_INSIDE}") for family, vendor in VENDORS.items()}
_LINKER_FLAGS = re.compile(
    r"-[lLT]|-Wl,.*|-Xlinker|-Xnvlink|--?(shared|lib|link|dlink|device-link|cudart|cudadevrt|hip-link)"
    r"|-static(-lib.*)?|-rdynamic|-(no-)?pie|-fuse-ld|-s"
)
_DROPPED = re.compile(r"-odir|--?run|--?run-args|--(rocm|hip|cuda)-path|--rocm-device-lib-path|--?t|--?threads")
_PIC = re.compile(r" (?:-Xcompiler[ =])?(?:-fPIC|-fpic|-DPIC)(?= )")


class _Skip(Exception):
    """A call that cannot be checked, and why. It has no reason if it belongs to another vendor's configurations."""


def read_calls(
    calls: Iterable[Call],
    toolchain: Toolchain,
    conceal: Callable[[str], str],
    exists: Callable[[str], bool] = os.path.exists,
    links: bool = True,
) -> Configured:
    """The edges of the calls, and what had to be skipped. The calls must be in the order in which they ran.

    Every edge runs in `PROJECT`, with absolute paths. `conceal` must name `PROJECT`, `BUILD` if there is one,
    and `TOOLKIT`. `exists` says whether a file that no call makes will exist when the edges are run.
    """
    found = [parsed for call in calls if (parsed := invocation(call))]
    tools = {parsed.tool for parsed in found}
    if toolchain.vendor.family not in tools and (others := [VENDORS[name] for name in VENDORS if name in tools]):
        why = f"the build compiles it only with {others[0].compiler_name}: leave this toolkit out"
        return Configured(skipped={"the GPU code": why})
    reader = _CallReader(toolchain, conceal, exists, {parsed.program for parsed in found if _is_cuda_clang(parsed)})
    for parsed in found:
        reader.add(parsed, links)
    return Configured(tuple(reader.edges.values()), skipped={name: why for name, why in reader.skipped.items() if why})


class _CallReader:
    def __init__(
        self, toolchain: Toolchain, conceal: Callable[[str], str], exists: Callable[[str], bool], clangs: set[str]
    ) -> None:
        """`clangs` are the programs that compile CUDA. Their links and other compiles go to the same clang."""
        self.toolchain, self.conceal, self.exists, self._clangs = toolchain, conceal, exists, clangs
        self.edges: dict[str, Edge] = {}
        self.skipped: dict[str, str] = {}
        self.made: dict[str, str] = {}
        """For each path, the name of the edge or skipped call that last wrote it."""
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
            self.skipped[name], self.made[output] = str(skip), name
            return
        self.made[output] = self._keep_compile(edge) if edge.source else self._keep_link(edge)

    def _keep_compile(self, edge: Edge) -> str:
        """libtool compiles each file with and without -fPIC. Keep only the compile with it."""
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
            return edge.name  # made again after it was used: the first stays, so that each edge follows its inputs
        self.edges.pop(edge.name, None)
        self.edges[edge.name] = edge
        return edge.name

    def _name(self, output: str) -> str:
        path = self.conceal(output)
        inside = path.removeprefix(f"{BUILD}/").removeprefix(f"{PROJECT}/")
        is_inside = inside != path and not inside.startswith("../")
        return inside if is_inside else ELSEWHERE + re.sub(r"[^\w.+-]+", "_", os.path.basename(path))

    def _program(self, call: Invocation) -> str:
        directories = (self.conceal(call.path(value)) for flag in _DIRECTORY_FLAGS for value in call.values(flag))
        family = call.tool if call.tool in VENDORS else next(filter(None, map(_family_of, directories)), None)
        own = self.toolchain.vendor.family
        if family not in (None, own) and (call.tool in VENDORS or not any(map(self._is_own, call.arguments))):
            raise _Skip
        if files := [*call.values("-optf"), *(file[1:] for file in call.values("") if file.startswith("@"))]:
            raise _Skip(f"its flags are in {files[0]}, which was not found")
        if known := {"ar": "ar", "cc": CC, "cxx": CXX, own: GPU_COMPILER}.get(call.tool):
            return known
        name = os.path.basename(call.program)
        if call.program in self._clangs:
            if own != "cuda":
                raise _Skip
            return CUDA_CLANG
        if _compiles_cuda(call):
            raise _Skip(f"{name} compiles it as CUDA, and everybuild checks CUDA only with nvcc and clang")
        if not (program := _on_machine(call.program)):
            raise _Skip(f"it is built with {name}, which is not on this machine: install it")
        return program

    def _is_own(self, argument: Argument) -> bool:
        path = self.conceal(argument.value)
        return _family_of(path) == self.toolchain.vendor.family or _in_toolkit(path, self.toolchain) != path

    def _compile(self, name: str, call: Invocation, source: str) -> Edge:
        program, path = self._program(call), call.path(source)
        if not self.exists(path):
            raise _Skip(f"its source, {self.conceal(path).rpartition('}/')[2]}, was not found")
        flags = [argument for argument in call.arguments if argument.flag]
        flags = [flag for flag in flags if not call.links or not _LINKER_FLAGS.fullmatch(flag.flag)]
        words = [word for flag in flags for word in self._words(call, flag)]
        language = ["-x", call.sources[source]] if call.sources[source] else []
        argv = (program, *words, *(["-c"] if call.links else []), *language, SOURCE, "-o", OUTPUT)
        return Edge(name, self.conceal(path), argv, (), call.call.origin, PROJECT)

    def _link(self, name: str, call: Invocation, objects: dict[str, str]) -> Edge:
        program = self._program(call)
        inputs = list(self.edges[name].inputs) if call.tool == "ar" and name in self.edges else []
        words = list(self.edges[name].argv[3:]) if inputs else []  # an archive may be filled by several calls

        def link_input(made: str) -> str:
            if made in self.skipped:
                raise _Skip(self.skipped[made] and f"it links {made}, which is unchecked")
            inputs.append(made)
            return f"{WORK}/{made}"

        def passed_on(part: str) -> str:
            made = LINKED_FILE.fullmatch(part) and self._producer(call, Argument("", part, (part,)), {})
            return link_input(made) if made and made != name else part

        for argument in _with_soname_joined(call.arguments):
            if made := self._producer(call, argument, objects):
                if call.tool == "cuda" and re.search(r"\.so\.[\d.]+$", made):  # nvcc knows no such suffix
                    words += [f"-L{os.path.dirname(link_input(made))}", f"-l:{os.path.basename(made)}"]
                elif made not in inputs or not made.endswith(".o"):
                    words.append(link_input(made))
            elif argument.flag == "-Xlinker" or argument.flag.startswith("-Wl,"):
                words += [",".join(map(passed_on, word.split(","))) for word in self._words(call, argument)]
            elif not argument.flag:
                path = self.conceal(call.path(argument.value))
                moved = _in_toolkit(path, self.toolchain) or path
                if moved == path and not self.exists(call.path(argument.value)):
                    raise _Skip(f"it links {path.rpartition('}/')[2]}, which is not built by any supported compiler")
                words.append(moved)
            elif argument.flag not in PREPROCESSOR_FLAGS:
                words += self._words(call, argument)
        output = f"{WORK}/{name}"
        argv = (program, "qcs", output, *words) if call.tool == "ar" else (program, *words, "-o", output)
        if name in inputs:
            raise _Skip("it links an earlier file with the same name")
        return Edge(name, None, argv, tuple(dict.fromkeys(inputs)), call.call.origin, PROJECT)

    def _producer(self, call: Invocation, argument: Argument, objects: dict[str, str]) -> str | None:
        """The name of the edge that built the file which the argument refers to, if there is one."""
        if argument.flag == "-l":
            library = argument.value
            files = [library[1:]] if library.startswith(":") else [f"lib{library}.so", f"lib{library}.a"]
            paths = [call.path(f"{directory}/{file}") for directory in call.values("-L") for file in files]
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

    def _words(self, call: Invocation, argument: Argument) -> list[str]:
        flag, value, words = argument
        if _DROPPED.fullmatch(flag):
            return []
        if flag == "-ccbin":  # the toolchain has a GCC that it accepts
            program = _on_machine(value) if tool_of(value) == "other" else None
            return [flag, program] if program else []
        if flag in _DIRECTORY_FLAGS:
            directories = filter(None, (self._directory(call, part) for part in _listed(call, value)))
            return [word for path in directories for word in ([flag + path] if len(flag) == 2 else [flag, path])]
        if flag in ("-include", "-imacros"):
            return [word for part in _listed(call, value) for word in (flag, self._file(call, part))]
        if flag in ("-D", "-U"):
            return [self.conceal(flag + value)]

        def anchored(part: re.Match[str]) -> str:
            if part[0][:2] in ("-I", "-L") and part[0][2:]:
                return part[0][:2] + (self._directory(call, part[0][2:]) or "/usr/include")
            return self._file(call, part[0]) if "." in part[0] else part[0]

        return [self.conceal(re.sub(r"""[^\s,="']+""", anchored, word)) for word in words]

    def _directory(self, call: Invocation, word: str) -> str | None:
        return _in_toolkit(self.conceal(call.path(word)), self.toolchain)

    def _file(self, call: Invocation, word: str) -> str:
        path = call.path(word)
        return self.conceal(path if os.path.isfile(path) and not LINKED_FILE.fullmatch(word) else word)


def _compiles_cuda(call: Invocation) -> bool:
    return any(language == "cuda" or (name.endswith(".cu") and not language) for name, language in call.sources.items())


def _is_cuda_clang(call: Invocation) -> bool:
    return call.tool == "other" and "clang" in os.path.basename(call.program) and _compiles_cuda(call)


def _family_of(path: str) -> str | None:
    """The vendor in whose toolkit a concealed path lies. None for the requested toolkit, which is concealed."""
    return next((family for family, pattern in _IN_ANY_TOOLKIT.items() if pattern.fullmatch(path)), None)


def _in_toolkit(path: str, toolchain: Toolchain) -> str | None:
    """A concealed path, moved from any toolkit of the vendor into this one. None if compilers search it by default."""
    if not (found := _IN_OWN_TOOLKIT.fullmatch(path) or _IN_ANY_TOOLKIT[toolchain.vendor.family].fullmatch(path)):
        return path
    root, kind, rest = toolchain.installation.root, found["kind"], found["rest"] or ""
    layouts = [*sorted(glob(f"targets/{os.uname().machine}-*/{kind}", root_dir=root)), f"{kind}64", kind]
    layout = next((layout for layout in layouts if os.path.isdir(f"{root}/{layout}")), None)
    if not layout or (root == "/usr" and not rest):  # -isystem /usr/include breaks the C++ library's #include_next
        return None
    return f"{TOOLKIT}/{layout}{rest}"


def _listed(call: Invocation, value: str) -> list[str]:
    return value.split(",") if call.tool == "cuda" and not os.path.exists(call.path(value)) else [value]


def _on_machine(program: str) -> str | None:
    name = os.path.basename(program)
    return name if shutil.which(name) else shutil.which(program) if os.path.isabs(program) else None


def _with_soname_joined(arguments: Sequence[Argument]) -> Iterator[Argument]:
    """libtool gives a soname in two flags, and the second would be mistaken for a file."""
    rest = iter(arguments)
    for argument in rest:
        if argument.words[-1] in ("-Wl,-soname", "-soname") and (name := next(rest, None)):
            joined = f"{argument.words[-1]}={name.words[-1].removeprefix('-Wl,')}"
            yield argument._replace(words=(*argument.words[:-1], joined))
        else:
            yield argument
