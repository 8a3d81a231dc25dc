"""What a process read besides its arguments, and whether any of that has changed.

A result is stored with the hash of each file that was read. That is not enough: a new header earlier on the search path
changes the build and touches none of them. So it is also stored with which of the names that those files mention exist
in which of the directories that were searched.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cache

from msgspec import Struct

from everybuild.model.places import BUILD, TOOLKIT, WORK, Places
from everybuild.store import Files, digest_of, key_of
from everybuild.toolchains.flags import link_options

_MARKER = re.compile(rb'\n# (\d+) "((?:[^"\\\n]|\\.)*)"( 1)?')
_DIRECTIVE = re.compile(rb"#[ \t]*(?:include|import|embed|if|elif|define)(?:\\\r?\n|.)*")
_HEADER_NAME = re.compile(rb'<([\w./+ \x80-\xff-]+)>|"([^"\n\0\\%]+)"')
_EMBEDDED = re.compile(rb'(?:#[ \t]*embed[ \t]*|\.incbin[ \t]*\\?)["<]([^"<>\\\n]+)')


class Inputs(Struct, frozen=True):
    """The files that one process read, with their hashes, and the results of its searches for files."""

    files: dict[str, str | None] = {}
    folders: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """Names that were searched for, in addition to those that the files mention."""
    lookups: str = ""
    """A hash of what the lookups find; empty if none were made."""
    sources: bool = True
    """Whether `files` are source files, with directives."""


def concealed_markers(text: bytes, places: Places) -> tuple[bytes, list[str]]:
    """Preprocessed text with no path of this machine in its line markers, and the files that it entered."""
    spelled: dict[bytes, bytes] = {}
    entered: dict[str, None] = {}

    def marker(found: re.Match[bytes]) -> bytes:
        if found[2] not in spelled:
            path = _unescaped(found[2])
            hidden = places.conceal_path(path)
            escaped = os.fsencode(hidden).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
            spelled[found[2]] = found[2] if hidden == path else escaped
        if found[3]:
            entered[_unescaped(spelled[found[2]])] = None
        return b'\n# %b "%b"%b' % (found[1], spelled[found[2]], found[3] or b"")

    return _MARKER.sub(marker, b"\n" + text)[1:], [path for path in entered if not path.startswith("<")]


def _unescaped(name: bytes) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1]

    return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2}|.)", byte, name))


def depfile_paths(text: str) -> list[str]:
    words = re.findall(r"(?:\\.|[^\s\\])+", text.replace("\\\n", " ").partition(": ")[2])
    return [re.sub(r"\\(.)", r"\1", word).replace("$$", "$") for word in words]


def library_names(argv: Sequence[str]) -> list[str]:
    libraries = link_options(argv, "-l")
    return [name for lib in libraries for name in ([lib[1:]] if lib[:1] == ":" else [f"lib{lib}.so", f"lib{lib}.a"])]


def named_files(argv: Sequence[str]) -> set[str]:
    """The base names of the files that a command may name, also within its flags."""
    parts = (part for word in argv for part in re.split(r"""[,=@"<>]|^-(?:T|include|imacros)""", word))
    return {*map(os.path.basename, parts), *library_names(argv)}


class Observer:
    """Records a process's inputs, and checks them against the disk. Which files exist is remembered for one run."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self._mentions: dict[str, tuple[frozenset[str], tuple[str, ...]]] = {}
        self._exists: dict[tuple[str, str], bool] = {}
        self._entries = cache(_entries_of)

    def observe(
        self, read: Iterable[str], folders: Iterable[str], names: Iterable[str], places: Places, cwd: str, sources: bool
    ) -> Inputs:
        paths = [path for path in read if not path.startswith(WORK)]
        folders = tuple(dict.fromkeys(folders))
        digests = {path: self.digest(path, places, cwd) for path in paths}
        if sources:
            for path in paths:
                for name in self.mentioned(os.path.join(cwd, places.expand(path)), digests[path])[1]:
                    embedded = [os.path.join(folder, name) for folder in (os.path.dirname(path), "", *folders)]
                    digests |= {candidate: self.digest(candidate, places, cwd) for candidate in embedded}
            # A computed include may not appear in any text, but the path that it found gives its name.
            tails = (path[len(folder) + 1 :] for path in paths for folder in folders if path.startswith(f"{folder}/"))
            names = [*names, *tails]
        inputs = Inputs(digests, folders, tuple(sorted(set(names))), sources=sources)
        return Inputs(digests, folders, inputs.names, self._lookups(inputs, places, cwd), sources)

    def unchanged(self, inputs: Inputs, places: Places, cwd: str) -> bool:
        if any(self.digest(path, places, cwd) != digest for path, digest in inputs.files.items()):
            return False
        return not inputs.lookups or inputs.lookups == self._lookups(inputs, places, cwd)

    def digest(self, path: str, places: Places, cwd: str) -> str | None:
        real = os.path.join(cwd, places.expand(path))
        if not path.startswith(BUILD):
            return self.files.digest(real)
        try:  # a generated file may contain the project's path
            with open(real, encoding="latin-1") as file:
                return digest_of(places.conceal(file.read()).encode())
        except OSError:
            return None

    def mentioned(self, path: str, digest: str | None) -> tuple[frozenset[str], tuple[str, ...]]:
        """The header names in a file's directives, and the files that it embeds."""
        if digest is None:
            return frozenset(), ()
        if digest not in self._mentions:
            with open(path, "rb") as file:
                text = file.read()
            found = _HEADER_NAME.findall(b"\n".join(_DIRECTIVE.findall(text)))
            names = frozenset(os.fsdecode(angled or quoted) for angled, quoted in found)
            embedded = _EMBEDDED.findall(text) if b"embed" in text or b".incbin" in text else []
            self._mentions[digest] = names, tuple(map(os.fsdecode, embedded))
        return self._mentions[digest]

    def _has(self, folder: str, name: str) -> bool:
        if (folder, name) not in self._exists:
            self._exists[folder, name] = os.path.isfile(os.path.join(folder, name))
        return self._exists[folder, name]

    def _held(self, folder: str, names: Mapping[str, Set[str]]) -> Iterator[str]:
        """`names` are by their first part. With PyTorch they are thousands, and few start with an entry of `folder`."""
        entries = self._entries(folder)
        starts = names.keys() if entries is None else entries & names.keys()
        return (name for start in starts for name in names[start] if self._has(folder, name))

    def _lookups(self, inputs: Inputs, places: Places, cwd: str) -> str:
        mentioned, not_the_systems = defaultdict[str, set[str]](set), set()
        for path, digest in inputs.files.items() if inputs.sources else ():
            folder = os.path.dirname(real := os.path.join(cwd, places.expand(path)))
            mentioned[folder] |= self.mentioned(real, digest)[0]
            not_the_systems.update([] if path.startswith(("/usr/", TOOLKIT)) else [folder])
        given, every = _by_start(inputs.names), _by_start(set(inputs.names).union(*mentioned.values()))
        # A quoted name inside a macro is searched for next to the file that uses the macro.
        beside = [
            sorted(
                {*self._held(folder, _by_start(own)), *self._held(folder, given if folder in not_the_systems else {})}
            )
            for folder, own in mentioned.items()
        ]
        found = [sorted(self._held(os.path.join(cwd, places.expand(folder)), every)) for folder in inputs.folders]
        return key_of(beside=beside, found=found)


def _by_start(names: Iterable[str]) -> dict[str, set[str]]:
    groups = defaultdict[str, set[str]](set)
    for name in names:
        groups[name.partition("/")[0].lower()].add(name)
    return groups


def _entries_of(folder: str) -> set[str] | None:
    """What a name in it can start with; in lower case, since a file system may ignore that. None if it is not known."""
    try:
        return {"", ".", "..", *map(str.lower, os.listdir(folder))}
    except (FileNotFoundError, NotADirectoryError):
        return {""}
    except OSError:
        return None
