"""compile_commands.json: the compiles of one build, which may have been made elsewhere and with another toolkit."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec
from msgspec.structs import replace

from everybuild.buildsystems.backend import Configured, Request
from everybuild.buildsystems.recorded import Call, adjusted, commands, read_calls
from everybuild.buildsystems.recorded.calls import invocation, response_file
from everybuild.errors import EverybuildError
from everybuild.model.places import Places
from everybuild.settings import Settings
from everybuild.settings.encoding import text_of
from everybuild.space import ToolchainId
from everybuild.toolchains.arguments import SOURCE_FILE
from everybuild.toolchains.flags import with_response_files
from everybuild.toolchains.services import Services

NAME = "compile_commands.json"
_DIRECTORIES = ("", "build/", "build*/", "build/*/")
_ADVICE = "generate it again, or choose another --build-system"


class _DatabaseEntry(msgspec.Struct):
    directory: str
    file: str
    arguments: list[str] = []
    command: str = ""


def _database(root: Path) -> Path | None:
    return next((path for prefix in _DIRECTORIES for path in sorted(root.glob(prefix + NAME)) if path.is_file()), None)


def detect(root: Path) -> bool:
    return _database(root) is not None


class Compdb:
    """The back end for a compilation database."""

    title, has_arch_variable, list_separator = NAME, False, " "

    def __init__(self, services: Services, settings: Settings, stack: ExitStack, folder: str = "") -> None:
        self.services, database = services, _database(services.root / folder) or services.root / NAME
        self.file = str(database.relative_to(services.root))
        self._calls: list[Call] = []
        self._unknown: dict[str, str] = {}
        self._recorded: dict[ToolchainId, Configured] = {}
        entries = self._entries(database)
        moved = _mover(entries, services.root, database.parent)
        for entry in entries:
            call = self._call(entry, moved)
            if invocation(call):
                self._calls.append(call)
            elif SOURCE_FILE.fullmatch(entry.file):
                source = os.path.relpath(os.path.join(call.cwd, moved(entry.file)), services.root)
                self._unknown[source] = f"its command in {self.file} is not a compile that everybuild understands"

    def _entries(self, database: Path) -> list[_DatabaseEntry]:
        try:
            entries = msgspec.json.decode(text_of(database.read_bytes()), type=list[_DatabaseEntry])
        except (OSError, msgspec.DecodeError) as error:
            raise EverybuildError(f"{self.file} cannot be read ({error}): {_ADVICE}") from error
        if not entries:
            raise EverybuildError(f"{self.file} lists no command: {_ADVICE}")
        return [replace(entry, directory=os.path.normpath(database.parent / entry.directory)) for entry in entries]

    def _call(self, entry: _DatabaseEntry, moved: Callable[[str], str]) -> Call:
        try:
            words = entry.arguments or shlex.split(entry.command)
        except ValueError as error:
            problem = str(error).lower()
            raise EverybuildError(f"the command for {entry.file} in {self.file} has {problem}: {_ADVICE}") from error
        if not words:
            raise EverybuildError(f"{entry.file} in {self.file} has neither `arguments` nor `command`: {_ADVICE}")
        cwd = moved(entry.directory)
        if words[0] == "cd" and words[2:3] == ["&&"]:
            cwd, words = os.path.join(cwd, moved(words[1])), words[3:]
        words = words[: next((at for at, word in enumerate(words) if word in ("&&", "||", ";")), None)]
        words = with_response_files(words, lambda name: response_file(cwd, moved(name)))
        return Call(tuple(map(moved, words)), cwd)

    def configured(self, request: Request) -> Configured:
        toolchain = self.services.toolbox.toolchain(request.toolkit)
        if request.toolkit not in self._recorded:
            conceal = self.services.tool_places(request.toolkit).conceal
            # A database has links only by chance, and never all of their inputs.
            found = read_calls(self._calls, toolchain, conceal, links=False)
            skipped = self._unknown | found.skipped
            self._recorded[request.toolkit] = replace(found, skipped=skipped, reads={}, build_files=(self.file,))
        recorded = self._recorded[request.toolkit]
        return replace(recorded, edges=adjusted(recorded.edges, request, toolchain))

    def script(self, request: Request, configured: Configured, target: str | None) -> list[list[str]]:
        return commands(configured.edges)

    def arguments(self, request: Request) -> list[str]:
        return []


def _mover(entries: Sequence[_DatabaseEntry], root: Path, directory: Path) -> Callable[[str], str]:
    """A function that rewrites the paths of a database that was made for a checkout in another place."""
    files = [Path(os.path.normpath(os.path.join(entry.directory, entry.file))) for entry in entries]
    votes = Counter(_old_root(file, root) for file in files)
    old = next((path for path, _ in votes.most_common() if path), root)
    if old == root:
        return str
    moves = {"${old_root}": (old, root)}
    build = Path(os.path.commonpath([entry.directory for entry in entries]))
    if directory != root and not build.is_relative_to(old) and not old.is_relative_to(build):
        moves["${old_build}"] = (build, directory)
    before, after = (Places({name: str(pair[side]) for name, pair in moves.items()}) for side in (0, 1))
    return lambda text: after.expand(before.conceal(text))


def _old_root(file: Path, root: Path) -> Path | None:
    """The checkout's old root: what remains of the path without the longest suffix that exists in the project."""
    if file.is_relative_to(root):
        return root if os.path.isfile(file) else None
    return next((old for old in reversed(file.parents[:-1]) if os.path.isfile(root / file.relative_to(old))), None)
