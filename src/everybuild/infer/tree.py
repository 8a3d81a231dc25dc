"""Follow the #include lines of some sources through the project, whatever their conditions."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from everybuild.buildsystems.gpu import GPU_SUFFIXES
from everybuild.preprocessor.limits import Unmodelled
from everybuild.preprocessor.scan import Block, Directive, SourceFile
from everybuild.preprocessor.search import SourceFiles
from everybuild.store.checkout import Checkout

_DEVICE_WORDS = frozenset({"__global__", "__device__"})
_OF_A_TOOLKIT = re.compile(r"(?:hip|roc|cu[a-z]*|thrust|ATen|torch|c10)[\w-]*/|(?:cu|hip|roc|nv|nccl|rccl)\w*\.h")


class Tree:
    """A project's files, and those of them that the followed sources may include."""

    def __init__(self, checkout: Checkout) -> None:
        names = [name for name, entered in checkout.listing if not entered and (checkout.root / name).is_file()]
        self.checkout, self.root, self.names = checkout, checkout.root, set(names)
        self.library = SourceFiles(checkout.root)
        self.by_base: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            self.by_base[os.path.basename(name)].append(name)
        self.directories: list[str] = []
        self.files: dict[str, SourceFile] = {}

    def follow(self, sources: list[str]) -> set[str]:
        """Read the sources and all that they may include. Returns what was included."""
        pending, reached = list(reversed(sources)), set[str]()
        while pending:
            if (name := pending.pop()) not in self.files:
                try:
                    self.files[name] = self.library.file(str(self.root / name))
                except Unmodelled:
                    continue
                found = list(filter(None, (self.find(name, *header) for header in _headers(self.files[name].blocks))))
                reached.update(other for other in found if other != name)
                pending += found
        return reached

    def _reached(self, source: str) -> Iterator[SourceFile]:
        """A source, and the project's files that it may include. Raises `Unmodelled` if one cannot be read."""
        pending, met = [source], {source}
        while pending:
            yield (file := self.library.file(str(self.root / (name := pending.pop()))))
            found = {self.find(name, *header) or name for header in _headers(file.blocks)} - met
            met |= found
            pending += sorted(found)

    def has_gpu_code(self, source: str) -> bool:
        """Whether a source has GPU code or uses a toolkit. Its compiler does not tell: hipcc is given all C++."""
        try:
            return source.endswith(GPU_SUFFIXES) or any(
                not _DEVICE_WORDS.isdisjoint(file.words)
                or any(_OF_A_TOOLKIT.match(h) for h, _ in _headers(file.blocks))
                for file in self._reached(source)
            )
        except Unmodelled:
            return True

    def headers_of(self, source: str) -> set[str]:
        """The names in the #include lines of a source, and of the project's files that it may include."""
        headers: set[str] = set()
        with suppress(Unmodelled):
            for file in self._reached(source):
                headers.update(header for header, _ in _headers(file.blocks))
        return headers

    def find(self, includer: str, header: str, angled: bool) -> str | None:
        for directory in (*([] if angled else [os.path.dirname(includer)]), *self.directories):
            if (path := os.path.normpath(os.path.join(directory, header))) in self.names:
                return path
        fitting = [name for name in self.by_base[os.path.basename(header)] if f"/{name}".endswith(f"/{header}")]
        directories = {name: name.removesuffix(header).rstrip("/") or "." for name in fitting}
        if angled and _may_be_the_systems(header):  # `<math.h>` is not the project's `util/math.h`
            fitting = [name for name in fitting if os.path.basename(directories[name]) in ("include", "inc")]
        if not fitting:
            return None
        nearest = max(fitting, key=lambda name: (len(os.path.commonpath([name, includer])), -len(name)))
        self.directories.append(directories[nearest])
        return nearest

    def included_by(self, block: Block) -> set[str]:
        """Like `headers_of`, for the lines of one branch."""
        named = list(_headers([block]))
        found = filter(None, (self.find(block.file.name or "", *header) for header in named))
        return {header for header, _ in named}.union(*map(self.headers_of, found))


def _may_be_the_systems(header: str) -> bool:
    bare = "/" not in header and ("." not in header or header.startswith(("cuda", "cublas", "hip")))
    return bare or os.path.exists(f"/usr/include/{header}")


def _headers(blocks: Iterable[Block]) -> Iterator[tuple[str, bool]]:
    return ((header, angled) for _, header, angled in included(blocks))


def included(blocks: Iterable[Block]) -> Iterator[tuple[Directive, str, bool]]:
    """Each #include, with its header and whether that is in angle brackets."""
    for item in (item for block in blocks for item in block.items if not isinstance(item, list)):
        if item.kind == "include" and (found := re.match(r'"([^"]+)"|<([^>]+)>', item.text)):
            yield item, found[1] or found[2], not found[1]
