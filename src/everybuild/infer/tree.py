"""Follow the #include lines of some sources through the project, whatever their conditions."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from everybuild.buildsystems.conventions import FOREIGN_MACRO, VENDOR_MACRO, VENDORED
from everybuild.infer.files import GPU_SUFFIXES, texts_of
from everybuild.preprocessor.limits import Unmodelled
from everybuild.preprocessor.scan import WORD, SourceFile
from everybuild.preprocessor.search import SourceFiles
from everybuild.space.language import KEYWORDS
from everybuild.space.roles import BUILT_IN_AXES
from everybuild.store.checkout import Checkout

_DEVICE_WORDS = frozenset({"__global__", "__device__"})
_OF_A_TOOLKIT = re.compile(r"(?:hip|roc|cu[a-z]*|thrust|ATen|torch|c10)[\w-]*/|(?:cu|hip|roc|nv|nccl|rccl)\w*\.h")
_MOST_SWITCHES = 32
_DEFINED = re.compile(rb"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)")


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
        pending, included = list(reversed(sources)), set[str]()
        while pending:
            if (name := pending.pop()) not in self.files:
                try:
                    self.files[name] = self.library.file(str(self.root / name))
                except Unmodelled:
                    continue
                found = list(filter(None, (self.find(name, *header) for header in _headers(self.files[name]))))
                included.update(other for other in found if other != name)
                pending += found
        return included

    def has_gpu_code(self, source: str) -> bool:
        """Whether a source has GPU code or uses a toolkit. Its compiler does not tell: hipcc is given all C++."""
        pending, met = [source], {source}
        while pending:
            try:
                file = self.library.file(str(self.root / (name := pending.pop())))
            except Unmodelled:
                return True
            headers = list(_headers(file))
            if not _DEVICE_WORDS.isdisjoint(file.words) or any(_OF_A_TOOLKIT.match(header) for header, _ in headers):
                return True
            found = {self.find(name, *header) or name for header in headers} - met
            met |= found
            pending += sorted(found)
        return source.endswith(GPU_SUFFIXES)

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

    @cached_property
    def words(self) -> frozenset[str]:
        """The identifiers in all files that were followed, directives included."""
        return frozenset(word for file in self.files.values() for word in WORD.findall("\n".join(file.lines)))

    def switches(self, taken: Collection[str]) -> tuple[dict[str, str], list[str]]:
        """The macros that are only tested for being defined or true, with the first test of each; and notes."""
        blocks = [block for file in self.files.values() for block in file.blocks]
        valued = {change.text for block in blocks for change in block.changes if change.kind == "define"}
        for file in self.files.values():
            code = (line for line in file.lines if not re.match(r"\s*#(?!\s*define)", line))
            valued.update(WORD.findall(re.sub(r'"[^"\n]*"', "", "\n".join(code))))
        first: dict[str, str] = {}
        tests: Counter[str] = Counter()
        for block in blocks:
            if block.guard:
                text = re.sub(r"__has_\w+\s*\([^)]*\)", "", block.guard.text)
                valued.update(re.findall(r"(\w+)\s*(?:[-+*/<>=(]|!=)", text), re.findall(r"[-+*/<>=]\s*(\w+)", text))
                if VENDORED.search(block.file.name or ""):
                    continue
                for word in WORD.findall(text):
                    first.setdefault(word, f"tested and never defined, at {block.file.name}:{block.guard.line}")
                    tests[word] += 1
        found = [name for name, _ in tests.most_common() if name not in valued and name not in taken and _is_own(name)]
        if found:  # a file that is not GPU code may set one before it includes a header that both share
            texts = (text for _, text in texts_of(self.checkout))
            defined = {name.decode() for text in texts for name in _DEFINED.findall(text)}
            found = [name for name in found if name not in defined]
        # Which vendor's code is wanted is not a free choice: the toolkit decides it.
        of_vendor = sorted(filter(VENDOR_MACRO.search, found))
        found = [name for name in found if name not in of_vendor]
        notes = [f"left undefined, since they choose a vendor: {', '.join(of_vendor)}"] if of_vendor else []
        if rest := sorted(found[_MOST_SWITCHES:]):
            notes.append(f"left undefined, as the least tested of {len(found)} switches: {', '.join(rest)}")
        return {name: first[name] for name in sorted(found[:_MOST_SWITCHES])}, notes


def _is_own(name: str) -> bool:
    is_free = name.lower() not in KEYWORDS and name not in (*BUILT_IN_AXES, "NDEBUG")
    return name.isidentifier() and name.isascii() and is_free and not FOREIGN_MACRO.match(name)


def _may_be_the_systems(header: str) -> bool:
    bare = "/" not in header and ("." not in header or header.startswith(("cuda", "cublas", "hip")))
    return bare or os.path.exists(f"/usr/include/{header}")


def _headers(file: SourceFile) -> Iterator[tuple[str, bool]]:
    for item in (item for block in file.blocks for item in block.items if not isinstance(item, list)):
        if item.kind == "include" and (found := re.match(r'"([^"]+)"|<([^>]+)>', item.text)):
            yield found[1] or found[2], not found[1]
