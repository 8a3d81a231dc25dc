"""Read CMake's trace, to learn which variables and files a configure depended on."""

import os
import re
from pathlib import Path

import msgspec

from everybuild.model.places import BUILD, PROJECT, Places, in_project
from everybuild.projects.cmake.records import Trace

_WORD = re.compile(r"[A-Za-z_]\w*")
_REFERENCE = re.compile(r"\$(?:CACHE)?\{(\w+)\}|@(\w+)@|cmakedefine(?:01)?\s+(\w+)")
_COMPOSED = re.compile(r"\$\{((?:\w*\$\{[^{}]*(?:\{[^{}]*\}[^{}]*)*\})+\w*)\}")
_READS_FILES = frozenset({"file", "configure_file", "execute_process", "try_compile", "try_run"})
_PICKS_COMPILER = re.compile(r"CMAKE_\w*(?:COMPILER|TOOLCHAIN_FILE|SYSROOT|SYSTEM_NAME)$|ENV\{(?:CC|CXX|CUDA\w*)\}")
_DECLARES = ("option", "mark_as_advanced")


class _Line(msgspec.Struct):
    cmd: str = ""
    args: list[str] = []
    file: str = ""


def read_trace(path: Path, places: Places, cmake_root: str, watched: list[str]) -> Trace:
    """A name counts as read if it stands in a command that ran, or in a reference anywhere in a file that ran."""
    decoder = msgspec.json.Decoder(_Line)
    words: dict[str, None] = {}
    listfiles: dict[str, None] = {}
    read = dict.fromkeys(watched)
    folders: dict[str, None] = {}
    looked: set[str] = set()
    root, reads_anything = places.paths[PROJECT], False
    defaults: dict[str, str] = {}
    commands: set[str] = set()
    picks_compilers, not_own = False, (cmake_root, f"{places.paths[BUILD]}/CMakeFiles/")
    for raw in path.read_text(errors="replace").splitlines() if path.exists() else []:
        line = decoder.decode(raw)
        command, args, own = line.cmd.lower(), line.args, not line.file.startswith(not_own)
        if not args:
            continue
        listfiles[line.file] = None
        declares = command in _DECLARES or (command == "set" and "CACHE" in args and "FORCE" not in args)
        words.update(dict.fromkeys(_WORD.findall(" ".join(args[declares:]))))
        if declares and own and command != "mark_as_advanced":
            values = args[2:3] or ["OFF"] if command == "option" else args[1 : args.index("CACHE")]
            defaults.setdefault(args[0], ";".join(values))
        picks_compilers |= own and command == "set" and bool(_PICKS_COMPILER.match(args[0]))
        if line.file.endswith("/CMakeLists.txt"):
            folders[os.path.dirname(line.file)] = None
        if command in _READS_FILES:
            # A relative path starts from the current source folder, which the trace does not give.
            bases = list(folders) if own and not line.file.endswith("/CMakeLists.txt") else []
            named = [os.path.join(base, arg) for base in (os.path.dirname(line.file), *bases) for arg in args[:40]]
            read.update(dict.fromkeys(filter(os.path.isfile, named if own else filter(os.path.isabs, args))))
        copies = own and command == "file" and args[0] in ("COPY", "INSTALL")
        compiles = command.startswith(("try_", "check_")) and any(root in arg for arg in args)
        reads_anything |= copies or compiles
        if own and command.startswith(("find_", "file", "if", "elseif", "set", "list")):
            looked.update(_outside_folders(command, args, os.path.dirname(line.file), places))
        if command == "execute_process" and own:
            commands.update(os.path.basename(args[at + 1]) for at in range(len(args) - 1) if args[at] == "COMMAND")
    own_files = [file for file in (*listfiles, *read) if not file.startswith(cmake_root) and os.path.isfile(file)]
    text = "\n".join(_text(file) for file in own_files)
    words.update(dict.fromkeys(filter(None, (name for found in _REFERENCE.findall(text) for name in found))))
    patterns = {re.sub(r"\$\{.*\}", r"\\w*", composed) for composed in _COMPOSED.findall(text)}
    concealed = [places.conceal_path(os.path.normpath(file)) for file in own_files]
    return Trace(
        words=tuple(words),
        # A name that is one whole variable's value has stood in some command, so it is among the words.
        patterns=tuple(sorted(_with_literal_text(patterns, text))),
        files=tuple(file for file in dict.fromkeys(concealed) if not file.startswith(BUILD)),
        build_files=tuple(filter(None, (in_project(places.conceal_path(file)) for file in listfiles))),
        environment=tuple(sorted(set(re.findall(r"ENV\{(\w+)\}", text)))),
        looked=tuple(sorted(looked)),
        reads_anything=reads_anything or bool(commands - {"git"}),
        runs_git="git" in commands,
        picks_compilers=picks_compilers,
        defaults=defaults,
    )


def _outside_folders(command: str, args: list[str], base: str, places: Places) -> list[str]:
    """Where a search or a glob looks, beyond the project and the build."""
    if command in ("set", "list") and not any(arg.endswith(("_PATH", "_ROOT", "_DIR")) for arg in args[:2]):
        return []
    paths = [
        os.path.normpath(os.path.join(base, part)) for arg in args for part in arg.split(";") if part[:1] in ("/", ".")
    ]
    fixed = [re.sub(r"/[^/]*[*?].*", "", path) for path in paths]
    return [path for path in fixed if not places.conceal_path(path).startswith((PROJECT, BUILD))]


def _with_literal_text(patterns: set[str], text: str) -> set[str]:
    joins_two = re.search(r"\$\{\$\{\w+\}\w*\$\{", text)
    return patterns if joins_two else patterns - {r"\w*"}


def _text(file: str) -> str:
    return Path(file).read_text(errors="replace") if os.path.getsize(file) < 1 << 22 else ""
