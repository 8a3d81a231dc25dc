"""What a real preprocessor knows before it reads a file: its macros, its search path and its built-in tests."""

import os
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from everybuild.errors import Unavailable
from everybuild.model import Command
from everybuild.model.places import SOURCE, Places
from everybuild.store import Finished, key_of
from everybuild.toolchains.flags import PreprocessorFlags, without_option
from everybuild.toolchains.records import UNIT_ID, Recipe, Stage
from everybuild.toolchains.side_files import run_compiler
from everybuild.toolchains.toolbox import Toolbox

BUILT_IN_TESTS = (
    "__has_include", "__has_include_next", "__has_attribute", "__has_cpp_attribute", "__has_c_attribute",
    "__has_declspec_attribute", "__has_builtin", "__has_constexpr_builtin", "__has_feature", "__has_extension",
    "__has_warning", "__has_embed", "__is_identifier", "__is_target_arch", "__is_target_vendor", "__is_target_os",
    "__is_target_environment", "__building_module", "__FILE_NAME__", "__FLT_EVAL_METHOD__",
)  # fmt: skip
KNOWS_ELIFDEF = "__everybuild_elifdef"
"""Listed among the tests if #elifdef is a directive. To gcc before C++23 it is one only in the GNU dialects."""


class RejectedFlags(Unavailable):
    """The preprocessor rejects a flag. nvcc may pass a flag that it does not know on to the host compiler."""


class Start(Struct, frozen=True):
    """The state of a preprocessor before it reads a file."""

    macros: tuple[str, ...]
    """Each as the text after `#define`."""
    tests: tuple[str, ...]
    quote_folders: tuple[str, ...]
    folders: tuple[str, ...]
    absent_folders: tuple[str, ...]


def stage_env(toolbox: Toolbox, command: Command, recipe: Recipe, places: Places) -> dict[str, str]:
    env = toolbox.env(toolbox.toolchain(command.toolkit), command.linker)
    own = {name: places.expand(value) for name, value in recipe.env.items()}
    return env | own | {"PATH": own.get("PATH", "") + env["PATH"]}


class Preprocessor:
    """The real preprocessor of one stage. It is given only small generated files, never the project's."""

    def __init__(
        self, toolbox: Toolbox, command: Command, recipe: Recipe, stage: Stage, suffix: str, places: Places
    ) -> None:
        self.toolbox, self.places, self.suffix = toolbox, places, suffix
        self.command, self.recipe, self.stage = command, recipe, stage
        self.cwd = places.expand(command.cwd)
        self.env = stage_env(toolbox, command, recipe, places)
        self.flags = PreprocessorFlags.of(_as_preprocess(stage))
        self.is_clang = "-cc1" in stage.argv
        identity = toolbox.identities.of_tool(places.expand(stage.argv[0]), self.env)
        self._tool = (identity, suffix, sorted(toolbox.variables(toolbox.toolchain(command.toolkit)).items()))
        self.answers_key = key_of(answers=self.flags.bare, tool=self._tool)
        """Preprocessors with the same key give the same answers."""

    def _run(self, argv: Sequence[str], text: str, *extra: str) -> Finished:
        with self.toolbox.files.store.scratch() as scratch:
            source = scratch / f"probe{self.suffix}"
            source.write_text(text, errors="replace")
            places = self.places.also({SOURCE: str(source), UNIT_ID: "0"})
            words = [*map(places.expand, argv), *extra]
            return run_compiler(self.toolbox.processes, words, scratch, self.cwd, self.env, self.places)

    def start(self) -> Start:
        def learn() -> tuple[Start, list[str]]:
            text = "".join(f"#ifdef {test}\n#define everybuild{test}\n#endif\n" for test in BUILT_IN_TESTS)
            text += f"#if 0\n#elifdef __FILE__\n#define everybuild{KNOWS_ELIFDEF}\n#endif\n"
            done = self._run(self.flags.with_folders, text, "-dM", "-v", "-w")
            lists = re.search(r'"\.\.\." search starts here:\n(.*?)(?:#include <.*?\n(.*?))?End of', done.stderr, re.S)
            if done.code or not lists:
                if errors := re.findall(r"(?m)^\S+: (?:fatal )?error: .*", self.places.conceal(done.stderr)):
                    raise RejectedFlags(errors[0])
                raise Unavailable(f"the preprocessor does not run: {done.stderr.strip()[-200:]}")
            macros = re.findall(r"^#define (.*)", done.stdout.decode("latin-1"), re.M)
            tests = [macro[10:].strip() for macro in macros if macro.startswith("everybuild__")]
            absent = re.findall(r'^ignoring nonexistent directory "(.*)"', done.stderr, re.M)
            start = Start(
                macros=tuple(macro for macro in macros if not macro.startswith("everybuild__")),
                tests=tuple(test for test in tests if not any(macro.startswith(f"{test} ") for macro in macros)),
                quote_folders=self._concealed(lists[1].splitlines()),
                folders=self._concealed((lists[2] or "").splitlines()),
                absent_folders=self._concealed(absent),
            )
            return start, [path for path in start.absent_folders if os.path.isabs(path)]

        present = [os.path.isdir(os.path.join(self.cwd, self.places.expand(path))) for path in self.flags.folders]
        key = key_of(start=self.flags.with_folders, present=present, tool=self._tool)
        return self.toolbox.files.fact(key, Start, learn)

    def _concealed(self, folders: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.places.conceal_path(path.strip()) for path in folders)

    def answer(self, questions: Sequence[str]) -> dict[str, str]:
        """The values of built-in tests such as `__has_builtin(x)`; those that it rejects are left out."""
        text = "".join(f"answer {number} {question}\n" for number, question in enumerate(questions))
        output = self._run(self.flags.bare, text, "-P", "-w").stdout.decode("latin-1")
        answers = re.findall(r"answer (\d+) +(\d+)L?\s*$", output, re.M)
        return {questions[int(number)]: value for number, value in answers}


def _as_preprocess(stage: Stage) -> list[str]:
    if stage.reads != "depfile":
        return list(stage.argv)
    argv = without_option(without_option(stage.argv, "-o"), "-MF")
    words = ("-E" if word == "-c" else word for word in argv if word != "-MD")
    return [SOURCE if word.endswith(".cudafe1.cpp") else word for word in words]
