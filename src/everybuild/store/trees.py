"""Directories of generated files, stored by hash and laid out again where they are needed."""

import os
import re
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

import msgspec

from everybuild.model.places import BUILD, C_LIKE, Places, project_at
from everybuild.store.cache import Damaged, Store, key_of
from everybuild.store.checkout import Checkout, mirrored

_LINK = b"\x01symbolic link to "
_READ_BY_COMPILERS = re.compile(rf"{C_LIKE.pattern}|\.(?:[ao]|so[.\d]*|lds?|map)$")
IN_SOURCE = ".in-source"
"""The directory of a tree that holds what configuring wrote among the project's own files, or above them."""


def add_tree(store: Store, files: Mapping[str, Path], places: Places) -> str:
    """Store files by their names in the tree. Paths of this machine in their text are replaced by names."""
    blobs = {}
    for name, path in sorted(files.items()):
        data = _LINK + os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
        if b"\0" not in data:
            data = os.fsencode(places.conceal(os.fsdecode(data)))
        blobs[name] = store.add_blob(data)
    return store.add_blob(msgspec.msgpack.encode(blobs))


def tree_of_texts(store: Store, texts: Mapping[str, str]) -> str:
    blobs = {name: store.add_blob(os.fsencode(text)) for name, text in sorted(texts.items())}
    return store.add_blob(msgspec.msgpack.encode(blobs))


def tree_files(store: Store, tree: str) -> dict[str, str]:
    return msgspec.msgpack.decode(store.blob(tree), type=dict[str, str])


def joined_trees(store: Store, trees: Sequence[str]) -> str:
    if not trees[1:]:
        return "".join(trees)
    files = {name: digest for tree in trees for name, digest in tree_files(store, tree).items()}
    return store.add_blob(msgspec.msgpack.encode(dict(sorted(files.items()))))


def is_whole(store: Store, tree: str) -> bool:
    try:
        for digest in tree_files(store, tree).values() if tree else ():
            store.blob(digest)
    except Damaged:
        return False
    return True


def laid_out(store: Store, tree: str, places: Places, checkout: Checkout) -> Places:
    """The places of a directory with the tree's files. One that is there already is repaired, in case of damage.

    If some of the files lie among the sources, the project's place is a tree of links with those files in it.
    """
    folder = store.home / "trees" / key_of(tree=tree, places=sorted(places.paths.items()))
    store.layout.folder(folder)
    places, prefix = places.also({BUILD: str(folder)}), str(folder / IN_SOURCE)
    files = tree_files(store, tree)
    own = {name: checkout.path(name.partition("/")[2]) for name in files if name.startswith(f"{IN_SOURCE}/")}
    if own:
        _fill_with_links(store, prefix, checkout, set(own.values()))
        places = places.also(project_at(f"{prefix}{checkout.root}", prefix))
    for name, digest in files.items():
        if not files.keys().isdisjoint(map(str, Path(name).parents)):
            continue  # it lies behind a generated link, which may lead to the user's files
        path, data = Path(prefix + own[name]) if name in own else folder / name, store.blob(digest)
        if b"\0" not in data:
            data = os.fsencode(places.expand(os.fsdecode(data)))
        if data.startswith(_LINK):
            store.layout.link(path, os.fsdecode(data.removeprefix(_LINK)))
        else:
            store.layout.file(path, data)
    return places


def _fill_with_links(store: Store, prefix: str, checkout: Checkout, own: Set[str]) -> None:
    """Mirror the user's files below `prefix`, leaving room for the generated ones."""
    near = {*checkout.own, *checkout.above, *map(os.path.dirname, own)}
    for directory, children in mirrored(near):
        if not own.isdisjoint(map(str, (Path(directory), *Path(directory).parents))):
            continue  # the scripts put a link in its place
        if (here := Path(prefix + directory)).is_symlink():
            store.layout.remove(here)
        store.layout.folder(here)
        for child in children:
            is_wanted = directory in near or child.is_dir() or _READ_BY_COMPILERS.search(child.name)
            if is_wanted and child.path not in own and child.path != str(store.home):
                target = checkout.target(child.path, prefix) if child.is_symlink() else child.path
                store.layout.link(here / child.name, target)
