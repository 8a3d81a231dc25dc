"""Work out whatever the settings leave open: the toolkits, the build system, its options, and the macros."""

import glob
import math
import re
import time
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import cached_property

from everybuild.infer.folder import from_folder, gpu_sources, require_gpu_sources
from everybuild.infer.libraries import provide_libraries
from everybuild.infer.options import Trials, axes_of, trials
from everybuild.infer.toolkits import inferred_toolkits
from everybuild.infer.tree import Tree
from everybuild.model import Events, Unchecked
from everybuild.model.places import C_LIKE, SWITCHES, in_project, resolved
from everybuild.projects import SYSTEMS, Matrix, matrix_of
from everybuild.projects.backend import Edge, Request
from everybuild.projects.gpu import arch_lists, gpu_edges, is_gpu
from everybuild.projects.inquiry import Inquiry, why_stopped
from everybuild.projects.learned.archs import is_named
from everybuild.projects.matrix import ARCH, TOOLKIT, by_vendor, likely_bases
from everybuild.projects.questions import Questions
from everybuild.settings import Settings
from everybuild.space import Axis, names
from everybuild.store.trees import tree_files
from everybuild.toolchains.site import Site
from everybuild.toolchains.toolbox import vendor_of

_DECLARATION = re.compile(r"(?im)^\s*option\s*\(\s*\w+")
_SHARE_FOR_OPTIONS = 1 / 3
"""Of a budget. Where configuring is slow, trying every option would leave no time to check anything."""


class Inference:
    def __init__(
        self,
        site: Site,
        settings: Settings,
        events: Events,
        budget: float | None = None,
        sources: Set[str] = frozenset(),
    ) -> None:
        """`sources` are the only files that will be checked, if any are given."""
        self._sources = sources
        self._patience = math.inf if budget is None else budget * _SHARE_FOR_OPTIONS
        self._deadline = math.inf
        self.site, self.settings, self.events, self.store = site, settings, events, site.toolbox.files.store
        self.system = "none"
        self.inquiry: Inquiry | None = None
        self.notes: list[str] = []
        self.unchecked: list[Unchecked] = []
        self.own_archs: list[str] = []
        """Those that the project builds when it is given none."""
        self.is_fallback = False
        """The build system failed, so the folder is read without its flags."""

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.site.root, self.store.home)

    def complete(self, systems: Sequence[str], tools_ready: Callable[[], None]) -> None:
        """`systems` are the build systems that the project seems to have, the likeliest first."""
        if not systems and self.settings.build.sources is None:
            require_gpu_sources(self.tree, self.settings)  # before any toolkit is asked for
        if not self.settings.toolkits:
            toolkits, origin, self.notes = inferred_toolkits(self.site, self.settings.archs)
            self.settings = replace(self.settings, toolkits=tuple(toolkits), origins={"toolkit": origin})
        if systems and not self.settings.is_open:
            self.system = systems[0]
        elif not (systems and self._ask_any(systems, tools_ready)):
            self._read_folder()

    def _add(self, axes: Sequence[Axis], origin: str) -> None:
        origins = self.settings.origins | {axes[0].setting: origin}
        self.settings = replace(self.settings, axes=(*self.settings.axes, *axes), origins=origins)

    def _read_folder(self) -> None:
        if self.settings.build.sources is None:
            self.settings, notes = from_folder(self.tree, self.settings)
            self.notes += notes
        elif self.settings.is_open:
            found = (
                glob.glob(pattern, root_dir=self.site.root, recursive=True) for pattern in self.settings.build.sources
            )
            self.tree.follow([name for names in found for name in names if name in self.tree.names])
        if self.settings.is_open:
            self._add_macros(set(re.findall(r"-[DU] ?(\w+)", " ".join(self.settings.build.flags))))

    def _add_macros(self, taken: set[str]) -> None:
        switches, notes = self.tree.switches(taken)
        self.notes += notes
        for name, origin in (switches | ({} if "NDEBUG" in taken else {"NDEBUG": "release builds define it"})).items():
            self._add([Axis.plain(name, "macro", [False, True])], origin)

    def _ask_any(self, systems: Sequence[str], tools_ready: Callable[[], None]) -> bool:
        """False if the folder alone must do."""
        matrix = matrix_of(replace(self.settings, exclude=()), self.site.toolbox, None)
        provide_libraries(self.site, self.settings, matrix)
        tools_ready()
        self._deadline = time.monotonic() + self._patience
        failures = []
        for system in systems if matrix.usable.satisfiable() else ():
            inquiry = Inquiry(SYSTEMS[system][1], self.site, self.settings)
            self.events.status(f"asking {inquiry.backend.title} about the default configuration")
            starts = self._starts(inquiry, matrix)
            working = [start for start in starts if gpu_edges(inquiry.ask(start), vendor_of(start.toolkit).family)]
            working = [start for start in working if self._gpu_sources(inquiry.ask(start).edges)] or working
            if working:
                self.system, self.inquiry = system, inquiry
                self._learn(inquiry, matrix, self._without_idle_vendors(inquiry, starts, working))
                return True
            failures.append(Unchecked(inquiry.backend.file, _why_not(inquiry, starts[0])))
        if not failures or not gpu_sources(self.tree, self.settings):
            self.system = systems[0]
            return True
        self.unchecked, self.is_fallback = failures, True
        self.notes.append(
            f"{failures[0].what} gave no GPU code, so all that follows is from the folder alone, without its flags"
        )
        return False

    def _starts(self, inquiry: Inquiry, matrix: Matrix) -> list[Request]:
        """For each vendor the first likely configuration that configures, with the back end turned on."""
        questions, starts = Questions(inquiry, self.settings, matrix), []
        likely = [
            list(map(questions.request, likely_bases(matrix.space, own)))
            for own in by_vendor(matrix.space, matrix.usable)
        ]
        inquiry.each(inquiry.ask, [requests[0] for requests in likely], self.events, "the default configuration")
        for requests in likely:
            inquiry.turn_on(requests[0])
            starts.append(next((request for request in requests if not inquiry.ask(request).stop), requests[0]))
        return starts

    def _without_idle_vendors(self, inquiry: Inquiry, starts: list[Request], working: list[Request]) -> list[Request]:
        """Those that were only guessed at, and for which the project builds nothing that is to be checked."""
        if "toolkit" not in self.settings.origins:
            return working
        needed = [start for start in working if not self._sources.isdisjoint(_sources_of(inquiry.ask(start).edges))]
        if not self._sources <= {name for start in needed for name in _sources_of(inquiry.ask(start).edges)}:
            needed = []
        for start in (start for start in starts if start not in (needed or working)):
            unasked = "its default build compiles none of the named files; to check it all the same, give --toolkit"
            self._leave_out(
                inquiry, vendor_of(start.toolkit).family, unasked if start in working else _why_not(inquiry, start)
            )
        return needed or working

    def _leave_out(self, inquiry: Inquiry, family: str, why: str) -> None:
        kept = tuple(key for key in self.settings.toolkits if not key.startswith(family))
        parts = self.settings.origins["toolkit"].split("; ")
        origin = "; ".join(part for part in parts if ("ROCm" in part) != (family == "rocm"))
        self.settings = replace(self.settings, toolkits=kept, origins={"toolkit": origin})
        self.notes.append(f"{family} is left out: {why}")
        inquiry.notes[:] = [note for note in inquiry.notes if not note.startswith(f"the {family} ")]

    def _learn(self, inquiry: Inquiry, matrix: Matrix, starts: Sequence[Request]) -> None:
        deaf = [start for start in starts if not _takes_arch(inquiry, matrix, start)]
        found = [trials(inquiry, start, self.events, self._deadline) for start in starts]
        answers = [answer for own in found for answer in (own.base, *(trial.after for trial in own.tried))]
        edges = {edge for answer in answers for edge in answer.edges if edge.source}
        self.tree.follow([name for name in self._gpu_sources(edges) if name in self.tree.names])
        generated = self._generated_words(found)
        tried = [trial for own in found for trial in own.tried]
        for option, axes in axes_of(tried, self.store, self.tree.words.__contains__).items():
            self._add(axes, f"{option.at.note}, at {option.at.file}:{option.at.line}")
            if not option.must_be_set and not option.is_list:
                self.settings = replace(
                    self.settings, defaults=self.settings.defaults | {option.name: option.values[0]}
                )
        self._note_left_out(found)
        self._choose_archs(inquiry, matrix, found, bool(deaf))
        if all(SWITCHES in edge.argv for own in found for edge in own.base.edges if is_gpu(edge)):
            flags = " ".join(word for argv in {edge.argv for edge in edges} for word in argv)
            # An option that is declared and never used leaves the macro of its name to the user's flags.
            texts = (_DECLARATION.sub("", text) for text in inquiry.texts(*answers))
            mentioned = {word for text in texts for word in re.findall(r"(?:-D)?(\w+)", text)}
            mentioned.update(axis.setting for axis in self.settings.axes)
            self._add_macros((mentioned | generated) - {"NDEBUG"} | set(re.findall(r"-[DU] ?(\w+)", flags)))
        else:
            self.notes.append("no macro is an axis: the build files overwrite the flags that they are given")

    def _gpu_sources(self, edges: Iterable[Edge]) -> list[str]:
        """One that is generated is taken on trust."""
        sources = sorted(_sources_of(filter(is_gpu, edges)))
        return [name for name in sources if name not in self.tree.names or self.tree.has_gpu_code(name)]

    def _generated_words(self, found: Sequence[Trials]) -> set[str]:
        """Of the generated headers, which decide a macro even where they leave it undefined."""
        files = (item for own in found if own.base.tree for item in tree_files(self.store, own.base.tree).items())
        texts = (self.store.blob(digest).decode("latin-1") for name, digest in files if C_LIKE.search(name))
        return {name for text in texts for name in re.findall(r"#\s*(?:define|undef)\s+(\w+)", text)}

    def _note_left_out(self, found: Sequence[Trials]) -> None:
        stopped = (
            trial for own in found for trial in own.tried if trial.after.stop and trial.after.stop.blame != "project"
        )
        lists = {
            "do not configure here, or need another option": [
                t.option.name for t in stopped if t.option.name not in self.settings.origins
            ],
            "were too many to try": [name for own in found for name in own.untried],
        }
        if late := [name for own in found for name in own.too_late if name not in self.settings.origins]:
            why = "the budget left no time to try them: the next run goes on with them"
            self.unchecked.append(Unchecked(f"the options {', '.join(dict.fromkeys(late))}", why))
        self.notes += [
            f"left at their defaults, since they {why}: {', '.join(dict.fromkeys(names))}"
            for why, names in lists.items()
            if names
        ]

    def _choose_archs(self, inquiry: Inquiry, matrix: Matrix, found: Sequence[Trials], deaf: bool) -> None:
        lists = [own.own_list for own in found] + [
            t.after for own in found for t in own.tried if t.before is own.own_list
        ]
        own = {arch for answer in lists for listed in arch_lists(answer) for arch in listed}
        is_compilers = len(own) == 1 and not is_named(min(own), inquiry.texts(*lists))
        self.own_archs = [] if is_compilers else sorted(own, key=names.arch_rank)
        if self.settings.archs:
            self.notes += ["the build files ignore the architecture that they are given"] * deaf
            return
        families = {vendor_of(key).family for key in self.settings.toolkits if names.toolkit_key(key)}
        single = [arch for arch in matrix.space.axes[ARCH].keys if arch != names.DEFAULT_ARCH]
        single = (
            []
            if deaf
            else [
                arch
                for arch in single
                if "toolkit" not in self.settings.origins or names.arch_rank(arch)[0] in families
            ]
        )
        origin = (
            "the project's own list: its build files take no other"
            if deaf
            else "all that the toolkits support, and the project's own list"
        )
        origin += f" ({', '.join(self.own_archs)})" * bool(self.own_archs)
        origins = self.settings.origins | {"arch": origin}
        self.settings = replace(self.settings, archs=(*single, names.DEFAULT_ARCH), origins=origins)


def _sources_of(edges: Iterable[Edge]) -> set[str]:
    paths = {resolved(edge.source, edge.cwd) for edge in edges if edge.source}
    return {in_project(path) or path for path in paths}


def _why_not(inquiry: Inquiry, request: Request) -> str:
    if stop := inquiry.ask(request).stop:
        return why_stopped(inquiry.backend, stop)
    if skipped := inquiry.ask(request).skipped:
        return "{}: {}".format(*next(iter(skipped.items())))
    return f"{inquiry.backend.title} compiles no GPU code: turn its back end on in [build] configure-args"


def _takes_arch(inquiry: Inquiry, matrix: Matrix, start: Request) -> bool:
    """Tried with an architecture that the project would not choose by itself."""
    space = matrix.space
    own = arch_lists(inquiry.ask(replace(start, arch=names.DEFAULT_ARCH)))
    toolkit = space.cells[TOOLKIT][space.axes[TOOLKIT].keys.index(start.toolkit.partition("/")[0])]
    archs = [start.arch, *(space.axes[ARCH].keys[at] for at in space.values_in(space.universe & toolkit, ARCH)[::-1])]
    return inquiry.route_arch(
        replace(start, arch=next((arch for arch in archs if frozenset([arch]) not in own), start.arch))
    )
