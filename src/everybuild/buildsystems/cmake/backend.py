"""The CMake back end: turns a configuration into CMake's variables."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from everybuild.buildsystems.backend import Configured, Edge, Request
from everybuild.buildsystems.cmake.configure import Configurer
from everybuild.buildsystems.cmake.syntax import CMakeCommand, project_commands
from everybuild.buildsystems.environment import CMAKE_FILES
from everybuild.buildsystems.scripts import Scripts
from everybuild.model.places import BUILD, ELSEWHERE, OUTPUT, PROJECT, SOURCE, WORK
from everybuild.settings import Settings
from everybuild.toolchains.flags import anchored, preprocessor_words
from everybuild.toolchains.services import Services

_LANGUAGES = ("C", "CXX", "CUDA", "HIP")
_QUIET = ("--no-warn-unused-cli", "-Wno-dev", "-DCMAKE_CXX_SCAN_FOR_MODULES=OFF")


def detect(root: Path) -> bool:
    return (root / CMake.file).is_file()


class CMake:
    """The back end for a project with a CMakeLists.txt."""

    title, file = "CMake", "CMakeLists.txt"
    has_arch_variable, list_separator = True, ";"

    def __init__(self, services: Services, settings: Settings, stack: ExitStack) -> None:
        self.services, self.settings = services, settings
        self.scripts = Scripts(services, settings, stack, CMAKE_FILES)
        self.configurer = Configurer(self.scripts)
        self.hip_language = any(map(_enables_hip, project_commands(services.checkout, r"\bHIP\b")))

    def configured(self, request: Request) -> Configured:
        variables, others = self._variables(request)
        return self.configurer.configured(request, variables, [*_QUIET, *others])

    def script(self, request: Request, configured: Configured, target: str | None) -> list[list[str]]:
        variables, others = self._variables(request)
        copies = configured.writes_to_source or configured.stop
        lines, source = self.scripts.copy_commands(configured) if copies else ([], ".")
        defines = [*(f"-D{name}={value}" for name, value in variables.items()), *self.configurer.extra_args]
        cmake = self.configurer.cmake
        cmake = "cmake" if cmake == self.services.toolbox.program("cmake") else cmake
        lines.append([cmake, "-GNinja", "-S", source, "-B", f"{WORK}/build", "--no-warn-unused-cli", *defines, *others])
        if target:
            lines.append(["ninja", "-C", f"{WORK}/build", *([] if target.startswith(ELSEWHERE) else [target])])
        if any(edge.is_rewritten for edge in configured.edges):
            lines += _outside_ninja(configured.edges, source)
        return lines

    def _variables(self, request: Request) -> tuple[dict[str, str], list[str]]:
        """The cache variables of a configuration, and the arguments that are not plain variables."""
        build, toolchain = self.settings.build, self.services.toolbox.toolchain(request.toolkit)
        variables = toolchain.vendor.cmake_variables(toolchain, request.arch, self.hip_language)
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
        variables |= dict(request.options)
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
        lines.append(["env", "-C", build, *(word.replace(BUILD, build).replace(PROJECT, root) for word in words)])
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
