"""What became of each translation unit, and of each GPU file that no configuration compiles."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from operator import or_
from pathlib import Path

from everybuild.buildsystems import ROOT_FILES
from everybuild.buildsystems.gpu import GPU_SUFFIXES
from everybuild.buildsystems.texts import SOURCE, texts_of
from everybuild.changes.revision import ignored_by_git
from everybuild.ledger.entries import NOT_ASKED, Entry, Run
from everybuild.ledger.gaps import setting
from everybuild.ledger.regions import entry_of
from everybuild.ledger.units import Reach
from everybuild.model import Target, Unchecked
from everybuild.preprocessor.scan import Block
from everybuild.settings.globs import matches
from everybuild.space import TOOLKIT

_VENDOR_OF = {".cu": "cuda", ".hip": "rocm"}
_MANY = 4
"""So many such files in one directory are accepted by one pattern."""


def compiled_files(run: Run, units: Mapping[Target, Reach], blocks: Mapping[Block, Reach]) -> dict[str, Entry]:
    """The source of each unit, and the GPU files that those include. A user's file stands for its public headers."""
    by_name: dict[str, list[Reach]] = {}
    for unit, reach in units.items():
        for name in unit.user.headers if unit.user else [os.path.normpath(unit.label)]:
            by_name.setdefault(name, []).append(reach)
    entries = {name: entry_of(run, reduce(or_, reaches)) for name, reaches in by_name.items()}
    entries |= {os.path.normpath(u.label): Entry("excluded", "the settings ignore it") for u in units if not u.checked}
    for block, reach in blocks.items():
        if not block.parent and (name := block.file.name or "").endswith(GPU_SUFFIXES):
            entries.setdefault(name, entry_of(run, reach, block))
    return entries


class Unbuilt:
    """The project's GPU files that no configuration compiles. One is excluded only for a reason that can be shown."""

    def __init__(self, run: Run, compiled: Mapping[str, Entry]) -> None:
        self.run, self.project, self.settings = run, run.evidence.project, run.inference.settings
        self.checkout, self.compiled = run.inference.tree.checkout, compiled
        sources = run.evidence.preprocessed.unit_sources.values()
        self._read = {file for source in sources for file in source.own_files}
        names = {name for name in run.inference.tree.names if name.endswith(GPU_SUFFIXES)}
        self.names = sorted(names - compiled.keys())
        self.entries = {name: self._entry(name) for name in self.names}

    def unchecked(self) -> Iterator[Unchecked]:
        names = [name for name, entry in self.entries.items() if entry.state == "unchecked"]
        patterns = {name: os.path.join(glob.escape(os.path.dirname(name)), f"*{Path(name).suffix}") for name in names}
        usable = {p for p in set(patterns.values()) if [*patterns.values()].count(p) >= _MANY}
        usable = {pattern for pattern in usable if not any(matches(name, [pattern]) for name in self.compiled)}
        for name, pattern in patterns.items():
            accept = setting("ignore", pattern if pattern in usable else glob.escape(name))
            yield Unchecked(name, self.entries[name].why, accept=accept)

    def _entry(self, name: str) -> Entry:
        if why := self._by_the_user(name) or self._by_the_project(name):
            return Entry("excluded", why)
        advice = own_build(self.checkout.root, self.checkout.root / name, self.project.build_files)
        return Entry("unchecked", f"no configuration compiles it{advice and '; '}{advice}")

    def _by_the_user(self, name: str) -> str:
        asked, path, space = self.run.asked, self.project.root / name, self.project.space
        if matches(name, self.settings.build.ignore):
            return "the settings ignore it"
        if self.settings.build.sources is not None and not self.run.inference.has_found_sources:
            return "it is not among the `sources` of the settings"
        if asked.paths and not any(map(path.is_relative_to, asked.paths)):
            return NOT_ASKED
        if asked.changed is not None and str(path) not in asked.changed:
            return NOT_ASKED
        vendor = _VENDOR_OF[path.suffix]
        if all(space.toolkits[at].platform != vendor for at in space.values_in(space.universe, TOOLKIT)):
            return f"the space has no {vendor} toolkit"
        return ""

    def _by_the_project(self, name: str) -> str:
        if not self.checkout.is_own(name):
            return "it lies in a submodule or another clone, and no target names it"
        if name in self._ignored_by_git:
            return "git ignores it, and no target names it"
        if os.path.basename(name) in self._included:
            return "it is only included, and no configuration compiles that #include"
        configures = self.run.inference.configures
        is_known = name in self.project.known_sources or (configures and name in configures.built_by_default)
        is_listed = not self.settings.is_open and os.path.basename(name) in self._in_build_files
        if (is_known and self.run.asked.is_narrowed) or (is_listed and not self.project.gaps):
            return "only configurations outside the space build it"
        return ""

    @cached_property
    def _ignored_by_git(self) -> set[str]:
        """Such a file was fetched or generated."""
        return ignored_by_git(self.checkout.root, self.names)

    @cached_property
    def _included(self) -> set[str]:
        items = (item for file in self._read for block in file.blocks for item in block.items)
        named = (item.text for item in items if not isinstance(item, list) and item.kind == "include")
        return {os.path.basename(text.strip('"<>')) for text in named}

    @cached_property
    def _in_build_files(self) -> set[str]:
        """The GPU files that the build names, in a directory without a build of its own."""
        root, used = self.checkout.root, self.project.build_files
        texts = ((name, text) for name, text in texts_of(self.checkout) if not SOURCE.search(name))
        code = (re.sub(rb"#.*", b"", text) for name, text in texts if not own_build(root, root / name, used))
        stems = (re.findall(r"([\w.+-]+)\.(?:cu|hip|o)\b", text.decode("latin-1")) for text in code)
        return {stem + suffix for found in stems for stem in found for suffix in GPU_SUFFIXES}


def own_build(root: Path, path: Path, used: Sequence[str]) -> str:
    """Advice for the user, if the path lies below a build file that the project's build does not use."""
    for folder in (up.relative_to(root) for up in path.parents if up != root and up.is_relative_to(root)):
        files = [folder / name for name in ROOT_FILES if (root / folder / name).is_file()]
        if files and not any(str(file) in used for file in files) and _stands_alone(root / files[0]):
            return f"{folder} has a {files[0].name} of its own: run `everybuild check` in that directory"
    return ""


def _stands_alone(file: Path) -> bool:
    return file.name != "CMakeLists.txt" or re.search(rb"(?im)^\s*project\s*\(", file.read_bytes()) is not None
