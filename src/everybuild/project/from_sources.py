"""`[build] sources`: the GPU compiler compiles each file, and links them all."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from everybuild.buildsystems.gpu import GPU_SUFFIXES
from everybuild.model import Command, CommandCase, Job, Project, Target
from everybuild.model.places import CUDA_CLANG, GPU_COMPILER, OUTPUT, PROJECT, SOURCE, SWITCHES, WORK
from everybuild.model.places import TOOLKIT as TOOLKIT_ROOT
from everybuild.model.project import with_switches
from everybuild.project.matrix import Matrix, linker_gaps
from everybuild.settings import Settings
from everybuild.settings.globs import matches
from everybuild.space import ARCH, TOOLKIT, Cond, Config, ToolchainId, implies, names
from everybuild.space.sample import combinations
from everybuild.toolchains.cuda import clang_arch_flags
from everybuild.toolchains.flags import with_response_files, without_side_outputs
from everybuild.toolchains.services import Services
from everybuild.toolchains.supply import TORCH
from everybuild.toolchains.toolbox import vendor_of
from everybuild.toolchains.torch_flags import flags_of

_DEFAULT_STD = "c++17"
_LINKED = {"shared": "libproject.so", "executable": "project"}


def sources_project(services: Services, settings: Settings, matrix: Matrix) -> Project:
    space, build = matrix.space, settings.build
    if options := space.with_role("option", "member"):
        problem = "options go to a build system, and with [build] sources none is asked; list it under [matrix.macros]"
        settings.document.reject(("matrix", "options", space.axes[options[0]].setting), problem)
    commands = _SourceCommands(services, settings, matrix)
    compiles = cache(commands.compiles)

    def language_of(source: str) -> str:
        return _language(services.root / source) if build.vendors else ""

    units = []
    for source in _sources(services.root, settings):
        vendor = build.vendors.get(source.removeprefix("./"), "")
        toolkits = [at for at, key in enumerate(space.toolkits) if vendor in ("", key.platform)]
        when = matrix.usable & space.among(TOOLKIT, toolkits)
        cases = tuple(case for case in compiles(language_of(source)) if implies(case.when, when))
        if cases or not vendor:
            units.append(Target(object_name(source), source, when, cases, checked=not matches(source, build.ignore)))
    targets = {unit.name: unit for unit in units}
    gaps = list(matrix.gaps)
    if build.link != "none" and units and not any(build.vendors.values()):
        gaps += linker_gaps(matrix, services.toolbox)
        linkable = matrix.usable & ~space.any(gap.when for gap in gaps)
        name, objects = _LINKED[build.link], tuple(targets)
        links = commands.cases(linkable, space.with_role("linker"), lambda c: commands.link(c, objects, name), objects)
        targets[name] = Target(name, None, linkable, links)

    def script(target: Target | None, config: Config) -> list[list[str]]:
        if target is None:
            return []
        point = space.point(config)
        case = target.case_at(point)
        files = {SOURCE: target.source or "", OUTPUT: f"{WORK}/{target.name}"}
        own = [files.get(word, word) for word in with_switches(case.command.argv, matrix.switches, point)]
        return [*(line for name in case.inputs for line in script(targets[name], config)), own]

    def arguments(config: Config) -> list[str]:
        std = [f"-std={std}" for std in filter(None, [space.std(config)])]
        return [*commands.arch_flags(config), *std, *with_switches((SWITCHES,), matrix.switches, space.point(config))]

    def job_with(unit: Target, config: Config, toolchain: ToolchainId) -> Job:
        command = commands.compile(language_of(unit.label), config, toolchain)
        argv = with_switches(command.argv, matrix.switches, space.point(config))
        return Job(Command(toolchain, argv, command.cwd), unit.name, unit.source)

    project = Project(services.root, space, targets, matrix.switches, script, gaps=tuple(gaps), arguments=arguments)
    labels = frozenset(unit.label for unit in units)
    return replace(project, is_inferred=settings.is_open, known_sources=labels, job_with=job_with)


def plain_unit(services: Services, settings: Settings, matrix: Matrix) -> Target:
    """A GPU file with the flags of the settings and no others."""
    return Target("plain.o", "plain.cu", matrix.usable, _SourceCommands(services, settings, matrix).compiles(""))


def _language(source: Path) -> str:
    """`c`, `cu` for C++ with kernels, or nothing if the compiler can tell."""
    if source.suffix == ".c":
        return "c"
    return "cu" if source.suffix not in GPU_SUFFIXES and re.search(rb"__global__|<<<", source.read_bytes()) else ""


def object_name(source: str) -> str:
    """An object's name that has no directory or special character, and is different for each source."""
    plain = (char if char.isascii() and (char.isalnum() or char in "._") else f"+{ord(char):x}" for char in source)
    return "".join(plain).replace("+2f", "-") + ".o"


def _sources(root: Path, settings: Settings) -> list[str]:
    found: set[str] = set()
    if not settings.build.sources and not settings.library.headers:
        settings.document.reject(("build", "sources"), 'the list is empty; name files, as in ["src/*.cu"]')
    for pattern in settings.build.sources or ():
        paths = [root / path for path in glob.glob(pattern, root_dir=root, recursive=True)]
        if not (files := [os.path.relpath(path, root) for path in paths if path.is_file()]):
            hint = f"write `{pattern.rstrip('/')}/*.cu`" if paths else f"globs start from the project's root, {root}"
            settings.document.reject(("build", "sources"), f"`{pattern}` matches no file; {hint}", pattern)
        found.update(f"./{file}" if file.startswith(("-", "@")) else file for file in files)
    return sorted(found)


class _SourceCommands:
    def __init__(self, services: Services, settings: Settings, matrix: Matrix) -> None:
        self.services, self.settings, self.matrix, self.space = services, settings, matrix, matrix.space

    def cases(
        self, whole: Cond, axes: Sequence[int], command: Callable[[Config], Command], inputs: tuple[str, ...] = ()
    ) -> tuple[CommandCase, ...]:
        parts = combinations(
            self.space, whole, [TOOLKIT, ARCH, *self.space.with_role("host", "compiler", "package"), *axes]
        )
        return tuple(CommandCase(part, command(self.space.pick(part)), inputs) for part in parts)

    def compiles(self, language: str) -> tuple[CommandCase, ...]:
        axes = [*self.space.with_role("std"), *self.matrix.flag_axes]
        return self.cases(self.matrix.usable, axes, partial(self.compile, language))

    def compile(self, language: str, config: Config, toolchain: ToolchainId | None = None) -> Command:
        flags, std = self._tidy(self.matrix.flags(self.settings, config)), self.space.std(config)
        toolchain = toolchain or self.space.toolchain(config)
        if not std and not any(flag.startswith(("-std", "--std")) for flag in flags):
            torch = self.services.toolbox.toolchain(toolchain).packages.get(TORCH)
            std = (torch and flags_of(torch).std) or _DEFAULT_STD
        if language == "c":
            std, flags = "", [flag for flag in flags if not re.match(r"--?std=\w+\+\+", flag)]
        if language == "cu" and toolchain.platform == "cuda":
            flags += ["-x", "cuda" if self._is_clang(config) else "cu"]
        flags = [*([f"-std={std}"] if std else []), self._for_host(config, "-fPIC"), *flags, SWITCHES]
        return self._command(config, toolchain, [*flags, "-c", SOURCE, "-o", OUTPUT], "")

    def link(self, config: Config, objects: Sequence[str], output: str) -> Command:
        flags = self._tidy(self.settings.build.link_flags)
        if self.settings.build.link == "shared":
            flags += ["-shared", "-Xlinker", "--no-undefined"]
        if linker := self.space.linker(config):
            flags.append(self._for_host(config, f"-fuse-ld={linker}"))
        if self._is_clang(config):  # nvcc adds the runtime by itself
            found = self.services.toolbox.toolchain(self.space.toolchain(config)).installation
            flags += [f"-L{TOOLKIT_ROOT}/{os.path.relpath(found.libraries or found.root, found.root)}", "-lcudart"]
        # Libraries go after the objects that need them.
        words = [*(f"{WORK}/{name}" for name in objects), *flags, "-o", f"{WORK}/{output}"]
        return self._command(config, self.space.toolchain(config), words, linker)

    def _is_clang(self, config: Config) -> bool:
        return self.space.compiler(config) == "clang"

    def _for_host(self, config: Config, flag: str) -> str:
        return flag if self._is_clang(config) else vendor_of(self.space.toolchain(config)).for_host(flag)

    def arch_flags(self, config: Config) -> list[str]:
        arch, vendor = self.matrix.arch(config), vendor_of(self.space.toolchain(config))
        return clang_arch_flags(names.arch_members(arch)) if self._is_clang(config) else vendor.arch_flags(arch)

    def _command(self, config: Config, toolkit: ToolchainId, words: Sequence[str], linker: str) -> Command:
        toolchain, is_clang = self.services.toolbox.toolchain(toolkit), self._is_clang(config)
        own_host = is_clang or any(word.startswith(("-ccbin", "--compiler-bindir")) for word in words)
        host = [] if own_host else toolchain.vendor.host_flags(toolchain)
        argv = (CUDA_CLANG if is_clang else GPU_COMPILER, *self.arch_flags(config), *host, *words)
        return Command(toolkit, argv, PROJECT, linker=linker)

    def _tidy(self, flags: Sequence[str]) -> list[str]:
        def read(name: str) -> str | None:
            path = self.services.root / name
            return path.read_text(errors="replace") if path.is_file() else None

        return without_side_outputs(with_response_files(flags, read))
