"""One run of a build tool in a copy, with stand-ins for its compilers: what it called, and what it generated."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from everybuild.buildsystems.attempt import ScriptAttempt
from everybuild.buildsystems.backend import Configured
from everybuild.buildsystems.make.copy import CODE, MAKEFILE, OBJECT, prepare
from everybuild.buildsystems.make.standins import LOG, MARK, StandIns, recorded_calls
from everybuild.buildsystems.recorded import read_calls
from everybuild.buildsystems.recorded.calls import invocation
from everybuild.model.places import PROJECT, TOOLKIT
from everybuild.space import ToolchainId
from everybuild.store import Finished
from everybuild.toolchains.services import Services

_BOOKKEEPING = re.compile(
    r"(?:^|/)(?:\.deps/|autom4te\.cache/|meson-(?:info|logs|private|uninstalled)/|\.dirstamp$|stamp-h\d*$|\.ninja_\w+$"
    r"|config\.(?:status|cache)$|compile_commands\.json$)"
    r"|(?:\.(?:in|am|m4|d|o|lo|a|la|lai|so[.\d]*|log|pc|cmake|sh|spec|pyc|ptx|cubin|fatbin|ninja|symbols)|~)$"
)
_IN_TMP = re.compile(r"(?<![\w./)}-])/tmp/[\w.+-]+")


def through_shell(command: Sequence[str]) -> list[str]:
    """Wraps a command in a shell, so that a script needs no #! line and a missing program is a normal error."""
    return ["sh", "-c", shlex.join(command)]


class WatchedRun:
    """Runs in the directory `folder` of the copy. `added` are files that an earlier run has made."""

    def __init__(
        self,
        services: Services,
        toolkit: ToolchainId,
        stand_ins: StandIns,
        attempt: ScriptAttempt,
        folder: str,
        added: Mapping[str, Path],
    ) -> None:
        self.services, self.toolkit, self.stand_ins, self._added = services, toolkit, stand_ins, added
        self.attempt, self.copy, self.cwd = attempt, attempt.copy, attempt.copy.root / folder
        self.directory, self.log = attempt.directory, attempt.directory / "log"
        self.taken_out = prepare(self.copy, added, self._redirected)
        self.places = attempt.places.also({TOOLKIT: str(stand_ins.home)})
        self.log.mkdir()
        (self.log / "start").touch()
        inherited = {name: stand_ins.variable(name, value) for name, value in attempt.inherited.items()}
        self.env = {**inherited, **stand_ins.env, LOG: str(self.log)}

    def _redirected(self, text: str) -> str:
        """Points a build file at the stand-ins, and its probes in /tmp at a directory that the sandbox can write."""
        moved = _IN_TMP.sub(lambda path: path[0] if os.path.lexists(path[0]) else f"{self.directory}{path[0]}", text)
        return self.stand_ins.redirected(moved)

    def run(self, command: Sequence[str], lists: bool = False, **env: str) -> Finished:
        return self.attempt.run(through_shell(command), self.env | env, self.cwd, lists)

    def conceal(self, text: str) -> str:
        text = self.places.conceal(text).replace(f"{self.stand_ins.tools}/", "")
        return self.services.tool_places(self.toolkit).conceal(text)

    def plain(self, said: str) -> str:
        """A tool's message, without the paths of the copy."""
        return self.conceal(said).replace(f"{PROJECT}/", "").replace(str(self.stand_ins.directory), "")

    def generated(self) -> dict[str, Path]:
        """The files that compiles and links may read, of those that were written."""
        for kept in (self.log / "kept").rglob("*"):
            path = "/" / kept.relative_to(self.log / "kept")
            if kept.is_file() and not path.exists() and path.resolve().is_relative_to(self.directory.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(kept, path)
        written = {name: self.copy.root / name for name in self._added} | self.copy.written()
        return {name: path for name, path in written.items() if _may_be_read(name, path)}

    def edges(self, failed: Mapping[str, str], files: Mapping[str, Path], by_default: int) -> Configured:
        """`failed` says why each goal was not made. `by_default` is the number of calls that the default goal made."""
        calls = list(recorded_calls(self.log).values())
        written = {str(path): name for name, path in self.copy.written().items()}

        def exists(path: str) -> bool:
            path = os.path.realpath(path)
            name = os.path.relpath(path, self.copy.root)
            if path in written or name in files:
                return name in files
            path = path.removeprefix(self.copy.prefix)
            return not path.startswith(str(self.directory.parent)) and os.path.exists(path)

        toolchain = self.services.toolbox.toolchain(self.toolkit)
        found = read_calls(calls[:by_default], toolchain, self.conceal, exists)
        if calls[by_default:]:
            known, every = {edge.name for edge in found.edges}, read_calls(calls, toolchain, self.conceal, exists).edges
            further = (replace(edge, on_demand=True) for edge in every if edge.name not in known)
            found = replace(found, edges=(*found.edges, *further))
        outputs = {path for call in calls if (parsed := invocation(call)) for path in parsed.outputs}
        skipped = {self.plain(name): self.attempt.explained(self.plain(why)) for name, why in failed.items()}
        for path, name in written.items():
            is_unknown = OBJECT.fullmatch(name) and path not in outputs and os.path.isfile(path)
            data = (
                Path(path).read_bytes() if is_unknown and not _BOOKKEEPING.search(os.path.dirname(name) + "/") else b""
            )
            if data.startswith(b"\x7fELF") and _has_device_code(data):
                skipped[name] = "everybuild cannot redirect the path of its compiler: set that in configure-args"
        return replace(found, skipped=skipped | found.skipped)


def _is_real_object(data: bytes) -> bool:
    """One from a tool that has no stand-in, such as an assembler."""
    return data.startswith(b"\x7fELF") and MARK.encode() not in data and not _has_device_code(data)


def _has_device_code(data: bytes) -> bool:
    return b"fatbin" in data or b"__CLANG_OFFLOAD" in data


def _may_be_read(name: str, path: Path) -> bool:
    if path.is_symlink():
        return any(map(CODE.fullmatch, os.listdir(path) if path.is_dir() else [name])) and path.exists()
    if not path.is_file() or "/meson-private/" in name:
        return False
    if CODE.fullmatch(name) or (OBJECT.fullmatch(name) and _is_real_object(path.read_bytes())):
        return True
    if _BOOKKEEPING.search(name) or MAKEFILE.fullmatch(name) or os.access(path, os.X_OK):
        return False
    return b"\0" not in path.read_bytes()
