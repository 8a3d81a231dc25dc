"""Libraries that have the symbols of real ones, and no code.

A real library needs others in turn, and often a newer C++ runtime than the machine has. A link needs only its symbols.
"""

import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from everybuild.errors import Unavailable
from everybuild.store import Processes, Store

_DEFINED = re.compile(r"(?m)^ *\d+: \w+ +(\w+) (\w+) +(?:GLOBAL|WEAK|UNIQUE) +\w+ +(?!UND|ABS)\w+ ([\w.$]+)")
_SECTIONS = {"OBJECT": ".bss", "TLS": '.section .tbss,"awT",%nobits'}
_TYPES = {"OBJECT": "object", "TLS": "tls_object"}
_MAGIC = (b"\x7fELF", b"!<ar")


class _Symbol(NamedTuple):
    name: str
    kind: str = "FUNC"
    size: int = 0


class Stubs:
    """Makes stub libraries with the machine's assembler and linker."""

    def __init__(self, store: Store, processes: Processes, env: dict[str, str]) -> None:
        self._store, self._processes, self._env = store, processes, env

    def replace_all(self, directory: Path) -> None:
        """Turns each library in a directory into its stub."""
        for path in sorted(directory.glob("*")):
            if path.suffix == ".la":  # it names the libraries that the real one needs
                path.unlink()
            elif re.search(r"\.(?:a|so[.\d]*)$", path.name) and not path.is_symlink() and _is_binary(path):
                said = self._run(["readelf", "-W", "-d", "--syms" if path.suffix == ".a" else "--dyn-syms", str(path)])
                symbols = (_Symbol(name, kind, int(size, 0)) for size, kind, name in _DEFINED.findall(said))
                self._write(path, symbols, "".join(re.findall(r"soname: \[(.*)\]", said)))

    def from_headers(self, library: Path, headers: Path, start: str, endings: Iterable[str] = ("",)) -> None:
        """For a C library that was not downloaded: a function for each word of its headers that has this start.

        Macros may paste the `endings` to a name.
        """
        texts = (path.read_text("latin-1") for path in headers.rglob("*.h"))
        words = {word for text in texts for word in re.findall(rf"(?i)\b(?:p|__)?{re.escape(start)}\w+", text)}
        library.parent.mkdir(parents=True, exist_ok=True)
        self._write(library, map(_Symbol, sorted(word + end for end in endings for word in words)), library.name)

    def _write(self, library: Path, symbols: Iterable[_Symbol], soname: str) -> None:
        with self._store.scratch() as scratch:
            (scratch / "stub.s").write_text("\n".join(_assembly(symbols)) + "\n")
            self._run(["as", "stub.s", "-o", "stub.o"], scratch)
            shared = ["ld", "-shared", *(["-soname", soname] if soname else []), "stub.o", "-o", "stub"]
            self._run(["ar", "rcsD", "stub", "stub.o"] if library.suffix == ".a" else shared, scratch)
            library.unlink(missing_ok=True)  # it may be a link to the download
            shutil.copy(scratch / "stub", library)

    def _run(self, argv: list[str], directory: Path | None = None) -> str:
        with self._store.scratch() as scratch:
            done = self._processes.run(argv, directory or scratch, cwd=directory or scratch, env=self._env)
        if done.code:
            raise Unavailable(f"{argv[0]} could not make a stub library ({done.stderr.strip()}): install binutils")
        return done.stdout.decode("latin-1")


def _is_binary(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _MAGIC


def _assembly(symbols: Iterable[_Symbol]) -> Iterator[str]:
    """All are weak, since an archive's stub is one object, and its real members are taken only as needed."""
    yield '.section .note.GNU-stack,"",%progbits'
    for name, kind, size in {symbol.name: symbol for symbol in symbols}.values():
        size = max(size, 1) if kind in _SECTIONS else 1
        yield f"{_SECTIONS.get(kind, '.text')}\n.weak {name}\n.type {name},%{_TYPES.get(kind, 'function')}"
        yield f".balign 16\n.size {name},{size}\n{name}: .zero {size}"
