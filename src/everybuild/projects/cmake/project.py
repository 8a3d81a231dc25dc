"""Configure each part of the space that CMake can tell apart, and join the results into one project.

Configurations share a configure only if its trace read no variable on which they differ. Macro axes reach CMake as one
stand-in flag, so they cost no configure unless the CMake code names the macro.
"""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack

from everybuild.errors import Unavailable, suggestion
from everybuild.model import Command, Events, Gap, Project, Refusal, Target, Variant
from everybuild.model.places import BUILD, PROJECT, SWITCHES, WORK, in_project
from everybuild.model.project import with_switches
from everybuild.projects.cmake.configure import Configurer, is_projects_own
from everybuild.projects.cmake.records import Configured, Edge
from everybuild.projects.globs import is_ignored
from everybuild.projects.matrix import ARCH, TOOLKIT, Matrix, linker_gaps
from everybuild.settings import Settings
from everybuild.space import Cond, Config, implies, spell
from everybuild.space.language import values_that_are_on
from everybuild.space.sample import combinations
from everybuild.toolchains.flags import anchored, preprocessor_words
from everybuild.toolchains.site import Site

_LANGUAGES = ("C", "CXX", "CUDA", "HIP")
_READ_BY_CMAKE_ITSELF = r"CMAKE_\w+|BUILD_SHARED_LIBS|\w+_(?:ROOT|DIR)"
_TRUE = re.compile(r"(?i)on|yes|true|y|[1-9]\d*")

Part = tuple[Cond, Configured]


def cmake_project(site: Site, settings: Settings, matrix: Matrix, events: Events) -> Project:
    cmake = _CMake(site, settings, matrix)
    try:
        with ExitStack() as stack:
            cmake.explore(Configurer(site, stack), events)
    except Unavailable as error:
        cmake.gaps.append(Gap(matrix.usable, "CMakeLists.txt", str(error)))
    return cmake.project()


class _CMake:
    def __init__(self, site: Site, settings: Settings, matrix: Matrix) -> None:
        self.site, self.settings, self.matrix, self.space = site, settings, matrix, matrix.space
        self.gaps = [*matrix.gaps, *linker_gaps(matrix, site.toolbox)]
        self.parts: list[Part] = []
        self.read: set[str] = set()

    def variables(self, config: Config, switches: Sequence[str]) -> tuple[dict[str, str], list[str]]:
        """The cache variables of a configuration, and the arguments that are not plain variables."""
        build, space = self.settings.build, self.space
        toolchain = self.site.toolbox.toolchain(self.matrix.toolkit(config))
        variables = toolchain.vendor.cmake_variables(toolchain, self.matrix.arch(config))
        others = []
        axes = {*variables, *(axis.setting for axis in space.axes if axis.role in ("option", "member"))}
        for word in _joined(build.configure_args):
            given = re.fullmatch(r"-D([^:=]+)(?::\w+)?=(.*)", word, re.S)
            if word[:2] in ("-G", "-B", "-S") or (given and given[1] in axes - {"CMAKE_CXX_COMPILER"}):
                problem = f"everybuild sets `{given[1] if given else word[:2]}` itself; remove it, and use [matrix]"
                self.settings.document.reject(("build", "configure-args"), problem, word)
            if given and re.fullmatch(r"CMAKE_\w+_(FLAGS|STANDARD)", given[1]):
                variables[given[1]] = given[2]
            else:
                others.append(word)
        described = space.describe(config)
        for at in space.with_role("option", "member"):
            variables[space.axes[at].setting] = spell(described[space.axes[at].setting])
        if std := space.key(config, "std"):
            variables |= {f"CMAKE_{language}_STANDARD": std[-2:] for language in _LANGUAGES[1:]}
        flags = anchored(self.matrix.flags(self.settings, config), PROJECT)
        added = {
            f"{language}_FLAGS": [
                *(flags if language in toolchain.vendor.cmake_languages else preprocessor_words(flags)),
                *switches,
            ]
            for language in _LANGUAGES
        }
        linker = space.key(config, "linker")
        link_flags = [*anchored(build.link_flags, PROJECT), *([f"-fuse-ld={linker}"] if linker else [])]
        added |= {f"{kind}_LINKER_FLAGS": link_flags for kind in ("EXE", "SHARED", "MODULE")}
        for name, words in added.items():
            if words:  # setting the variable makes CMake ignore the environment's
                inherited = "LDFLAGS" if "LINKER" in name else name.replace("_", "")
                before = variables.get(f"CMAKE_{name}", (os.environ | build.env).get(inherited, ""))
                variables[f"CMAKE_{name}"] = " ".join([before, *map(_quoted, words)]).strip()
        return variables, others

    def configure(self, configurer: Configurer, config: Config) -> tuple[Configured, list[int]]:
        """The result, and the axes that it depends on, in the order in which they were read."""
        space, toolkit, point = self.space, self.matrix.toolkit(config), self.space.point(config)

        def run(switches: Sequence[str]) -> Configured:
            variables, others = self.variables(config, switches)
            quiet = ["--no-warn-unused-cli", "-Wno-dev", "-DCMAKE_CXX_SCAN_FOR_MODULES=OFF"]
            return configurer.configured(toolkit, space.key(config, "linker") or "", variables, [*quiet, *others])

        configured = run([SWITCHES] if self.matrix.switches else [])
        switching = [at for at in space.with_role("macro", "flags") if at not in self.matrix.flag_axes]
        if any(set(self.macros_of(at)) & set(configured.trace.words) for at in switching):
            # The CMake code may look for these macros in the flags, so it must see the real ones.
            named = [at for at in switching if set(self.macros_of(at)) & set(configured.trace.words)]
            own = [(when, flags) for when, flags in self.matrix.switches if space.forget(when, named) != when]
            configured = run([*with_switches((SWITCHES,), tuple(own), point), SWITCHES])
        else:
            named = []
        order = {word: position for position, word in enumerate(configured.trace.words)}

        def is_read(name: str) -> bool:
            patterns = (_READ_BY_CMAKE_ITSELF, *configured.trace.patterns)
            return name in order or not name.isidentifier() or any(re.fullmatch(p, name) for p in patterns)

        read = [at for at in space.with_role("option", "member") if is_read(space.axes[at].setting)]
        return configured, [*named, *sorted(read, key=lambda at: order.get(space.axes[at].setting, -1))]

    def macros_of(self, axis: int) -> list[str]:
        flags = (flag for when, flags in self.matrix.switches if when in self.space.cells[axis] for flag in flags)
        return [re.split("[=(]", flag[2:])[0] for flag in flags]

    def explore(self, configurer: Configurer, events: Events) -> None:
        space = self.space
        whole = self.matrix.usable & ~space.any(gap.when for gap in self.gaps)
        always_read = [TOOLKIT, ARCH, *space.with_role("std", "linker"), *self.matrix.flag_axes]
        pool = ThreadPoolExecutor(self.site.toolbox.processes.jobs)
        running: dict[Future[tuple[Configured, list[int]]], tuple[Cond, Config]] = {}

        def start(region: Cond) -> None:
            config = space.pick(region)
            running[pool.submit(self.configure, configurer, config)] = region, config

        try:
            for region in combinations(space, whole, always_read):
                start(region)
            while running:
                events.status(f"configuring with CMake: {len(self.parts)} done, at least {len(running)} to go")
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    for region in self.settle(*running.pop(future), future):
                        start(region)
        except BaseException:
            self.site.toolbox.processes.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        self.parts.sort(key=lambda part: space.pick(part[0]))

    def settle(self, region: Cond, config: Config, done: Future[tuple[Configured, list[int]]]) -> Iterator[Cond]:
        """Record what one configure stands for, and give the disjoint rest of its region."""
        try:
            configured, read = done.result()
        except (Unavailable, OSError) as error:
            self.gaps.append(Gap(region, "CMakeLists.txt", str(error)))
            return
        self.read.update(self.space.axes[at].setting for at in read)
        for at in read:
            yield from combinations(self.space, region & ~self.space.cells[at][config[at]], [at])
            region &= self.space.cells[at][config[at]]
        self.parts.append((region, configured))

    def project(self) -> Project:
        refusals = []
        some_configure = any(not configured.error for _, configured in self.parts)
        for when, configured in self.parts:
            self.gaps += [Gap(when, what, why, whole=False) for what, why in configured.skipped.items()]
            if not (error := configured.error):
                continue
            deliberate = configured.failed_command == "message"
            if is_projects_own(configured, some_configure) and (some_configure or deliberate):
                refusals.append(Refusal(when, error, "CMake", deliberate))
            else:
                at = f" at {error.file}:{error.line}" if error.file else ""
                why = f"CMake stopped{at}: {error.note} Install what it lacks, or set configure-args"
                self.gaps.append(Gap(when, "CMakeLists.txt", why))
        self.adopt_defaults()
        return Project(
            self.site.root,
            self.space,
            self.targets(),
            self.matrix.switches,
            self.script,
            refusals=tuple(refusals),
            gaps=tuple(self.gaps),
            notes=tuple(self.notes()),
            generated=frozenset(path for _, configured in self.parts for path in configured.generated),
            build_files=tuple(dict.fromkeys(file for _, done in self.parts for file in done.trace.build_files)),
        )

    def notes(self) -> Iterator[str]:
        """An axis that does not reach the build is checked, but not in the way that the user thinks."""
        edges = [edge for _, configured in self.parts for edge in configured.edges if edge.source]
        if self.matrix.switches and (deaf := [edge for edge in edges if SWITCHES not in edge.argv]):
            source = (deaf[0].source or "").rpartition("}/")[2]
            yield f"the macro axes do not reach {source}: the CMake code overwrites CMAKE_<LANG>_FLAGS"
        declared = {name for _, configured in self.parts for name in configured.trace.defaults}
        for name in dict.fromkeys(self.space.axes[at].setting for at in self.space.with_role("option", "member")):
            if edges and name not in declared and name not in self.read:
                hint = f"; {suggestion(name, sorted(declared))}" if declared else ""
                yield f"the CMake code never reads the option {name}{hint}"[:300]

    def adopt_defaults(self) -> None:
        """The default configuration has the options as the project declares them."""
        declared = {name: value for _, done in self.parts for name, value in done.trace.defaults.items()}
        chosen = {}
        for at in self.space.with_role("option", "member"):
            axis = self.space.axes[at]
            if (value := declared.get(axis.setting)) is None:
                continue
            if axis.role == "member":
                chosen[at] = int(bool(value) and axis.member not in value.split(";"))
            else:
                alike = (
                    n for n in range(len(axis.keys)) if (n in values_that_are_on(axis)) == bool(_TRUE.fullmatch(value))
                )
                chosen[at] = axis.keys.index(value) if value in axis.keys else next(alike, 0)
        self.space.default = self.space.changed(self.space.default, chosen)

    def targets(self) -> dict[str, Target]:
        edges: dict[str, Edge] = {}
        variants: defaultdict[str, dict[tuple[Command, tuple[str, ...]], Cond]] = defaultdict(dict)
        for when, configured in self.parts:
            config = self.space.pick(when)
            toolkit, linker = self.matrix.toolkit(config), self.space.key(config, "linker") or ""
            for edge in configured.edges:
                edges.setdefault(edge.name, edge)
                variant = (
                    Command(toolkit, edge.argv, BUILD, configured.tree, "" if edge.source else linker),
                    edge.inputs,
                )
                variants[edge.name][variant] = variants[edge.name].get(variant, self.space.false) | when
        return {
            name: Target(
                name,
                edge.source,
                self.space.any(variants[name].values()),
                tuple(Variant(when, command, inputs) for (command, inputs), when in variants[name].items()),
                edge.origin,
                checked=not is_ignored(in_project(edge.source or "") or "\0", self.settings.build.ignore),
            )
            for name, edge in edges.items()
        }

    def script(self, target: Target | None, config: Config) -> list[list[str]]:
        point = self.space.point(config)
        variables, others = self.variables(config, with_switches((SWITCHES,), self.matrix.switches, point))
        copies = any(
            configured.writes_to_source or configured.error for when, configured in self.parts if implies(point, when)
        )
        source = f"{WORK}/source" if copies else "."
        defines = [f"-D{name}={value}" for name, value in variables.items()]
        cmake, ninja = (os.path.basename(self.site.toolbox.program(name)) for name in ("cmake", "ninja"))
        lines = [["cp", "-a", ".", source]] if copies else []
        lines.append([cmake, "-GNinja", "-S", source, "-B", f"{WORK}/build", "--no-warn-unused-cli", *defines, *others])
        if target:
            goal = [] if target.name.startswith("elsewhere/") else [target.name]
            lines.append([ninja, "-C", f"{WORK}/build", *goal])
        return lines


def _joined(args: Sequence[str]) -> list[str]:
    """`-D X=1` as one word."""
    return re.sub(r"(?<![^\0])-D\0", "-D", "\0".join(args)).split("\0") if args else []


def _quoted(flag: str) -> str:
    """For a shell, once the names of places in it are filled in."""
    return f'"{flag}"' if "${" in flag else shlex.quote(flag)
