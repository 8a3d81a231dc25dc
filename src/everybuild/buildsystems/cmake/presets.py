"""The cache variables of a project's configure presets, as CMake itself resolves them."""

import re

from everybuild.buildsystems.conventions import SET_BY_EVERYBUILD
from everybuild.buildsystems.scripts import Scripts
from everybuild.store import key_of

_FILES = ("CMakePresets.json", "CMakeUserPresets.json")
_MOST = 24


def presets_of(scripts: Scripts, cmake: str, folder: str) -> dict[str, dict[str, str]]:
    """Each preset's variables, except those for tools, architectures and directories. No CMake code runs."""
    services, toolbox, root = scripts.services, scripts.toolbox, scripts.services.root / folder
    if not any((root / name).is_file() for name in _FILES):
        return {}
    env = scripts.env | toolbox.env()
    files = sorted(map(str, {*root.glob("*resets*.json"), *root.glob("*/*resets*.json")}))

    def ask(*words: str) -> str:
        with services.store.scratch() as directory:
            argv = [cmake, "-S", str(root), "-B", str(directory), *words]
            return services.processes.run(argv, directory, env=env).stdout.decode(errors="replace")

    def learn() -> tuple[dict[str, dict[str, str]], list[str]]:
        presets = {}
        for name in re.findall(r'^  "([^"]+)"', ask("--list-presets"), re.M)[:_MOST]:
            said = ask("--preset", name, "-N", "--log-level=VERBOSE").partition("Preset environment variables")[0]
            variables = re.findall(r'^  (\w+)(?::\w+)?="([^/\n]*)"$', said, re.M)
            presets[name] = {key: value for key, value in variables if not SET_BY_EVERYBUILD.fullmatch(key)}
        return presets, [cmake]

    key = key_of(presets=toolbox.files.identity(files), cmake=cmake, env=sorted(env.items()))
    return toolbox.files.fact(key, dict[str, dict[str, str]], learn)
