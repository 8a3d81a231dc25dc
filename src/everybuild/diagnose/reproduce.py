"""Write the shell command that shows a failure without everybuild."""

import os
import re
import shlex
from collections.abc import Sequence

from everybuild.model.places import GPU_COMPILER, PROJECT, WORK
from everybuild.space import ToolchainId
from everybuild.toolchains.installer import shell_path
from everybuild.toolchains.services import Services
from everybuild.toolchains.toolbox import PROGRAMS

_GARBLED = re.compile(r"""['"`$,\\]""")
"""nvcc and hipcc cannot handle these in a flag, so a project whose path has one is entered through a symlink."""
_BUILD_TOOL = re.compile(r"/.*/(?:cmake|meson|ninja)")
_THROUGH_A_LINK = 'ln -s "$PWD" "$d/.project" && cd "$d/.project" && '


def reproduction(
    services: Services, toolkit: ToolchainId, linker: str, script: Sequence[Sequence[str]]
) -> tuple[str, str]:
    """The shell command that runs `script`, and the one that installs its tools."""
    toolbox, toolchain = services.toolbox, services.toolbox.toolchain(toolkit)
    used = [
        name for name in dict.fromkeys([linker, *(word for line in script for word in line[:5])]) if name in PROGRAMS
    ]
    programs = [*map(toolbox.program, used), *(w for line in script for w in line if _BUILD_TOOL.fullmatch(w))]
    installs = {path: setup for path in programs if (setup := toolbox.installer.setup_command(path))}
    enter = _THROUGH_A_LINK if _GARBLED.search(str(services.root)) else ""
    alone = len(script) == 1 and not enter
    directories = [*toolchain.installation.folders, *([] if alone else toolchain.driver_folders)]
    directories += [] if alone else toolbox.dependencies.programs(toolchain.packages)
    path = [*map(shell_path, directories), '"$PATH"']
    path += [shell_path(os.path.dirname(program)) for program in installs]
    env = toolbox.variables(toolchain) | toolchain.vendor.env
    env.pop("LD_LIBRARY_PATH", None)
    if not alone:  # a compile alone needs no stand-in for the driver
        env |= {name: toolbox.env(toolchain)[name] for name in toolchain.env}
    settings = [f"{name}={shell_path(value)}" for name, value in sorted(env.items())]
    if len(path) > 1:
        settings.append(f"PATH={':'.join(path)}")

    names = {name: shell_path(path) for name, path in toolbox.paths(toolchain).items()}
    names |= {PROJECT: '"$PWD"', WORK: '"$(mktemp -d)"' if alone else '"$d"'}
    on_path = os.path.dirname(toolchain.installation.compiler) in toolchain.installation.folders

    def spelled(word: str) -> str:
        if word == GPU_COMPILER and on_path:
            return shlex.quote(os.path.basename(toolchain.installation.compiler))
        if word in installs:
            return shell_path(word)
        pieces = filter(None, re.split(r"(\$\{\w+\})", word))
        return "".join(names.get(piece) or shlex.quote(piece) for piece in pieces) or "''"

    lines = " && ".join(" ".join(map(spelled, line)) for line in script)
    if alone:
        command = " ".join([*settings, lines])
    else:
        exports = " ".join([*settings, 'TMPDIR="$d"'])  # hipcc and clang leave directories there
        command = f"""(d=$(mktemp -d); trap 'rm -rf "$d"' EXIT; export {exports}; {enter}{lines})"""
    packages = toolbox.dependencies.arguments(toolchain.packages)
    fetching = [shlex.join(["everybuild", "toolchains", "install", *packages])] if packages else []
    return command, " && ".join([*fetching, *installs.values(), toolchain.setup])
