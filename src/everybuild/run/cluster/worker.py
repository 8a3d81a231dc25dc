"""The code that runs on a worker. Each worker has its own cache of files and results, which no other needs."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from everybuild.errors import EverybuildError, Stopped, Unavailable
from everybuild.model import Events, Outcome, Phase
from everybuild.model.places import Places
from everybuild.run.builder import Builder, unchecked_by
from everybuild.run.cluster.messages import CLIENT, Manifest, Order, Terms, WorkerReply, release
from everybuild.run.cluster.snapshot import is_of_the_machine
from everybuild.run.inputs import Observer
from everybuild.sandbox import Sandbox
from everybuild.space import ToolchainId
from everybuild.store import Damaged, Files, Processes, Store, digest_of
from everybuild.toolchains import Toolbox
from everybuild.toolchains.services import Services

_RUNS_KEPT = 16
"""The number of runs is limited, because a client that is killed never says that its run is over."""

_runs: dict[str, "_WorkerRun"] = {}
_over: deque[str] = deque(maxlen=_RUNS_KEPT)
_guard = threading.Lock()
_store = cache(Store)


def perform(wanted_release: str, orders: bytes) -> bytes:
    """The task that Dask runs. Every release must keep this signature, so that it can refuse another's orders.

    It stops after the first order that needs a tool. Otherwise the rest would wait here while other threads are idle.
    """
    from distributed import get_worker

    worker, replies = get_worker(), []
    if wanted_release != release():
        raise EverybuildError(mismatch(worker.address, release(), wanted_release))
    for order in msgspec.msgpack.decode(orders, type=list[Order]):
        try:
            replies.append(_run_for(order.terms, worker.state.nthreads).perform(order, worker.address))
        except Damaged:
            replies.append(WorkerReply(worker.address))
        except (Unavailable, EverybuildError, OSError, Stopped) as error:
            replies.append(WorkerReply(worker.address, unchecked_by(error)))
        if not replies[-1].was_quick:
            break
    return msgspec.msgpack.encode(replies)


def mismatch(worker: str, its: str, ours: str) -> str:
    return f"the worker {worker} has everybuild {its}, and this machine {ours}: install the same on both"


async def missing(digests: Sequence[str]) -> list[str]:
    return await asyncio.to_thread(lambda: [digest for digest in digests if not _store().has_blob(digest)])


async def receive(blobs: Sequence[bytes]) -> None:
    await asyncio.to_thread(lambda: list(map(_store().add_blob, blobs)))


def finish(run: str) -> None:
    """End a run. Dask cannot stop a task that has started, so this stops its tools."""
    if run not in _over:
        _over.append(run)
    if worker_run := _runs.pop(run, None):
        worker_run.toolbox.processes.stop()


def compilers_of(toolbox: Toolbox, toolkit: ToolchainId) -> str:
    toolchain, identities = toolbox.toolchain(toolkit), toolbox.identities
    return identities.of_toolchain(toolchain) + identities.of_tool(toolchain.cxx, toolbox.env(toolchain))


def _run_for(terms: Terms, threads: int) -> "_WorkerRun":
    with _guard:
        _runs[terms.run] = worker_run = _runs.get(terms.run) or _WorkerRun(terms, threads)
        if len(_runs) > _RUNS_KEPT:
            del _runs[next(iter(_runs))]
    if terms.run in _over:
        finish(terms.run)
    return worker_run


class _WorkerServices(Services):
    def __init__(self, prefix: str, root: str, toolbox: Toolbox, libraries: Sequence[str]) -> None:
        super().__init__(Path(prefix + root), toolbox, Events())
        self._prefix = prefix
        self._provide = cache(lambda toolkit: toolbox.provide(toolkit, libraries))

    def tool_places(self, toolkit: ToolchainId) -> Places:
        self._provide(toolkit.toolkit)
        return super().tool_places(toolkit).also({CLIENT: self._prefix})


class _WorkerRun:
    """The files and tools of one run."""

    def __init__(self, terms: Terms, threads: int) -> None:
        self.store = Store(forget=terms.forget)
        manifest = msgspec.msgpack.decode(self.store.blob(terms.manifest), type=Manifest)
        prefix = str(self.store.home / "trees" / terms.manifest)
        _lay_out(manifest, prefix, self.store)
        env = {name: value.replace(CLIENT, prefix) for name, value in terms.env.items()}
        files, processes = Files(self.store), Processes(threads, terms.timeout, Sandbox(terms.sandbox, terms.offline))
        processes.sandbox.require()
        self.toolbox = Toolbox(files, processes, Events(), offline=terms.offline, env=env)
        own = {name: value for name, value in self.toolbox.tool_env.items() if is_of_the_machine(name)}
        self.toolbox.tool_env = own | env
        self.services = _WorkerServices(prefix, manifest.root, self.toolbox, terms.libraries)
        self.observer = Observer(files)

    def perform(self, order: Order, worker: str) -> WorkerReply:
        """Raises `Damaged` if a blob must be sent first."""
        job, command = order.job, order.job.command
        places = self.services.places(command)
        for digest in order.given.values():
            self.store.blob(digest)
        if absent := [path for path in order.expected if not os.path.isfile(places.expand(path))]:
            raise Unavailable(f"a worker is missing {absent[0]}, which the command names: install it on every worker")
        if os.path.isabs(tool := command.argv[0]) and not os.path.exists(tool):
            job = replace(job, command=replace(command, argv=(os.path.basename(tool), *command.argv[1:])))
        builder = Builder(self.services, self.observer)
        outcome = builder.outcome(job, [Outcome("built", products=order.given)])
        failures = tuple(
            replace(failure, output=failure.output.replace(CLIENT, ""), cwd=failure.cwd.removeprefix(CLIENT))
            for failure in outcome.failures
        )
        # The client finds the line of an assembler's error by looking into its input.
        wanted = {digest for f in failures if f.phase == Phase.ASSEMBLE for digest in f.inputs.values()}
        wanted |= {*outcome.products.values()} - {*order.given.values()} if order.terms.linking else set()
        blobs = list(map(self.store.blob, wanted))
        tools = compilers_of(self.toolbox, command.toolkit)
        outcome = replace(outcome, failures=failures)
        return WorkerReply(worker, outcome, blobs, builder.steps.runs, builder.steps.hits, tools)


def _lay_out(manifest: Manifest, prefix: str, store: Store) -> None:
    """Create or repair the client's files. Workers may share a cache, so a correct file is never replaced."""
    if not all(map(store.has_blob, manifest.files.values())):
        raise Damaged(prefix)
    store.layout.folder(Path(prefix))
    with FileLock(f"{prefix}/.lock"):
        for directory in manifest.directories:
            store.layout.folder(Path(prefix + directory))
        for name, digest in manifest.files.items():
            path = Path(prefix + name)
            if not path.is_file() or digest_of(path.read_bytes()) != digest:
                store.layout.write(path, store.blob(digest))
        for name, real in manifest.links.items():
            store.layout.folder(Path(prefix + name).parent)
            with suppress(FileExistsError):  # as with `a/../b`, which is the file itself
                os.symlink(prefix + real, prefix + name)
