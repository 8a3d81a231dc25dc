"""Run one process, unless the cache has seen this tool with this input."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from everybuild.errors import Unavailable
from everybuild.model.places import WORK, Places
from everybuild.run.inputs import Inputs, Observer
from everybuild.store import Files, Finished, Processes, key_of
from everybuild.store.files import signature
from everybuild.toolchains.side_files import run_compiler

_VERSIONS_KEPT = 8


class Result(Struct, frozen=True):
    """The cached result of one process. `products` maps file names to blob hashes."""

    code: int
    output: str
    products: dict[str, str]
    inputs: Inputs
    seconds: float


@dataclass(frozen=True)
class Seen:
    """What a process read, and the products that are not files in its work directory."""

    inputs: Inputs = field(default_factory=Inputs)
    products: Mapping[str, str] = field(default_factory=dict)
    output: str | None = None


@dataclass(frozen=True)
class Step:
    """One process to run, with everything that its cache key needs."""

    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str]
    places: Places
    ingredients: Mapping[str, object]
    """Everything that affects its result, besides `given` and the files that it reads."""
    given: Mapping[str, str]
    """The blobs to put in its work directory, by name."""
    look: Callable[[Finished, Places], Seen]
    keeps: Callable[[str], bool]
    """Which of the files that it makes are needed later."""
    counted: bool = True


class Steps:
    """Runs steps through the cache, and counts runs and cache hits."""

    def __init__(self, files: Files, processes: Processes, observer: Observer | None = None) -> None:
        self.store, self.processes = files.store, processes
        self.observer = observer or Observer(files)
        self.runs = self.hits = 0
        self._counting = threading.Lock()

    def result(self, step: Step) -> Result:
        key = key_of(**step.ingredients, given=sorted(step.given.items()), cwd=step.cwd)
        with self.store.exclusive(key):
            self.processes.raise_if_stopped()
            known = self.store.get("results", key, list[Result]) or []
            for result in known:
                if self._is_valid(result, step):
                    self.count(hits=step.counted)
                    return result
            result = self._run(step)
            self.store.put("results", key, [result, *known[: _VERSIONS_KEPT - 1]])
            return result

    def count(self, runs: int = 0, hits: int = 0) -> None:
        with self._counting:
            self.runs += runs
            self.hits += hits

    def _is_valid(self, result: Result, step: Step) -> bool:
        kept = all(self.store.has_blob(digest) for name, digest in result.products.items() if step.keeps(name))
        return kept and self.observer.unchanged(result.inputs, step.places, step.places.expand(step.cwd))

    def _run(self, step: Step) -> Result:
        with self.store.scratch() as scratch:
            work, temporary = scratch / "w", scratch / "t"
            work.mkdir()
            temporary.mkdir()
            for name, digest in step.given.items():
                (work / name).parent.mkdir(parents=True, exist_ok=True)
                (work / name).write_bytes(self.store.blob(digest))
            places = step.places.also({WORK: str(work)})
            cwd = places.expand(step.cwd)
            # NVIDIA's tools copy the names of their files into what they write, so those stay relative.
            argv = [places.expand(word.replace(f"{WORK}/", "") if step.cwd == WORK else word) for word in step.argv]
            started = time.time_ns()
            done = run_compiler(self.processes, argv, scratch, cwd, {**step.env, "TMPDIR": str(temporary)}, places)
            self.count(runs=step.counted)
            seen = step.look(done, places)
            _require_unchanged(seen.inputs, places, cwd, started)
            products = dict(seen.products) | ({} if done.code else self._products(work, step))
            output = places.conceal(done.text if seen.output is None else seen.output)
            return Result(done.code, output if done.code else "", products, seen.inputs, done.seconds)

    def _products(self, work: Path, step: Step) -> dict[str, str]:
        made = {str(path.relative_to(work)): path for path in work.rglob("*") if path.is_file()}
        wanted = [name for name in made if name not in step.given and step.keeps(name)]
        return {name: self.store.add_blob(made[name].read_bytes()) for name in wanted}


def _require_unchanged(inputs: Inputs, places: Places, cwd: str, started: int) -> None:
    """Raise if an input changed while the tool ran. Hashes are taken afterwards, so they would be wrong."""
    for path in inputs.files:
        now = signature(os.path.join(cwd, places.expand(path)))
        # Installing a toolchain links its files, which moves their change time but not their modification time.
        if now and started < now[2] <= time.time_ns():
            raise Unavailable(f"{path.rpartition('}/')[2]} changed while it was being compiled: run again")
