"""Where, on this machine, the things lie that a command names."""

import threading
from pathlib import Path

from everybuild.model import Command
from everybuild.model.places import BUILD, PROJECT, Places
from everybuild.store.trees import IN_SOURCE, laid_out
from everybuild.toolchains.toolbox import Toolbox


class Site:
    def __init__(self, root: Path, toolbox: Toolbox) -> None:
        self.root, self.toolbox = root, toolbox
        self._places: dict[tuple[str, str], Places] = {}
        self._guard = threading.Lock()

    def tool_places(self, toolkit: str) -> Places:
        return Places({PROJECT: str(self.root), **self.toolbox.paths(self.toolbox.toolchain(toolkit))})

    def places(self, command: Command) -> Places:
        with self._guard:
            if (command.toolkit, command.tree) not in self._places:
                self._places[command.toolkit, command.tree] = self._with_tree(command)
            return self._places[command.toolkit, command.tree]

    def _with_tree(self, command: Command) -> Places:
        places, store = self.tool_places(command.toolkit), self.toolbox.files.store
        if not command.tree:
            return places
        folder = laid_out(store, command.tree, places)
        if (folder / IN_SOURCE).is_dir():
            places = places.also({PROJECT: str(folder / IN_SOURCE)})
        return places.also({BUILD: str(folder)})
