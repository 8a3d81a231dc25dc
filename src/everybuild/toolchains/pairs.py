"""Whether a toolkit, a host compiler and packages fail together whatever the project is."""

import os

from everybuild.model import Command
from everybuild.model.places import CUDA_CLANG
from everybuild.space import names
from everybuild.store import key_of
from everybuild.toolchains.arguments import INCLUDE_PATH_FLAGS, arguments
from everybuild.toolchains.messages import Mention, read_messages
from everybuild.toolchains.services import Services
from everybuild.toolchains.stages import driver_of
from everybuild.toolchains.supply import TORCH
from everybuild.toolchains.torch_flags import flags_of

_WHOLE_STANDARD_LIBRARY = "bits/stdc++.h"
_WITH_PYBIND11 = "torch/extension.h"


def fails_alone(services: Services, command: Command, suffix: str, at: Mention) -> bool:
    """Whether a file that only includes their headers has this error too. It gets none of the project's flags."""
    toolbox, places = services.toolbox, services.tool_places(command.toolkit)
    toolchain, given = toolbox.toolchain(command.toolkit), arguments(command.argv[1:])
    kept = [word for each in given if each.flag in ("-ccbin", "-x") for word in each.words]
    standards = [each.value for each in given if each.flag == "-std" and names.std_key(each.value)][-1:]
    headers = [_WHOLE_STANDARD_LIBRARY]
    for name, prefix in toolchain.packages.items():
        package = toolbox.dependencies.table[name]
        headers += [header for header in package.headers[:1] if not header.endswith("/")]
        kept += [f"-I{prefix}/include/{folder}" for folder in ("", *package.folders)]
        if name == TORCH:  # a standard that is too old for it is the project's fault
            standards += filter(None, [flags_of(prefix).std])
            kept += [*flags_of(prefix).for_nvcc] * (driver_of(command) == "nvcc")
            folders = (places.expand(each.value) for each in given if each.flag in INCLUDE_PATH_FLAGS)
            if python := [each for each in folders if os.path.isabs(each) and os.path.isfile(f"{each}/Python.h")]:
                headers.append(_WITH_PYBIND11)
                kept.append(f"-I{python[0]}")
    kept += [f"-std={std}" for std in sorted(standards, key=names.std_rank)[-1:]]
    kept += ["--cuda-host-only"] * (command.argv[0] == CUDA_CLANG)
    kept += ["-fsyntax-only"] * (driver_of(command) == "gcc")
    argv = [*map(places.expand, (command.argv[0], *kept)), "-c", f"probe{suffix}", "-o", "probe.o"]
    env = toolbox.env(toolchain)

    def learn() -> tuple[list[str], list[str]]:
        with services.store.scratch() as scratch:
            (scratch / f"probe{suffix}").write_text("".join(f"#include <{header}>\n" for header in headers))
            said = services.processes.run(argv, scratch, env=env).text
        errors = [message.at for message in read_messages(said) if message.at]
        return list(map(_place, errors)), [argv[0], toolchain.cxx, *(e.file for e in errors if os.path.isabs(e.file))]

    key = key_of(alone=argv, headers=headers, env=sorted(env.items()))
    return _place(at) in toolbox.files.fact(key, list[str], learn)


def _place(at: Mention) -> str:
    return f"{os.path.basename(at.file)}:{at.line}"
