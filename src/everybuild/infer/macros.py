"""The macros that the source tests, and that only a user's flags can define."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain

from everybuild.buildsystems.conventions import SET_BY_OTHER_TOOLS, UNLIKELY_OPTION, VENDOR_MACRO, VENDORED
from everybuild.buildsystems.texts import other_languages_of, texts_of
from everybuild.infer.tree import Tree
from everybuild.preprocessor.scan import WORD, Block
from everybuild.space.language import KEYWORDS
from everybuild.space.roles import BUILT_IN_AXES

_DEFINED = re.compile(rb"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)")
_ONE_TEST = re.compile(r"(!?)\s*(?:defined)?[\s(]*(\w+)[\s)]*")
_RUNTIME = {"cuda": re.compile(r"cuda(?:_runtime\w*)?\.h"), "rocm": re.compile(r"hip/hip_runtime\w*\.h")}


@dataclass(frozen=True)
class Switch:
    """A macro that is only tested for being defined or true."""

    name: str
    origin: str
    is_borrowed: bool
    """It seems to be tested only in the code of other projects."""
    vendor: str
    """The vendor whose code it chooses, if it does that."""
    otherwise: str
    """The vendor whose code is compiled without it, if that is known."""


def switches_of(tree: Tree, taken: Collection[str]) -> list[Switch]:
    """Those of the files that the tree has followed, the likeliest to matter first."""
    blocks = [block for file in tree.files.values() for block in file.blocks]
    valued = {change.text for block in blocks for change in block.changes if change.kind == "define"}
    for file in tree.files.values():
        code = (line for line in file.lines if not re.match(r"\s*#(?!\s*define)", line))
        valued.update(WORD.findall(re.sub(r'"[^"\n]*"', "", "\n".join(code))))
    first: dict[str, str] = {}
    tests: Counter[str] = Counter()
    for block, guard in ((block, block.guard) for block in blocks if block.guard):
        text, file_name = re.sub(r"__has_\w+\s*\([^)]*\)", "", guard.text), block.file.name or ""
        valued.update(re.findall(r"(\w+)\s*(?:[-+*/<>=(]|!=)", text), re.findall(r"[-+*/<>=]\s*(\w+)", text))
        # A macro's argument may be the name of an attribute or of a feature, which nobody defines.
        valued.update(WORD.findall(" ".join(re.findall(r"\b(?!defined\b)\w+\s*\(([^()]*)", text))))
        for word in WORD.findall(text):
            first.setdefault(word, f"tested and never defined, at {file_name}:{guard.line}")
            tests[word] += tree.checkout.is_own(file_name) and not VENDORED.search(file_name)
    found = [name for name in first if name not in valued and name not in taken and _is_free(name)]
    if found:  # a file that is not GPU code may set one before it includes a header that both share
        texts = chain(texts_of(tree.checkout), other_languages_of(tree.checkout))
        defined = {name.decode() for _, text in texts for name in _DEFINED.findall(text)}
        found = [name for name in found if name not in defined]
    vendors = {name: vendor for name in found for vendor, named in VENDOR_MACRO.items() if named.search(name)}
    otherwise = {name: "cuda" for name, vendor in vendors.items() if vendor == "rocm"}
    for first_branch in (block for block in blocks if block.siblings[:1] == [block]):
        for name, vendor in _choice(tree, first_branch):
            vendors[name], otherwise[name] = vendor, next(other for other in _RUNTIME if other != vendor)
    found.sort(key=lambda name: (not tests[name], bool(UNLIKELY_OPTION.search(name)), -tests[name]))
    return [
        Switch(name, first[name], not tests[name], vendors.get(name, ""), otherwise.get(name, "")) for name in found
    ]


def _choice(tree: Tree, first: Block) -> Iterator[tuple[str, str]]:
    """The macros of a conditional whose branches include the runtimes of different vendors."""

    def vendors_of(branch: Block) -> list[str]:
        headers = tree.included_by(branch)
        return [vendor for vendor, runtime in _RUNTIME.items() if any(map(runtime.fullmatch, headers))]

    by_branch = {branch: vendors_of(branch) for branch in first.siblings} if first.siblings[1:] else {}
    if all([vendor] in by_branch.values() for vendor in _RUNTIME):
        for branch, vendors in by_branch.items():
            if branch.guard and len(vendors) == 1 and (test := _ONE_TEST.fullmatch(branch.guard.text)):
                is_negated = bool(test[1]) or branch.guard.kind.endswith("ndef")
                yield test[2], next(vendor for vendor in _RUNTIME if (vendor != vendors[0]) == is_negated)


def _is_free(name: str) -> bool:
    is_reserved = name.lower() in KEYWORDS or name in (*BUILT_IN_AXES, "NDEBUG") or SET_BY_OTHER_TOOLS.fullmatch(name)
    return name.isidentifier() and name.isascii() and not is_reserved
