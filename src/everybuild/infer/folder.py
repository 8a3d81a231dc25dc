"""With no build system: the folder's GPU sources, the include folders that they need, and the macros that they test."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from everybuild.errors import EverybuildError
from everybuild.projects.globs import is_ignored
from everybuild.settings import Settings
from everybuild.source.arithmetic import Unmodelled
from everybuild.source.scan import WORD, SourceFile
from everybuild.source.search import Library
from everybuild.space import Axis
from everybuild.space.language import KEYWORDS
from everybuild.store.trees import entries

_GPU_SUFFIXES = (".cu", ".hip")
_NOT_THE_PROJECTS = re.compile(
    r"_|(WIN|WINAPI|APPLE|ANDROID|EMSCRIPTEN|MSVC|DOXYGEN|SWIG|NV|PLATFORM)(\d+|_|$)|(linux|unix|defined|true|false)$"
    r"|(CUDA|CUDART|CUBLAS|CUDNN|NCCL|CUB|THRUST|CCCL|HIP|ROCM|TORCH|BOOST|PY)_\w*(VERSION|MAJOR|MINOR)"
    r"|\w*(DOXYGEN|MUSA|SYCL|OPENCL|METAL)\w*$|HAVE_CONFIG_H$"
)
_FOR_HIP = re.compile(r"(?:^|_)(?:HIP|ROCM|AMD)(?:_|$)")
_FOR_CUDA = re.compile(r"(?:USE|WITH|ENABLE|HAVE)_CUDA$")


def from_folder(root: Path, settings: Settings, cache: Path) -> tuple[Settings, list[str]]:
    """The completed settings, and a line on each thing that was worked out."""
    names = [name for name, entered in entries(root, cache) if not entered and (root / name).is_file()]
    sources = [name for name in names if name.endswith(_GPU_SUFFIXES) and not is_ignored(name, settings.build.ignore)]
    if not sources:
        raise EverybuildError(f"{root} has no .cu or .hip file: name the sources under [build] in everybuild.toml")
    tree = _Tree(root, names)
    included = tree.follow(sources)
    sources = [name for name in sources if name not in included]
    taken = {axis.setting for axis in settings.axes} | set(re.findall(r"-[DU] ?(\w+)", " ".join(settings.build.flags)))
    switches = sorted(tree.switches() - taken)
    # Which vendor's code is wanted is not a free choice: the toolkit decides it.
    of_vendor = [name for name in switches if _FOR_HIP.search(name) or _FOR_CUDA.search(name)]
    switches = [name for name in switches if name not in of_vendor]
    build = replace(
        settings.build,
        by_suffix=any(name.endswith(".hip") for name in sources),
        sources=tuple(map(glob.escape, sources)),
        flags=(*settings.build.flags, *(f"-I{folder}" for folder in tree.folders)),
    )
    axes = (*settings.axes, *(Axis.plain(name, "macro", [False, True]) for name in switches))
    notes = [f"with no build system, {len(sources)} GPU sources are compiled, and nothing is linked"]
    notes += [f"include folders, from the #include lines: {', '.join(tree.folders)}"] * bool(tree.folders)
    notes += [f"switches, which are tested and never defined: {', '.join(switches)}"] * bool(switches)
    notes += [f"left undefined, since they choose a vendor: {', '.join(of_vendor)}"] * bool(of_vendor)
    return replace(settings, build=build, axes=axes), notes


class _Tree:
    def __init__(self, root: Path, names: list[str]) -> None:
        self.root, self.names, self.library = root, set(names), Library(root)
        self.by_base: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            self.by_base[os.path.basename(name)].append(name)
        self.folders: list[str] = []
        self.files: dict[str, SourceFile] = {}

    def follow(self, sources: list[str]) -> set[str]:
        """Read the sources and all that they may include. Gives what was included."""
        pending, included = list(reversed(sources)), set()
        while pending:
            if (name := pending.pop()) not in self.files:
                try:
                    self.files[name] = self.library.file(str(self.root / name))
                except Unmodelled:
                    continue
                found = list(filter(None, (self.find(name, *header) for header in _headers(self.files[name]))))
                included.update(found)
                pending += found
        return included

    def find(self, includer: str, header: str, angled: bool) -> str | None:
        for folder in (*([] if angled else [os.path.dirname(includer)]), *self.folders):
            if (path := os.path.normpath(os.path.join(folder, header))) in self.names:
                return path
        fitting = [name for name in self.by_base[os.path.basename(header)] if f"/{name}".endswith(f"/{header}")]
        folders = {name: name.removesuffix(header).rstrip("/") or "." for name in fitting}
        if angled and _may_be_the_systems(header):  # `<math.h>` is not the project's `util/math.h`
            fitting = [name for name in fitting if os.path.basename(folders[name]) in ("include", "inc")]
        if not fitting:
            return None
        nearest = max(fitting, key=lambda name: (len(os.path.commonpath([name, includer])), -len(name)))
        self.folders.append(folders[nearest])
        return nearest

    def switches(self) -> set[str]:
        """Macros whose only use is to be tested for being defined or true."""
        blocks = [block for file in self.files.values() for block in file.blocks]
        defined = {change.text for block in blocks for change in block.changes if change.kind == "define"}
        tested: set[str] = set()
        valued: set[str] = set()
        for text in (text for block in blocks for text in block.texts if not text.startswith("#")):
            valued.update(WORD.findall(re.sub(r'"[^"\n]*"', "", text)))
        for guard in (block.guard for block in blocks if block.guard):
            text = re.sub(r"__has_\w+\s*\([^)]*\)", "", guard.text)
            tested.update(word for word in WORD.findall(text) if word.isidentifier() and word.isascii())
            valued.update(re.findall(r"(\w+)\s*(?:[-+*/<>=(]|!=)", text), re.findall(r"[-+*/<>=]\s*(\w+)", text))
        return {n for n in tested - defined - valued if not _NOT_THE_PROJECTS.match(n) and n.lower() not in KEYWORDS}


def _may_be_the_systems(header: str) -> bool:
    bare = "/" not in header and ("." not in header or header.startswith(("cuda", "cublas", "hip")))
    return bare or os.path.exists(f"/usr/include/{header}")


def _headers(file: SourceFile) -> Iterator[tuple[str, bool]]:
    for item in (item for block in file.blocks for item in block.items if not isinstance(item, list)):
        if item.kind == "include" and (found := re.match(r'"([^"]+)"|<([^>]+)>', item.text)):
            yield found[1] or found[2], not found[1]
