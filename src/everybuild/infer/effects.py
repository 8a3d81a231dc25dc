"""Whether a change of the build's options makes a difference to its GPU code."""

import os
import re
from collections.abc import Sequence
from functools import cache

from everybuild.buildsystems.backend import Configured, Edge
from everybuild.buildsystems.gpu import GPU_SUFFIXES, is_gpu, source_name
from everybuild.infer.tree import Tree
from everybuild.store import Store
from everybuild.store.trees import tree_files

_STATIC = (".a", ".o")
_INCLUDED = re.compile(r'include\s*[<"]([^<>"\n]+)')


class Effects:
    """Compares configures by the targets that have GPU code: their compiles, their links, and what those include."""

    def __init__(self, tree: Tree, store: Store) -> None:
        self.tree, self.store = tree, store
        self.is_gpu_file = cache(self._is_gpu_file)

    def _is_gpu_file(self, edge: Edge) -> bool:
        """A generated source is assumed to have GPU code."""
        name = source_name(edge)
        return name.endswith(GPU_SUFFIXES) or (
            is_gpu(edge) and (name not in self.tree.names or self.tree.has_gpu_code(name))
        )

    def differ(self, before: Configured, after: Configured) -> bool:
        if (before.edges, before.tree) == (after.edges, after.tree):
            return False
        edges = self._with_gpu_code(before)
        return edges != self._with_gpu_code(after) or self._reads_other_text(
            edges, after.public.headers, before.tree, after.tree
        )

    def _with_gpu_code(self, configured: Configured) -> set[Edge]:
        """The edges of those targets. A shared library keeps its code to itself, and an archive passes it on."""
        origins = {edge.origin for edge in configured.edges if edge.origin and self.is_gpu_file(edge)}
        holding: set[str] = set()
        for edge in configured.edges:
            takes_some = any(name in holding for name in edge.inputs if name.endswith(_STATIC))
            if takes_some or edge.origin in origins or self.is_gpu_file(edge):
                holding.add(edge.name)
        for edge in reversed(configured.edges):
            if edge.name in holding:
                holding.update(name for name in edge.inputs if name.endswith(_STATIC))
        return {edge for edge in configured.edges if edge.name in holding}

    def _reads_other_text(self, edges: set[Edge], public: Sequence[str], *trees: str) -> bool:
        old, new = (tree_files(self.store, tree) if tree else {} for tree in trees)
        changed = {os.path.basename(name) for name, _ in old.items() ^ new.items()}
        if not changed:
            return False
        sources = {*filter(None, map(source_name, edges)), *public}
        named = sources.union(*{edge.argv for edge in edges}, *map(self.tree.headers_of, sources & self.tree.names))
        read, pending = set[str](), {os.path.basename(name) for name in named}
        while pending:  # one generated file may include another
            read |= pending
            digests = (digest for name, digest in new.items() if os.path.basename(name) in pending)
            texts = [self.store.blob(digest).decode("latin-1") for digest in digests]
            pending = {os.path.basename(name) for text in texts for name in _INCLUDED.findall(text)} - read
        return not changed.isdisjoint(read)
