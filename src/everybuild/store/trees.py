"""Folders of generated files, stored by hash and laid out again where they are needed."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from everybuild.model.places import BUILD, PROJECT, Places
from everybuild.store.cache import Damaged, Store, key_of
from everybuild.store.folders import entries

_LINK = b"\x01symbolic link to "
IN_SOURCE = ".in-source"
"""The folder of a tree that holds what configuring wrote among the project's own files."""


def add_tree(store: Store, files: Mapping[str, Path], places: Places) -> str:
    """Store files by their names in the tree. Paths of this machine in their text are replaced by names."""
    blobs = {}
    for name, path in sorted(files.items()):
        data = _LINK + os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
        if b"\0" not in data:
            data = os.fsencode(places.conceal(os.fsdecode(data)))
        blobs[name] = store.add_blob(data)
    return store.add_blob(msgspec.msgpack.encode(blobs))


def tree_files(store: Store, tree: str) -> dict[str, str]:
    return msgspec.msgpack.decode(store.blob(tree), type=dict[str, str])


def is_whole(store: Store, tree: str) -> bool:
    try:
        for digest in tree_files(store, tree).values() if tree else ():
            store.blob(digest)
    except Damaged:
        return False
    return True


def laid_out(store: Store, tree: str, places: Places) -> Path:
    """A folder with the tree's files. One that is there already is mended, since the cache may have been damaged."""
    folder = store.home / "trees" / key_of(tree=tree, places=sorted(places.paths.items()))
    store.layout.folder(folder)
    places = places.also({BUILD: str(folder)})
    files = tree_files(store, tree)
    for name, digest in files.items():
        data = store.blob(digest)
        if b"\0" not in data:
            data = os.fsencode(places.expand(os.fsdecode(data)))
        if data.startswith(_LINK):
            store.layout.link(folder / name, os.fsdecode(data.removeprefix(_LINK)))
        else:
            store.layout.file(folder / name, data)
    if own := {name.removeprefix(f"{IN_SOURCE}/") for name in files if name.startswith(f"{IN_SOURCE}/")}:
        _fill_with_links(store, folder / IN_SOURCE, Path(places.paths[PROJECT]), own)
    return folder


def _fill_with_links(store: Store, folder: Path, root: Path, own: Collection[str]) -> None:
    """Make `folder` look like `root`, wherever it has no file of its own."""
    parents = {str(parent) for name in own for parent in Path(name).parents}
    taken = set(own)
    for name, entered in entries(root, store.home):
        if name in taken or os.path.dirname(name) in taken:
            taken.add(name)
        elif entered:
            if (folder / name).is_symlink():
                store.layout.remove(folder / name)
            store.layout.folder(folder / name)
        elif name not in parents:
            store.layout.link(folder / name, str(root / name))
