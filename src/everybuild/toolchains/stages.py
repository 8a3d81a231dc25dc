"""Split a compile into the stages that its driver would run.

`nvcc --dryrun` and `clang -###` list them. They are given an empty source file, so that the listing depends only on the
toolchain and the flags, and translation units can share it.
"""

import dataclasses
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from everybuild.errors import Unavailable
from everybuild.model import Command, Phase
from everybuild.model.places import BUILD, GPU_COMPILER, OUTPUT, PROJECT, SOURCE, WORK, Places
from everybuild.store import key_of
from everybuild.store.scratch import plain_links
from everybuild.toolchains.flags import value_of, without_option
from everybuild.toolchains.records import DEPFILE, OBJECT, UNIT_ID, Recipe, Stage
from everybuild.toolchains.side_files import run_compiler
from everybuild.toolchains.toolbox import Toolbox, vendor_of

_WORK_FILE = re.compile(re.escape(WORK) + r"/([\w.+-]+)")
_NVIDIA_PHASES = {"cudafe++": Phase.FRONT_END, "cicc": Phase.FRONT_END, "ptxas": Phase.ASSEMBLE}
_NVIDIA_TOOLS = (*_NVIDIA_PHASES, "fatbinary", "bin2c", "nvlink", "tileiras")
CLANG_ACTIONS = ("-emit-obj", "-emit-llvm-bc", "-emit-llvm", "-S", "-fsyntax-only")
_TEXTUAL = (".c", ".cpp", ".gpu", ".h")


def driver_of(command: Command) -> str:
    name = os.path.basename(command.argv[0])
    name = vendor_of(command.toolkit).compiler_name if name == GPU_COMPILER else name
    return "nvcc" if "nvcc" in name else "clang" if re.search("clang|hipcc", name) else "gcc"


def macro_definitions(command: Command, flag: str) -> list[str]:
    """What one -D flag defines: nvcc splits its value at commas."""
    if driver_of(command) != "nvcc":
        return [flag[2:]]
    return [part.replace("\\,", ",") for part in re.findall(r'(?:\\.|"[^"]*"|[^,])+', flag[2:])]


def recipe_for(toolbox: Toolbox, command: Command, suffix: str, places: Places) -> Recipe:
    if driver_of(command) == "gcc":
        argv = tuple(word.replace(OUTPUT, f"{WORK}/{OBJECT}") for word in command.argv)
        return Recipe(tuple(_from_source(argv, 0, ("-c",))))
    toolchain = toolbox.toolchain(command.toolkit)
    env = toolbox.env(toolchain)

    def learn() -> tuple[Recipe, list[str]]:
        with toolbox.files.store.scratch() as work:
            recipe = _ask_driver(toolbox, command, work, suffix, places, env)
        tools = {places.expand(stage.argv[0]) for stage in recipe.stages}
        # The driver may have failed only because a tool is not installed yet.
        return recipe, sorted(filter(os.path.isabs, tools)) if tools else env["PATH"].split(os.pathsep)

    key = key_of(
        recipe=(command.argv, command.cwd, suffix),
        toolchain=toolbox.identities.stamp(toolchain.installation.parts, env),
        tools=toolbox.identities.stamp([places.expand(command.argv[0]), toolchain.cxx, "gcc"], env),
        env=sorted(toolbox.variables(toolchain).items()),
    )
    return toolbox.files.fact(key, Recipe, learn)


def _ask_driver(
    toolbox: Toolbox, command: Command, work: Path, suffix: str, places: Places, env: dict[str, str]
) -> Recipe:
    source = work / "source" / f"unit{suffix}"
    source.parent.mkdir()
    source.touch()
    (work / "tmp").mkdir()
    places = places.also({WORK: str(work), SOURCE: str(source)})
    links = plain_links({name: places.paths[name] for name in (PROJECT, BUILD) if name in places.paths}, work)
    argv = [places.also(links).expand(word.replace(OUTPUT, f"{WORK}/{OBJECT}")) for word in command.argv]
    nvcc = driver_of(command) == "nvcc"
    argv[1:1] = ["--dryrun", "--keep", "--keep-dir", str(work)] if nvcc else ["-###"]
    env = env | {"TMPDIR": str(work / "tmp")}
    done = run_compiler(toolbox.processes, argv, work, places.expand(command.cwd), env, places)
    done = dataclasses.replace(done, stderr=Places(links).conceal(done.stderr))
    if done.code or re.search(r"^\S*clang\S*: (fatal )?error:", done.stderr, re.M):
        lines = [line for line in done.text.splitlines() if not line.startswith(("#$ ", ' "'))]
        return Recipe(error=places.conceal("\n".join(lines)) or f"{argv[0]} exited with {done.code}")
    try:
        recipe = _nvcc_recipe(done.stderr, places, env["PATH"]) if nvcc else _clang_recipe(done.stderr, places)
    except ValueError as error:
        raise Unavailable(f"the stages of {argv[0]} cannot be read ({error}): check the quotes in its flags") from error
    if not any(stage.reads == "markers" for stage in recipe.stages):
        raise Unavailable(f"{os.path.basename(argv[0])} does not compile `{suffix}` files: add the file to `ignore`")
    return recipe


def _from_source(argv: Sequence[str], number: int, actions: Sequence[str], device: bool = False) -> list[Stage]:
    """Compile from the source, keyed on its preprocessed text: some warnings depend on which tokens a macro made."""
    text = f"text{number}"
    rest = without_option(without_option(argv, "-o"), "-fcuda-include-gpubinary")
    preprocess = [word for word in rest if word not in (*actions, "-emit-llvm-uselists")]
    preprocess.insert(2 if "-cc1" in argv else 1, "-E")
    return [
        Stage(Phase.PREPROCESS, tuple(preprocess), device, reads="markers", text=text),
        Stage(Phase.FRONT_END, tuple(argv), device, reads="source", text=text),
    ]


def _nvcc_recipe(listing: str, places: Places, path: str) -> Recipe:
    env: dict[str, str] = {}
    stages: list[Stage] = []
    for line in re.findall(r"^#\$ (.*)", listing, re.M):
        if assignment := re.fullmatch(r"(\w+)=(.*)", line):
            env[assignment[1]] = assignment[2].removesuffix(path) if assignment[1] == "PATH" else assignment[2]
            continue
        words = shlex.split(line)
        words[0] = re.sub(r"\$(\w+)", lambda name: env.get(name[1], ""), words[0])
        argv = tuple(map(places.conceal, words))
        tool = os.path.basename(argv[0])
        if tool == "rm":
            continue
        if tool in _NVIDIA_TOOLS:
            stages.append(_nvidia_stage(tool, argv))
        elif SOURCE not in argv:
            stages.append(Stage(Phase.OBJECT, (*argv, "-MD", "-MF", f"{WORK}/{DEPFILE}"), reads="depfile"))
        elif "-E" in argv:
            device = any(word.startswith("-D__CUDA_ARCH__=") for word in argv)
            text = os.path.basename(value_of(argv, "-o") or "")
            stages.append(Stage(Phase.PREPROCESS, without_option(argv, "-o"), device, reads="markers", text=text))
        else:
            stages += _from_source(argv, len(stages), ("-c",))
    return Recipe(_with_dependencies(stages), {name: places.conceal(value) for name, value in env.items()})


def _nvidia_stage(tool: str, argv: tuple[str, ...]) -> Stage:
    stage = Stage(_NVIDIA_PHASES.get(tool, Phase.OBJECT), argv, tool != "cudafe++", counted=tool in _NVIDIA_PHASES)
    module_id = value_of(argv, "--module_id_file_name")
    if module_id and "--gen_module_id_file" not in argv:
        alone = (argv[0], "--gen_module_id_file", *argv[1:])
        return replace(stage, optional=os.path.basename(module_id), alone=alone)
    return stage


def _clang_recipe(listing: str, places: Places) -> Recipe:
    temporary: dict[str, str] = {}

    def stable(path: re.Match[str]) -> str:
        return temporary.setdefault(path[0], f"{WORK}/part{len(temporary)}{os.path.splitext(path[0])[1]}")

    stages: list[Stage] = []
    for line in re.findall(r'^ (".*)', listing, re.M):
        words = [re.sub(r"\\(.)", r"\1", word) for word in re.findall(r'"((?:[^"\\]|\\.)*)"', line)]
        words = [re.sub(re.escape(WORK) + r"/tmp/[^,]+", stable, places.conceal(word)) for word in words]
        argv = tuple(f"-cuid={UNIT_ID}" if word.startswith("-cuid=") else word for word in words)
        if SOURCE in argv:
            preprocess, compile_ = _from_source(argv, len(stages), CLANG_ACTIONS, "-fcuda-is-device" in argv)
            if binary := value_of(argv, "-fcuda-include-gpubinary"):
                alone = without_option(argv, "-fcuda-include-gpubinary")
                compile_ = replace(compile_, optional=os.path.basename(binary), alone=alone)
            stages += [preprocess, compile_]
        else:
            packs = re.search("bundler|packager|fatbinary", argv[0])
            stages.append(Stage(Phase.ASSEMBLE, argv, device=True, counted=not packs))
    return Recipe(_with_dependencies(stages))


def _with_dependencies(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """Fill in `needs`: the first stage that names a work file makes it, and the later ones depend on it."""
    made: list[str] = []
    result = []
    for stage in stages:
        named = _WORK_FILE.findall(" ".join(stage.argv))
        needs = [name for name in made if name in named]
        if stage.reads == "depfile":  # generated C++ includes the other generated files
            needs = [name for name in made if name.endswith(_TEXTUAL)]
        result.append(replace(stage, needs=tuple(needs)))
        made += [name for name in dict.fromkeys([*named, stage.text]) if name and name not in made]
    return tuple(result)
