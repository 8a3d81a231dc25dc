"""Make the compiles and links of a user's files, from the commands of a template: a unit that has the right flags."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from everybuild.buildsystems.gpu import is_separable
from everybuild.library.neighbours import Neighbour, with_neighbour
from everybuild.model import Command, CommandCase, Job, Note, Project, Target
from everybuild.model.places import BUILD, GPU_COMPILER, OUTPUT, PROJECT, SOURCE, WORK
from everybuild.model.project import UserFile, with_switches
from everybuild.project.from_sources import object_name
from everybuild.space import Cond, Config, ToolchainId, unite
from everybuild.space.sample import combinations
from everybuild.store.trees import IN_SOURCE, joined_trees, tree_files, tree_of_texts
from everybuild.toolchains.arguments import ARCH_FLAGS, arguments
from everybuild.toolchains.flags import anchored
from everybuild.toolchains.services import Services
from everybuild.toolchains.toolbox import vendor_of

_FOLDER = "user"
_NDEBUG = ("-DNDEBUG", "-DNDEBUG=1")
_WRITE = ("sh", "-c", 'printf "%s\\n" "$@" >"$0"')


@dataclass(frozen=True)
class Flags:
    """How the command of a user's file differs from its template's."""

    folders: tuple[str, ...] = ()
    is_separable: bool = False
    neighbour: Neighbour | None = None


@dataclass(frozen=True)
class Wanted:
    """A file, and where and how to compile it."""

    file: UserFile
    when: Cond
    flags: Flags
    origin: Note


def source_of(name: str) -> str:
    return f"{BUILD}/{_FOLDER}/{name}"


class Users:
    """The targets of a library's users."""

    def __init__(self, services: Services, project: Project, link_flags: Sequence[str]) -> None:
        self.services, self.project, self.space = services, project, project.space
        self._link_flags = anchored(link_flags, PROJECT)
        self._ndebug = [at for at in self.space.positions("NDEBUG") if self.space.axes[at].is_of_users]
        self._recipes: dict[str, tuple[Flags, str]] = {}
        """By the name of a unit: its flags, and the tree that has its file."""
        self._cases, self._command = cache(self._cases_of), cache(self._command_from)
        self._joined = cache(lambda *trees: joined_trees(services.store, list(filter(None, trees))))

    def units(self, wanted: Sequence[Wanted], others: Mapping[str, str] | None = None) -> list[Target]:
        """`others` are further files, by name. Raises `Unavailable` if a neighbour is."""
        texts = {each.file.name: each.file.text for each in wanted} | dict(others or {})
        tree = tree_of_texts(self.services.store, {f"{_FOLDER}/{name}": text for name, text in texts.items()})
        units = []
        for each in wanted:
            template, name = each.file.template, object_name(f"{_FOLDER}/{each.file.name}")
            self._recipes[name] = each.flags, tree
            cases = self._cases(template, each.when, each.flags, tree)
            switches = tuple(item for item in template.switches if not self._ndebug or item[1][0] not in _NDEBUG)
            unit = Target(name, source_of(each.file.name), each.when, cases, (each.origin,), user=each.file)
            units.append(dataclasses.replace(unit, switches=switches, splitters=template.splitters))
        return units

    def within(self, unit: Target, when: Cond) -> Target:
        assert unit.user
        cases = self._cases(unit.user.template, when, *self._recipes[unit.name])
        return unit if when == unit.when else dataclasses.replace(unit, when=when, cases=cases)

    def _cases_of(self, template: Target, when: Cond, flags: Flags, tree: str) -> tuple[CommandCase, ...]:
        parts = (
            (case, part) for case in template.cases for part in combinations(self.space, case.when & when, self._ndebug)
        )
        return tuple(
            CommandCase(part, self._command(case.command, flags, tree, self._is_release(self.space.pick(part))))
            for case, part in parts
            if part.satisfiable()
        )

    def _is_release(self, config: Config) -> bool | None:
        """None if the build decides."""
        return next((bool(config[at]) for at in self._ndebug), None)

    def _command_from(self, template: Command, flags: Flags, tree: str, is_release: bool | None) -> Command:
        argv = with_neighbour(self.services.toolbox, flags.neighbour, template) if flags.neighbour else template.argv
        if is_release is not None:
            argv = (*(word for word in argv if word not in _NDEBUG), *_NDEBUG[:is_release])
        if flags.is_separable and not is_separable(argv):
            argv += ("-rdc=true" if template.toolkit.platform == "cuda" and argv[0] == GPU_COMPILER else "-fgpu-rdc",)
        argv += tuple(f"-I{os.path.normpath(f'{PROJECT}/{folder}')}" for folder in flags.folders)
        return replace(template, argv=argv, tree=self._joined(template.tree, tree))

    def program(self, name: str, units: Sequence[Target]) -> Target:
        """The link of these units."""
        name, inputs, first = f"{_FOLDER}-{name}", tuple(unit.name for unit in units), units[0]
        commands: dict[Command, Cond] = {}
        for case in first.cases:
            for part in combinations(self.space, case.when, self.space.positions("linker")):
                unite(commands, self._link(case.command, self.space.pick(part), inputs, name), part)
        cases = tuple(CommandCase(when, command, inputs) for command, when in commands.items())
        return Target(name, None, first.when, cases, first.origin, user=units[-1].user)

    def _link(self, compile: Command, config: Config, inputs: Sequence[str], output: str) -> Command:
        """What the library's compiled part would define stays undefined: only duplicates are looked for."""
        vendor, linker = vendor_of(compile.toolkit), self.space.key(config, "linker") or ""
        words = [
            word for each in arguments(compile.argv[1:]) if each.flag in (*ARCH_FLAGS, "-ccbin") for word in each.words
        ]
        words += ["-fgpu-rdc", "--hip-link"] if vendor.family == "rocm" and is_separable(compile.argv) else []
        words += [vendor.for_host(f"-fuse-ld={linker}")] if linker else []
        words += [
            *(f"{WORK}/{name}" for name in inputs),
            *self._link_flags,
            "-Xlinker",
            "--unresolved-symbols=ignore-all",
        ]
        return Command(compile.toolkit, (GPU_COMPILER, *words, "-o", f"{WORK}/{output}"), PROJECT, linker=linker)

    def project_with(self, added: Sequence[Target]) -> Project:
        own, targets = self.project, {**self.project.targets, **{target.name: target for target in added}}

        def from_template(unit: Target, config: Config, job: Job) -> Job:
            command = self._command(job.command, *self._recipes[unit.name], self._is_release(config))
            return Job(command, unit.name, unit.source)

        def real_job(name: str, config: Config) -> Job:
            assert own.real_job
            if not (user := (target := targets[name]).user):
                return own.real_job(name, config)
            if target.source:
                return from_template(target, config, self._real(user.template, config, own.real_job))
            inputs = tuple(real_job(needed, config) for needed in target.cases[0].inputs)
            return Job(self._link(inputs[0].command, config, target.cases[0].inputs, name), name, None, inputs)

        def job_with(unit: Target, config: Config, toolchain: ToolchainId) -> Job | None:
            job = own.job_with(unit.user.template if unit.user else unit, config, toolchain)
            return from_template(unit, config, job) if job and unit.user else job

        def script(target: Target | None, config: Config) -> list[list[str]]:
            if not target or not target.user:
                return own.script(target, config)
            return self._script([*(targets[name] for name in target.cases[0].inputs), target], config)

        return dataclasses.replace(
            own, targets=targets, real_job=own.real_job and real_job, job_with=job_with, script=script
        )

    def _real(self, template: Target, config: Config, real_job: Callable[[str, Config], Job]) -> Job:
        if template in self.project.consumers or template.name in self.project.targets:
            return real_job(template.name, config)
        return Job(self._at(template, config), template.name, template.source)

    def _at(self, target: Target, config: Config) -> Command:
        command = target.case_at(point := self.space.point(config)).command
        learned = (flag for when, flags in target.switches if (when & point).satisfiable() for flag in flags)
        return replace(command, argv=(*with_switches(command.argv, self.project.switches, point), *learned))

    def _script(self, targets: Sequence[Target], config: Config) -> list[list[str]]:
        """Writes the files and builds them. The project is configured first only if they need what that generates."""
        assert targets[0].user
        first, template = self._at(targets[0], config), targets[0].user.template
        in_source = any(name.startswith(IN_SOURCE) for name in tree_files(self.services.store, first.tree))
        lines = []
        if in_source or any(BUILD in word for word in first.argv):
            lines = self.project.script(template if template.name in self.project.targets else None, config)
        root = next((line[-1] for line in lines if in_source and line[:2] == ["cp", "-a"]), PROJECT)
        for target in targets:
            assert target.user
            command, source = self._at(target, config), f"{WORK}/{os.path.basename(target.user.name)}"
            lines += [[*_WRITE, source, *target.user.text.splitlines()]] if target.source else []
            words = [{SOURCE: source, OUTPUT: f"{WORK}/{target.name}"}.get(word, word) for word in command.argv]
            if command.cwd.startswith(PROJECT) and (command.cwd, root) != (PROJECT, PROJECT):
                words[:0] = ["env", "-C", command.cwd]
            lines.append([word.replace(BUILD, f"{WORK}/build").replace(PROJECT, root) for word in words])
        return lines
