"""What pyproject.toml adds to a CMake or Meson build, as scikit-build-core and meson-python read it."""

import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any


def _table(root: Path, *keys: str) -> Any:
    """Empty if it is absent. A broken file is for the project's own packaging to report."""
    found: Any = {}
    with suppress(OSError, ValueError):
        found = tomllib.loads((root / "pyproject.toml").read_text("utf-8-sig"))
    for key in keys:
        found = found.get(key, {}) if isinstance(found, dict) else {}
    return found


def meson_arguments(root: Path) -> list[str]:
    return list(map(str, _table(root, "tool", "meson-python", "args", "setup")))


def cmake_variables(root: Path) -> dict[str, str]:
    if "scikit_build_core" not in str(_table(root, "build-system", "build-backend")):
        return {}
    version = _table(root, "project", "version") or "0"
    variables = {
        "SKBUILD": "2",
        "SKBUILD_STATE": "wheel",
        "SKBUILD_PROJECT_NAME": _table(root, "project", "name") or "p",
    }
    variables |= {"SKBUILD_PROJECT_VERSION": version, "SKBUILD_PROJECT_VERSION_FULL": version}
    variables |= dict.fromkeys(("Python_EXECUTABLE", "Python3_EXECUTABLE"), sys.executable)
    for word in map(str, _table(root, "tool", "scikit-build", "cmake", "args")):
        name, is_given, value = word.removeprefix("-D").partition("=")
        variables |= {name.partition(":")[0]: value} if word.startswith("-D") and is_given else {}
    defined = _table(root, "tool", "scikit-build", "cmake", "define")
    for name, entry in defined.items() if isinstance(defined, dict) else ():
        if (given := entry.get("default") if isinstance(entry, dict) else entry) is not None:
            words = given if isinstance(given, list) else [given]
            variables[name] = ";".join(("ON" if w else "OFF") if isinstance(w, bool) else str(w) for w in words)
    return {name: str(value) for name, value in variables.items()}
