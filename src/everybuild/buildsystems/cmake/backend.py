"""The CMake back end: turns a configuration into CMake's variables."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from everybuild.buildsystems.backend import Configured, Edge, Public, Request
from everybuild.buildsystems.cmake.configure import Configurer
from everybuild.buildsystems.cmake.consumer import consumer_variables, is_consumer
from everybuild.buildsystems.cmake.syntax import CMakeCommand, project_commands
from everybuild.buildsystems.environment import CMAKE_FILES
from everybuild.buildsystems.public import of_gpu_library
from everybuild.buildsystems.pyproject import cmake_variables
from everybuild.buildsystems.recorded import adjusted
from everybuild.buildsystems.scripts import Scripts
from everybuild.model.places import BUILD, CUDA_CLANG, ELSEWHERE, OUTPUT, PROJECT, SOURCE, TOOLKIT, WORK
from everybuild.settings import Settings
from everybuild.settings.globs import matches
from everybuild.space.names import DEFAULT_ARCH
from everybuild.toolchains.flags import anchored, preprocessor_words
from everybuild.toolchains.services import Services

_FILE = "CMakeLists.txt"
_NEEDS_HOME = r"(?i:find_package)\s*\(\s*(?:CUDA|HIP)\b|(?:CUDA|ROCM|HIP)\w*_(?:HOME|PATH|ROOT|DIR)\b"
_LANGUAGES = ("C", "CXX", "CUDA", "HIP")
_QUIET = ("--no-warn-unused-cli", "-Wno-dev", "-DCMAKE_CXX_SCAN_FOR_MODULES=OFF")


def detect(root: Path) -> bool:
    return (root / _FILE).is_file()


class CMake:
    """The back end for a project with a CMakeLists.txt."""

    title = "CMake"
    has_arch_variable, list_separator = True, ";"

    def __init__(self, services: Services, settings: Settings, stack: ExitStack, folder: str = "") -> None:
        self.services, self.settings, self.folder, self.file = services, settings, folder, os.path.join(folder, _FILE)
        self.scripts = Scripts(services, settings, stack, CMAKE_FILES)
        self._packaging = cmake_variables(services.root / folder) or cmake_variables(services.root)
        own = [
            c for c in project_commands(services.checkout, r"\bHIP\b") if c.file.startswith(os.path.join(folder, ""))
        ]
        self._expected: dict[str, dict[str, str]] = {}
        self.hip_language = any(map(_enables_hip, own))
        # FindCUDA and the project's own searches know only the vendor's layout of a toolkit.
        self.configurer = Configurer(self.scripts, folder, any(project_commands(services.checkout, _NEEDS_HOME)))

    def configured(self, request: Request) -> Configured:
        if self.configurer.gives_home:
            self.services.toolbox.home(request.toolkit)
        variables, others = self._variables(request)
        configured = self._with_consumer(request, variables, [*_QUIET, *others])
        # CMake's variables do not reach a custom command.
        toolchain, link_flags = self.services.toolbox.toolchain(request.toolkit), self.settings.build.link_flags
        edges = (adjusted([e], request, toolchain, link_flags)[0] if e.cwd == PROJECT else e for e in configured.edges)
        return replace(configured, edges=tuple(edges))

    def _with_consumer(self, request: Request, variables: dict[str, str], args: Sequence[str]) -> Configured:
        """Only a configure tells whether there is a library. The next ones expect the same, and so run only once."""
        language = "CUDA" if request.toolkit.platform == "cuda" else "HIP" if self.hip_language else "CXX"

        def configured(added: dict[str, str]) -> Configured:
            answer = self.configurer.configured(request, variables | added, args)
            edges = (replace(edge, is_consumer=True) if added and is_consumer(edge) else edge for edge in answer.edges)
            return replace(answer, edges=tuple(edges), public=self._library(answer))

        if request.arch == DEFAULT_ARCH:  # users choose their own
            return configured({})
        answer = configured(expected := self._expected.get(language, {}))
        if answer.stop:  # the added target must never be what stops a build
            return configured({}) if expected else answer
        if (needed := consumer_variables(answer.public, language)) == expected:
            return answer
        if (again := configured(needed)).stop:
            return configured({})
        self._expected[language] = needed or expected
        return again

    def _library(self, answer: Configured) -> Public:
        listed, checkout = self.settings.library.headers, self.services.checkout
        if answer.stop or listed == ():
            return Public()
        if listed:
            named = (name for name, _ in checkout.listing if matches(name, listed))
            return of_gpu_library(checkout, replace(answer.public, headers=tuple(named)))
        return of_gpu_library(checkout, answer.public)

    def arguments(self, request: Request) -> list[str]:
        toolchain = self.services.toolbox.toolchain(request.toolkit)
        variables = toolchain.vendor.cmake_variables(toolchain, request.arch) | dict(request.options)
        if request.compiler == "clang":
            variables["CMAKE_CUDA_COMPILER"] = "clang++"
        if request.switches:
            variables |= {
                f"CMAKE_{language}_FLAGS": " ".join(request.switches) for language in toolchain.vendor.cmake_languages
            }
        return [f"-D{name}={value}" for name, value in variables.items() if "${" not in value]

    def script(self, request: Request, configured: Configured, target: str | None) -> list[list[str]]:
        variables, others = self._variables(request)
        copies = configured.writes_to_source or configured.stop
        lines, source = self.scripts.copy_commands(configured) if copies else ([], ".")
        defines = [*(f"-D{name}={value}" for name, value in variables.items()), *self.configurer.extra_args]
        cmake = self.configurer.cmake
        cmake = "cmake" if cmake == self.services.toolbox.program("cmake") else cmake
        build, inside = (os.path.normpath(os.path.join(each, self.folder)) for each in (f"{WORK}/build", source))
        homes = [f"{name}={home}" for name, home in self.configurer.homes(request.toolkit).items()]
        configure = [cmake, "-GNinja", "-S", inside, "-B", build, "--no-warn-unused-cli", *defines, *others]
        lines.append([*(["env", *homes] if homes else []), *configure])
        if target:
            goal = [] if target.startswith(ELSEWHERE) else [target.removeprefix(os.path.join(self.folder, ""))]
            lines.append(["ninja", "-C", build, *goal])
        if target and any(edge.is_rewritten or edge.cwd == PROJECT for edge in configured.edges):
            lines[-1][:0] = ["sh", "-c", '"$@" >/dev/null 2>&1; true', "sh"]  # its own commands may fail otherwise
            lines += _outside_ninja(configured.edges, source)
        return lines

    def _variables(self, request: Request) -> tuple[dict[str, str], list[str]]:
        """The cache variables of a configuration, and the arguments that are not plain variables."""
        build, toolchain = self.settings.build, self.services.toolbox.toolchain(request.toolkit)
        variables = toolchain.vendor.cmake_variables(toolchain, request.arch, self.hip_language)
        if request.compiler == "clang":
            self.services.cuda_clang(request.toolkit)
            variables.pop("CMAKE_CUDA_HOST_COMPILER", None)
            variables |= {"CMAKE_CUDA_COMPILER": CUDA_CLANG, "CUDAToolkit_ROOT": TOOLKIT}
        if "CC" in build.env or any(re.match(r"-DCMAKE_C(?:XX)?_COMPILER\b", w) for w in _joined(build.configure_args)):
            variables.pop("CMAKE_C_COMPILER", None)
        others = []
        ours = {*variables, *(axis.setting for axis in self.settings.axes if axis.role in ("option", "member"))}
        ours -= {"CMAKE_CXX_COMPILER", "CMAKE_HIP_COMPILER"}
        for word in _joined(build.configure_args):
            given = re.fullmatch(r"-D([^:=]+)(?::\w+)?=(.*)", word, re.S)
            if word[:2] in ("-G", "-B", "-S") or (given and given[1] in ours):
                problem = f"everybuild sets `{given[1] if given else word[:2]}` itself; remove it, and use [matrix]"
                self.settings.document.reject(("build", "configure-args"), problem, word)
            if given and re.fullmatch(r"CMAKE_\w+_(FLAGS|STANDARD)", given[1]):
                variables[given[1]] = given[2]
            else:
                others.append(word)
        given_names = {found[1] for word in others if (found := re.match(r"-D([^:=]+)", word))}
        packaging = {name: value for name, value in self._packaging.items() if name not in given_names}
        variables = packaging | variables | dict(request.options)
        if request.std:
            variables |= {f"CMAKE_{language}_STANDARD": request.std[-2:] for language in _LANGUAGES[1:]}
        flags = anchored(request.flags, PROJECT)
        added = {}
        for language in _LANGUAGES:
            own = flags if language in toolchain.vendor.cmake_languages else preprocessor_words(flags)
            added[f"{language}_FLAGS"] = [*own, *request.switches]
        link_flags = [*anchored(build.link_flags, PROJECT), *([f"-fuse-ld={request.linker}"] if request.linker else [])]
        added |= {f"{kind}_LINKER_FLAGS": link_flags for kind in ("EXE", "SHARED", "MODULE")}
        for name, words in added.items():
            if words:  # setting the variable makes CMake ignore the environment's
                inherited = "LDFLAGS" if "LINKER" in name else name.replace("_", "")
                before = variables.get(f"CMAKE_{name}", (os.environ | build.env).get(inherited, ""))
                variables[f"CMAKE_{name}"] = " ".join([before, *map(_quoted, words)]).strip()
        return variables, others


def _outside_ninja(edges: Sequence[Edge], source: str) -> list[list[str]]:
    """The edges as plain commands, since no variable gives them their architecture. Ninja has generated their files."""
    build, root = f"{WORK}/build", PROJECT if source == "." else source
    lines = [["mkdir", "-p", *sorted({os.path.dirname(f"{WORK}/{edge.name}") for edge in edges})]]
    for edge in edges:
        words = ({SOURCE: edge.source or "", OUTPUT: f"{WORK}/{edge.name}"}.get(word, word) for word in edge.argv)
        cwd = edge.cwd if edge.cwd.startswith(BUILD) else BUILD
        lines.append(["env", "-C", *(word.replace(BUILD, build).replace(PROJECT, root) for word in (cwd, *words))])
    return lines


def _enables_hip(command: CMakeCommand) -> bool:
    """Whether it enables the HIP language. Such a project needs clang: hipcc would take all its C++ for HIP."""
    return "HIP" in {"enable_language": command.words, "project": command.words[1:]}.get(command.name, ())


def _joined(args: Sequence[str]) -> list[str]:
    """The arguments, with `-D X=1` as one word."""
    return re.sub(r"(?<![^\0])-D\0", "-D", "\0".join(args)).split("\0") if args else []


def _quoted(flag: str) -> str:
    """Quotes a flag for a shell. Names of places in it can still be filled in."""
    return f'"{flag}"' if "${" in flag else shlex.quote(flag)
