"""Run the stages of one compile."""

import os
import re
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from everybuild.errors import Unavailable
from everybuild.model import Failure, Job, Outcome, Phase
from everybuild.model.jobs import LinesWithCode
from everybuild.model.places import SOURCE, WORK, Places, in_project, resolved
from everybuild.run.inputs import Inputs, concealed_markers, depfile_paths
from everybuild.run.screens import cheaper, has_passed, lines_with_code, links_device_code
from everybuild.run.steps import Result, Seen, Step, Steps
from everybuild.store import Finished, digest_of, key_of
from everybuild.toolchains import Stage
from everybuild.toolchains.flags import PreprocessorFlags
from everybuild.toolchains.preprocessors import Preprocessor, stage_env
from everybuild.toolchains.records import DEPFILE, OBJECT, UNIT_ID
from everybuild.toolchains.services import Services
from everybuild.toolchains.stages import recipe_for

_TEXT = "preprocessed text"
"""The cache's name for preprocessor output. The real name differs between compiles that share the stage."""
_NAMED_HEADER = re.compile(r"""["<]([^"<>\n]+)[">]""")
NOT_FOUND = re.compile(r"error: '?(.+?)(?:: No such file|' file not found)")


class Compile:
    """One compile job, run as the stages that its compiler driver lists."""

    def __init__(self, job: Job, services: Services, steps: Steps) -> None:
        assert job.source
        self.services, toolbox, places = services, services.toolbox, services.places(job.command)
        self.job, self.source, self.toolbox, self.steps, self.places = job, job.source, toolbox, steps, places
        self.suffix = os.path.splitext(job.source)[1]
        self.cwd = places.expand(job.command.cwd)
        self.recipe = recipe_for(toolbox, job.command, self.suffix, places)
        self.env = stage_env(toolbox, job.command, self.recipe, places)
        self.made: dict[str, str] = {}
        self.read: dict[str, Inputs] = {}
        self.needed = {OBJECT, *(name for stage in self.recipe.stages for name in stage.needs)}

    def outcome(self) -> Outcome:
        """Run every stage whose input exists, so that an error in one pass does not hide an error in another."""
        cwd = self.job.command.cwd
        if self.recipe.error:
            tool = self.places.expand(self.job.command.argv[0])
            failure = Failure(Phase.PREPROCESS, os.path.basename(tool), self.recipe.error, cwd)
            return Outcome("failed", (failure,), reached=-1)
        is_screen = self.job.screen and not (self.job.until == Phase.LINK and links_device_code(self.recipe.stages))
        failures: list[Failure] = []
        seconds, reached, screened = 0.0, int(Phase.LINK), False
        for stage in self.recipe.stages:
            needs = (*stage.needs, stage.text) if stage.reads == "source" else stage.needs
            missing = {name for name in needs if name and name not in self.made}
            if stage.reads == "depfile" and not failures and reached == Phase.LINK:
                missing = set()  # a front end does not write every output file that its command names
            if stage.phase > self.job.until or missing - {stage.optional}:
                reached = min(reached, stage.phase - 1)
                continue
            real = stage.alone if missing else stage.argv
            argv = cheaper(stage, real, self.job.until, self._contents) if is_screen else real
            step = self._step(stage, argv)
            result = self.steps.result(step)
            seconds += result.seconds
            self._keep(stage, result)
            screened |= argv != real
            if not has_passed(argv, result.code, result.output):
                if argv != real or (screened and stage.phase > Phase.FRONT_END):
                    outcome = Compile(replace(self.job, screen=False), self.services, self.steps).outcome()
                    return replace(outcome, lines=self._lines())
                tool = os.path.basename(self.places.expand(stage.argv[0]))
                output = result.output or f"{tool} exited with {result.code}"
                failures.append(Failure(stage.phase, tool, output, cwd, stage.device, dict(step.given)))
        paths = {path for inputs in self.read.values() for path in inputs.files}
        read = frozenset(filter(None, (in_project(resolved(path, cwd)) for path in paths)))
        known = Outcome("built", reached=reached, screened=screened, read=read, seconds=seconds)
        known = replace(known, lines=self._lines()) if screened else known
        if failures:
            return replace(known, status="failed", failures=tuple(failures))
        is_whole = self.job.until >= (Phase.LINK if screened else Phase.OBJECT)
        if is_whole and OBJECT not in self.made:
            raise Unavailable("the command makes no object file: remove flags such as -E, -ptx or -fsyntax-only")
        return replace(known, products={self.job.output: self.made[OBJECT]} if is_whole else {})

    def preprocessed(self) -> list[tuple[Stage, bytes]]:
        """The text that each pass compiles. Nothing if a preprocessor fails."""
        stages = [stage for stage in self.recipe.stages if stage.reads == "markers"]
        self.needed |= {stage.text for stage in stages}
        for stage in stages:
            self._keep(stage, self.steps.result(self._step(stage, stage.argv)))
        is_whole = all(stage.text in self.made for stage in stages)
        return [(stage, self._contents(stage.text)) for stage in stages if is_whole]

    def _lines(self) -> LinesWithCode:
        lines: dict[str, frozenset[int]] = {}
        read = {path for inputs in self.read.values() for path in inputs.files}
        for ptx in (name for name in self.made if name.endswith(".ptx")):
            for named, numbers in lines_with_code(self._contents(ptx)):
                # cicc puts its working directory before each name that the preprocessor gave it.
                path = max((path for path in read if f"/{named}".endswith(f"/{path}")), key=len, default=named)
                if name := in_project(resolved(path, self.job.command.cwd)):
                    lines[name] = lines.get(name, frozenset()).union(numbers)
        return lines

    def _contents(self, name: str) -> bytes:
        return self.steps.store.blob(self.made[name])

    def _keep(self, stage: Stage, result: Result) -> None:
        if stage.reads == "markers":
            self.read[stage.text] = result.inputs
        if not result.code:
            self.made |= {stage.text if name == _TEXT else name: digest for name, digest in result.products.items()}

    def _step(self, stage: Stage, argv: tuple[str, ...]) -> Step:
        unit_id = digest_of(self.job.output.encode())[:16]
        # NVIDIA's tools only quote the source's name, and run where no relative name would be found.
        source = (
            resolved(self.source, self.job.command.cwd).replace("${", "{") if stage.reads == "nothing" else self.source
        )
        argv = tuple(word.replace(SOURCE, source).replace(UNIT_ID, unit_id) for word in argv)
        toolchain = self.toolbox.toolchain(self.job.command.toolkit)
        from_source = stage.reads == "source"
        ingredients = {
            "argv": PreprocessorFlags.of(argv).bare if from_source else argv,
            "text": self.made[stage.text] if from_source else None,
            "tool": self.toolbox.identities.of_tool(self.places.expand(argv[0]), self.env),
            "toolchain": self.toolbox.identities.of_toolchain(toolchain),
            "env": sorted(self.toolbox.variables(toolchain).items()),
            "kept": stage.text in self.needed or sorted(name for name in self.needed if f"/{name}" in " ".join(argv)),
        }
        looks = {"markers": self._look_at_text, "depfile": self._look_at_depfile, "source": self._look_again}
        return Step(
            argv=argv,
            cwd=WORK if stage.reads == "nothing" else self.job.command.cwd,
            env=self.env,
            places=self.places,
            ingredients=ingredients,
            given={name: self.made[name] for name in stage.needs if name in self.made},
            look=partial(looks[stage.reads], stage) if stage.reads in looks else lambda done, places: Seen(),
            keeps=lambda name: (stage.text if name == _TEXT else name) in self.needed,
            counted=stage.counted,
        )

    def _observe(self, stage: Stage, read: list[str], names: list[str]) -> Inputs:
        preprocessor = Preprocessor(self.toolbox, self.job.command, self.recipe, stage, self.suffix, self.places)
        flags = preprocessor.flags
        folders = [*flags.folders, "."]
        try:
            start = preprocessor.start()
            folders += [*start.quote_folders, *start.folders, *start.absent_folders]
        except Unavailable:
            if read[1:]:  # otherwise the compile failed on the same flags, before it looked for any header
                raise
        in_macros = [name for _, value in flags.defines for name in _NAMED_HEADER.findall(value)]
        forced = [name for name in flags.forced if not name.startswith("${")]
        read = list(map(self.services.originals(self.job.command).conceal_path, read))
        read = [*read, *(name for name in flags.forced if name.startswith("${"))]
        return self.steps.observer.observe(read, folders, [*names, *forced, *in_macros], self.places, self.cwd, True)

    def _look_at_text(self, stage: Stage, done: Finished, places: Places) -> Seen:
        text, entered = concealed_markers(done.stdout, places)
        sought = NOT_FOUND.findall(done.stderr)
        named = [path for name in sought if (path := places.conceal_path(name)) != name]
        inputs = self._observe(stage, [self.source, *entered, *named], sought)
        if done.code:
            return Seen(inputs, output=done.stderr)
        if stage.text in self.needed:
            return Seen(inputs, {_TEXT: self.steps.store.add_blob(text)})
        # The compiler will read the source files again, and comments and spacing can affect its warnings.
        return Seen(inputs, {_TEXT: key_of(text=digest_of(text), files=sorted(inputs.files.items(), key=str))})

    def _look_at_depfile(self, stage: Stage, done: Finished, places: Places) -> Seen:
        depfile = Path(places.expand(f"{WORK}/{DEPFILE}"))
        paths = depfile_paths(depfile.read_text(errors="surrogateescape")) if depfile.exists() else []
        return Seen(self._observe(stage, list(map(places.conceal_path, paths)), NOT_FOUND.findall(done.stderr)))

    def _look_again(self, stage: Stage, done: Finished, places: Places) -> Seen:
        if not self.steps.observer.unchanged(self.read[stage.text], places, self.cwd):
            raise Unavailable("the source changed while it was being compiled: run again")
        return Seen()
