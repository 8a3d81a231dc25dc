"""The shared objects that every stage of a run is given."""

import os
import re
import threading
from pathlib import Path

from everybuild.model import Command, Events
from everybuild.model.places import CUDA_CLANG, PROJECT, Places
from everybuild.space import ToolchainId
from everybuild.store.checkout import Checkout
from everybuild.store.trees import laid_out
from everybuild.toolchains.cuda_clang import CudaClang
from everybuild.toolchains.toolbox import Toolbox

_ABOVE = re.compile(rf"{re.escape(PROJECT)}(?:/\.\.)+(?:/[^/,\0]+)?")


class Services:
    """The cache, the processes and the tools of a run, and the paths that a command's placeholders stand for."""

    def __init__(self, root: Path, toolbox: Toolbox, events: Events) -> None:
        self.root, self.toolbox, self.events = root, toolbox, events
        self.store, self.processes = toolbox.files.store, toolbox.processes
        self.checkout = Checkout(root, self.store.home)
        self._places: dict[tuple[ToolchainId, str], Places] = {}
        self._guard = threading.Lock()

    def tool_places(self, toolkit: ToolchainId) -> Places:
        return Places({PROJECT: str(self.root), **self.toolbox.paths(self.toolbox.toolchain(toolkit))})

    def cuda_clang(self, toolkit: ToolchainId) -> CudaClang:
        return self.toolbox.cuda_clangs.provide(self.toolbox.toolchain(toolkit).installation)

    def places(self, command: Command) -> Places:
        if command.argv[0] == CUDA_CLANG:
            self.cuda_clang(command.toolkit)
        with self._guard:
            if (key := (command.toolkit, command.tree)) not in self._places:
                places, store = self.tool_places(command.toolkit), self.store
                self._places[key] = laid_out(store, command.tree, places, self.checkout) if command.tree else places
            return self._places[key]

    def originals(self, command: Command) -> Places:
        """The user's own directories that a command names. gcc gives a system header's path with its links resolved."""
        names = {PROJECT, *_ABOVE.findall("\0".join(command.argv))}
        return Places({name: os.path.realpath(name.replace(PROJECT, str(self.root))) for name in names})
