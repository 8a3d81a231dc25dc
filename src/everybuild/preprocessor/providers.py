"""Find the standard or toolkit header that declares a name, by reading the headers themselves."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

_LIBRARIES = ("thrust", "cub")
_INTERNAL = re.compile(r"(?:^|/)(?:\w*detail\w*|_\w*|system|agent|dispatch|specializations|kernels)/")
_NAMED_IN = re.compile(r"@headername\{(\w+)")
"""How an internal header of libstdc++ names the one that users include."""
_QUALIFIER = r"""(?:namespace|member of) ["']?(\w+)["']|(\w+)::{}"""


def qualifier_in(text: str, name: str) -> str:
    """The namespace in which an error message or a line of code looks for a name."""
    found = re.search(_QUALIFIER.format(rf"\s*{re.escape(name)}\b"), text)
    return found[1] or found[2] if found else ""


def headers_declaring(folders: Sequence[str], qualifier: str, name: str) -> list[str]:
    """The headers to include for `qualifier::name`, likeliest first. `folders` are a compiler's search path."""
    if not re.fullmatch(r"[A-Za-z_]\w+", name, re.ASCII):
        return []
    standard = next((Path(folder) for folder in folders if os.path.isfile(f"{folder}/cstdint")), None)
    if qualifier in _LIBRARIES:
        found = list(_of_library(folders, qualifier, name))
    elif qualifier == "std":
        found = list(_of_cpp(standard, name)) if standard else []
    else:
        found = [] if qualifier else [*_of_c(folders, standard, name), *_of_toolkit(folders, name)]
    likeness = {header: SequenceMatcher(None, Path(header).stem, name.lower()).ratio() for header in found}
    return sorted(likeness, key=lambda header: -likeness[header] * (likeness[header] > 0.5))


def _texts(paths: Iterator[Path], name: str) -> Iterator[tuple[Path, str]]:
    """The files that have the word, with their text."""
    for path in sorted(paths):
        with suppress(OSError):
            if name.encode() in (data := path.read_bytes()):
                yield path, data.decode("latin-1")


def _declares(text: str, name: str, indent: str) -> bool:
    """`indent` is a pattern for how far a declaration at namespace scope may be indented."""
    code = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.S)
    forms = (
        rf"#\s*define\s+{name}\b",
        rf"(?:template\s*<.*>\s*)?(?:class|struct)\s+(?:\w+(?:\(.*?\))?\s+)*{name}\s*(?::[^:]|\{{|final)",
        rf"using\s+{name}\s*=|(?:typedef\b[^;{{}}]*|\}}\s*)\b{name}\s*;",
        rf"(?!return\b|else\b|#)(?:\w[\w:<>,.*& \t]*[ \t*&>])?{name}\s*\([^();]*[\w>.][ *&]+\w",
        rf"(?:extern|inline|const(?:expr)?|static|_\w+)\b[\w:<> \t]* {name}\s*[;={{]",
    )
    return re.search(rf"(?m)^{indent}(?:{'|'.join(forms)})", code) is not None


def _of_cpp(standard: Path, name: str) -> Iterator[str]:
    public = list(_texts((path for path in standard.glob("*") if not path.suffix and path.is_file()), name))
    yield from (path.name for path, text in public if re.search(rf"using\s+::{name}\s*;", text))
    yield from (path.name for path, text in public if _declares(text, name, " {0,4}"))
    for _, text in _texts(standard.glob("bits/*.h"), name):
        yield from _NAMED_IN.findall(text)[:1] if _declares(text, name, " {0,4}") else ()


def _of_c(folders: Sequence[str], standard: Path | None, name: str) -> Iterator[str]:
    """The headers of the C library are those that C++ has a version of."""
    wrappers = [path.name for path in standard.glob("c*") if not path.suffix] if standard else []
    yield from (header for header in _of_cpp(standard, name) if header in wrappers) if standard else ()
    for header in sorted(wrappers):
        paths = (Path(folder, f"{header[1:]}.h") for folder in folders)
        yield from (header for _, text in _texts(paths, name) if _declares(text, name, "[ \t]*"))


def _of_toolkit(folders: Sequence[str], name: str) -> Iterator[str]:
    for folder in map(Path, folders):
        if (folder / "cuda_runtime.h").is_file():
            yield from (path.name for path, text in _texts(folder.glob("cu*.h"), name) if _declares(text, name, ""))


def _of_library(folders: Sequence[str], library: str, name: str) -> Iterator[str]:
    for folder in (Path(folder) for folder in folders if os.path.isdir(f"{folder}/{library}")):
        paths = (
            path for path in folder.glob(f"{library}/**/*.*h") if not _INTERNAL.search(str(path.relative_to(folder)))
        )
        yield from (
            str(path.relative_to(folder)) for path, text in _texts(paths, name) if _declares(text, name, " {0,2}")
        )
