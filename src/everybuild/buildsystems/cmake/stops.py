"""Why a configure failed, and whose fault that is."""

import os
import re

from everybuild.buildsystems.backend import WANTS_A_GPU, ConfigureError
from everybuild.buildsystems.cmake.downloads import NEEDS_THE_NETWORK
from everybuild.model import Note
from everybuild.model.places import PROJECT, Places, in_project

_ERROR = re.compile(r"^CMake Error(?: at (.+?):(\d+)(?: \((\w+)\))?| in (.+?))?:\s*(.*?)(?=^\S|\Z)", re.M | re.S)
_LACKING = re.compile(
    r"(?i)not (?:be )?found|NOTFOUND|(?:could|can) ?n[o']t (?:find|locate)(?! source)|submodule|clone|download"
)
_OF_THE_MACHINE = re.compile(r"find_|project|enable_language|cmake_|include|add_subdirectory|file|execute")
_OLD_TOOLKIT = re.compile(r"(?i)Could NOT find (CUDA|hip)\w*:? Found unsuitable version")
_PACKAGE = re.compile(r'(?i)Could NOT find (?!a package|any)(\w+)|provided by "(\w+)"|"Find(\w+)\.cmake"')
_NEWER_CMAKE = re.compile(r"CMake (\d+)\.(\d+)\S* or higher is required")


def stop_of(said: str, places: Places) -> ConfigureError:
    found = _ERROR.search(said)
    if not found:
        return ConfigureError(Note("", 0, " ".join(said.split())[-300:]), "machine", _way_out(said))
    file, command = found[1] or found[4] or "", found[3] or ""
    file = in_project(places.conceal_path(file)) or "" if os.path.isabs(file) else file
    text = " ".join(places.conceal(found[5]).replace(f"{PROJECT}/", "").split())[:400]
    at = Note(file, int(found[2] or 1), text)
    if "no GPU was detected" in text:
        return WANTS_A_GPU
    if _OLD_TOOLKIT.search(text):
        caller = re.search(r"^  ([^/\s][^:\n]*):(\d+) \(find_package\)", said[found.end() :], re.M)
        return ConfigureError(
            Note(caller[1], int(caller[2]), text) if caller else at, "requirement" if caller else "machine"
        )
    if not file or _OF_THE_MACHINE.match(command) or _LACKING.search(text):
        return ConfigureError(at, "machine", _way_out(text))
    return ConfigureError(at, "requirement" if command == "message" else "project")


def _way_out(text: str) -> str:
    if found := _PACKAGE.search(text):
        name = found[found.lastindex or 1]
        return f"Install {name}, or set -D{name}_ROOT in [build] configure-args"
    if re.search(r"(?i)submodule|does not contain a CMakeLists|not an existing directory", text):
        return "Run `git submodule update --init --recursive`"
    if re.search(r"(?i)download|clone", text):
        return NEEDS_THE_NETWORK
    return ""


def cmake_wanted(stop: ConfigureError) -> tuple[int, ...]:
    """The version that the project asks for, if that is why it stopped."""
    found = _NEWER_CMAKE.search(stop.at.note)
    return (int(found[1]), int(found[2])) if found else ()
