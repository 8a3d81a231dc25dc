"""A CUDA toolkit and its added libraries, as one directory of links in NVIDIA's classic layout: its "home".

nvcc looks for everything relative to the path by which it was started, and build systems look relative to nvcc. So they
all find the libraries with no flag, and the toolkit itself is never written to.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from everybuild.errors import Unavailable
from everybuild.store import Store, digest_of
from everybuild.store.layout import why_unwritable
from everybuild.toolchains.installer import shell_path
from everybuild.toolchains.libraries import LIBRARIES
from everybuild.toolchains.records import Installation

_CONTENTS = "contents.txt"


def lacks(found: Installation, package: str) -> bool:
    """Whether the library of this package is missing from the toolkit."""
    directories = [found.headers, f"{found.libraries}/stubs"]
    if package == "libcudnn-dev":  # no part of any toolkit, and its installer puts it here
        directories += ["/usr/include", *map(str, Path("/usr/include").glob("*-linux-gnu"))]
    return not any(os.path.exists(f"{directory}/{LIBRARIES[package].sign}") for directory in directories)


def merged(store: Store, found: Installation, prefixes: Sequence[Path]) -> Installation:
    links = {"lib": "lib64", **_links(found, prefixes)}
    home = store.home / "homes" / f"{found.key}-{digest_of(ascii(sorted(links.items())).encode())[:8]}"
    lay_out_home(store, home, {_CONTENTS: "\n".join(sorted(links))}, links, ("bin", "include", "lib64/stubs"))
    return replace(
        found,
        compiler=f"{home}/bin/nvcc",
        root=str(home),
        folders=(f"{home}/bin", f"{home}/nvvm/bin"),
        parts=(*found.parts, str(home / _CONTENTS)),
        headers=f"{home}/include",
        libraries=f"{home}/lib64",
        stubs=f"{home}/lib64/stubs",
    )


def lay_out_home(
    store: Store, home: Path, files: Mapping[str, str], links: Mapping[str, str], directories: Iterable[str] = ()
) -> None:
    """Create a home, or repair an existing one."""
    try:
        for directory in directories:
            store.layout.folder(home / directory)
        for name, target in links.items():
            store.layout.link(home / name, target)
        for name, text in files.items():
            store.layout.file(home / name, os.fsencode(text), executable=text.startswith("#!"))
    except OSError as error:
        raise Unavailable(why_unwritable(error)) from error


def classic_layout_command(prefix: str) -> str:
    """The shell command that gives a toolkit from conda-forge the directories of a home."""
    at = shell_path(prefix)
    return f"cp -rsn {at}/targets/*/include {at} && ln -s {at}/targets/*/lib {at}/lib64"


def _links(found: Installation, prefixes: Sequence[Path]) -> dict[str, str]:
    """The target of each link of a home. If names clash, the toolkit's own file wins."""
    links = {name: f"{found.root}/{name}" for name in ("nvvm", "extras", "version.json", "version.txt")}
    links = {name: target for name, target in links.items() if os.path.exists(target)}

    def add(inside: str, directories: Iterable[Path]) -> None:
        for path in (path for directory in directories for path in sorted(directory.glob("*"))):
            if path.name != "stubs" and path.exists():  # a link to a binary that was left out leads nowhere
                links.setdefault(f"{inside}/{path.name}", str(path))

    parts = [part for prefix in prefixes for part in (*prefix.glob("targets/*"), prefix)]
    add("bin", [Path(found.root, "bin")])
    add("include", [Path(found.headers), *(part / "include" for part in parts)])
    libraries = [Path(found.libraries), *(part / "lib" for part in parts)]
    add("lib64", libraries)
    add("lib64/stubs", (directory / "stubs" for directory in libraries))
    for name, stub in list(links.items()):
        if name.startswith("lib64/stubs/") and name.endswith(".so"):
            # A stub replaces its library, also under the name by which another library asks for it.
            for alias in (os.path.basename(name), *_soname(Path(stub))):
                links.setdefault(f"lib64/stubs/{alias}", stub)
                if not alias.startswith(("libcuda.", "libnvidia-")):  # those come with the driver, not the toolkit
                    links.setdefault(f"lib64/{alias}", stub)
    return links


def _soname(library: Path) -> list[str]:
    found = re.search(rb"\0(%b(?:\.\d+)+)\0" % re.escape(os.fsencode(library.name)), library.read_bytes())
    return [os.fsdecode(found[1])] if found else []
