"""Run a compiler or linker whose flags may make it write beside the sources, as `-save-temps=cwd` does."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from everybuild.errors import Unavailable
from everybuild.model.places import BUILD, PROJECT, Places
from everybuild.sandbox import denied_paths, why_denied
from everybuild.store import Finished, Processes
from everybuild.store.checkout import mirrored

_MOST_RETRIES = 8


def run_compiler(
    processes: Processes, argv: Sequence[str], scratch: Path, cwd: str, env: Mapping[str, str], places: Places
) -> Finished:
    """After a denied write it runs again in a tree of links, in which that file can be made and is thrown away.

    Raises `Unavailable` if the write stays denied: that is no fault of the project's.
    """
    done = processes.run(argv, scratch, cwd=cwd, env=env)
    room: set[str] = set()
    for retry in range(_MOST_RETRIES + 1):
        if not (denied := _denied(done, scratch, cwd) if done.code and processes.sandbox.enabled else set()):
            break
        if denied <= room or retry == _MOST_RETRIES:
            raise Unavailable(why_denied(places.conceal_path(min(denied)).rpartition("}/")[2]))
        room |= denied
        prefix = f"{scratch}/links{retry}"
        for directory, children in mirrored([cwd, *map(os.path.dirname, room)]):
            os.makedirs(prefix + directory, exist_ok=True)
            for path in {child.path for child in children} - room:
                os.symlink(path, prefix + path)
        moved = places.also({name: prefix + p for name, p in places.paths.items() if name.startswith((PROJECT, BUILD))})
        words = [argv[0], *(moved.expand(places.conceal(word)) for word in argv[1:])]
        done = processes.run(words, scratch, cwd=prefix + cwd, env=env)
        done = replace(
            done, stdout=done.stdout.replace(os.fsencode(prefix), b""), stderr=done.stderr.replace(prefix, "")
        )
    return done


def _denied(done: Finished, scratch: Path, cwd: str) -> set[str]:
    """The same words tell of a file that cannot be read, and of a directory that does not exist."""
    paths = {os.path.normpath(os.path.join(cwd, path)) for path in denied_paths(done.stderr) if path}
    return {
        path
        for path in paths
        if not path.startswith(f"{scratch}/") and os.path.isdir(os.path.dirname(path))
        if os.access(path, os.R_OK) or not os.path.exists(path)
    }
