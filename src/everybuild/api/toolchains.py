"""The toolchains that the machine has, and those that everybuild installs."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from everybuild.errors import EverybuildError, Unavailable, suggestion
from everybuild.model import Events
from everybuild.sandbox import Sandbox
from everybuild.space import ToolchainId, names
from everybuild.store import Files, Processes, Store
from everybuild.toolchains import Toolbox
from everybuild.toolchains.home import lacks
from everybuild.toolchains.hosts import Host
from everybuild.toolchains.libraries import LIBRARIES, installable
from everybuild.toolchains.supply import known_packages
from everybuild.toolchains.toolbox import PROGRAMS


class Tool(Struct, frozen=True):
    """A toolkit or program that the machine has, or that everybuild has installed."""

    name: str
    origin: str
    """`machine` or `installed`."""
    path: str
    archs: tuple[str, ...] = ()


def _toolbox(events: Events, offline: bool) -> Toolbox:
    """No project has a say in what these commands run, so they work also where there is no sandbox."""
    return Toolbox(Files(Store()), Processes(sandbox=Sandbox(enabled=False)), events, offline=offline, env={})


def list_tools(events: Events) -> list[Tool]:
    toolbox = _toolbox(events, offline=True)
    tools = [
        Tool(str(key), "machine", found.compiler, found.archs) for key, found in sorted(toolbox.on_machine.items())
    ]
    for name in toolbox.installer.installed():
        try:
            archs = toolbox.install(ToolchainId.named(name)).archs if names.toolkit_key(name) else ()
        except Unavailable:
            archs = ()
        tools.append(Tool(name, "installed", str(toolbox.installer.home / name), archs))
    return tools


def install_tools(words: Sequence[str], events: Events, offline: bool) -> list[str]:
    """Install the named tools, and say where each one is. Raises `Unavailable`."""
    toolbox, said = _toolbox(events, offline), []
    for word in map(str.lower, words):
        (toolkit, _, package), (name, _, version) = word.partition("+"), word.rpartition("-")
        if names.toolkit_key(word):
            found = toolbox.toolchain(toolbox.identify(word, Path.cwd())).installation
            said.append(f"{found.key}: {found.compiler}")
        elif word in PROGRAMS:
            said.append(f"{word}: {toolbox.program(word)}")
        elif host := Host.named(word):
            said.append(f"{word}: {toolbox.hosts.compiler(host)}")
        elif word in known_packages():
            if not (prefix := toolbox.dependencies.supply(known_packages()[word])):
                raise Unavailable(toolbox.dependencies.unsupplied[word])
            said.append(f"{word}: {prefix}")
        elif name in known_packages() and (release := names.release_key(version)):
            said.append(f"{word}: {toolbox.dependencies.release(name, release)}")
        elif package in LIBRARIES and names.toolkit_key(toolkit):
            said.append(f"{word}: {_with_library(toolbox, toolbox.identify(toolkit, Path.cwd()), package)}")
        else:
            examples = [
                "cuda-12.6",
                "cuda-12.6+libcublas-dev",
                "gcc-12",
                "clang-15",
                "torch-2.6",
                *PROGRAMS,
                *known_packages(),
            ]
            raise EverybuildError(f"cannot install `{word}`; {suggestion(word, examples)}")
    return said


def _with_library(toolbox: Toolbox, toolkit: ToolchainId, package: str) -> str:
    toolbox.provide(toolkit, [package])
    found = toolbox.toolchain(toolkit).installation
    if not found.libraries or not installable([package]) or lacks(found, package):
        raise Unavailable(f"{package} is unavailable for {toolkit}: install it, and add its directory to flags")
    return found.root


def remove_tools(words: Sequence[str], events: Events) -> list[str]:
    installer = _toolbox(events, offline=True).installer
    chosen = [names.toolkit_key(word) or word.lower() for word in words]
    for name in chosen:
        if name not in installer.installed():
            have = ", ".join(installer.installed()) or "nothing"
            raise EverybuildError(f"everybuild did not install {name}, so it leaves it alone; it has installed {have}")
    for name in chosen:
        installer.remove(name)
    return [f"removed {name}" for name in chosen]
