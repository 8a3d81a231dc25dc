"""setup.py as a build system."""

import os
import re
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec.structs import replace

from everybuild.buildsystems.architectures import with_arch
from everybuild.buildsystems.backend import Configured, Request
from everybuild.buildsystems.gpu import archs_in
from everybuild.buildsystems.recorded import adjusted, commands
from everybuild.buildsystems.scripts import Scripts
from everybuild.buildsystems.torch.recording import ARCH_READ, DECIDED, VERSION_READ, Recordings, device_of, usual_arch
from everybuild.buildsystems.torch.releases import for_release
from everybuild.settings import Settings
from everybuild.space.names import DEFAULT_ARCH
from everybuild.toolchains.services import Services
from everybuild.toolchains.supply import TORCH

_IMPORTED = re.compile(r"(?m)^\s*(?:from|import)\s+([\w.]+)")
_EXTENSION = re.compile(r"\b(?:CUDA|Cpp|Build)Extension\b")


def detect(root: Path) -> bool:
    """Whether setup.py, or a module of the project's that it imports, uses torch.utils.cpp_extension."""

    def text(path: Path) -> str:
        with suppress(OSError):
            return path.read_text(errors="replace") if path.is_file() else ""
        return ""

    setup = text(root / "setup.py")
    modules = [name.strip(".").replace(".", "/") for name in _IMPORTED.findall(setup)]
    texts = [setup, *(text(root / f"{module}{end}") for module in modules if module for end in (".py", "/__init__.py"))]
    return any("cpp_extension" in each and _EXTENSION.search(each) for each in texts)


class Torch:
    """The back end for a setup.py that builds PyTorch extensions."""

    title = "setup.py"
    has_arch_variable, list_separator = True, ";"

    def __init__(self, services: Services, settings: Settings, stack: ExitStack, folder: str = "") -> None:
        self.services, self.settings, self.file = services, settings, os.path.join(folder, self.title)
        named = os.path.expanduser(settings.build.python or "python3")
        # A virtual environment's Python is a link, and must be started by that name.
        program = os.path.join(services.root, named) if "/" in named else named
        python = shutil.which(program, path=services.toolbox.env()["PATH"])
        if not python and settings.build.python:
            problem = f"there is no program `{named}`; give a name on PATH, or a path from the project's root"
            settings.document.reject(("build", "python"), problem)
        self.scripts = Scripts(services, settings, stack, re.escape(self.file), DECIDED)
        self._recordings = Recordings(self.scripts, self.file, python or named, may_fetch=not settings.build.python)

    def configured(self, request: Request) -> Configured:
        toolkit, options = request.toolkit.with_host(None), dict(request.options)
        plain = replace(toolkit, releases=tuple(item for item in toolkit.releases if item[0] != TORCH))
        recorded = self._recordings.recorded(plain, DEFAULT_ARCH, options)
        if VERSION_READ in (recorded.reads or ()):
            recorded = self._recordings.recorded(toolkit, DEFAULT_ARCH, options)
        else:
            toolkit = plain
        if request.arch != DEFAULT_ARCH and ARCH_READ in (recorded.reads or ()):
            recorded = self._recordings.recorded(toolkit, request.arch, options)
        toolchain, link_flags = self.services.toolbox.toolchain(request.toolkit), self.settings.build.link_flags
        own = Path(recorded.packages.get(TORCH, ("", ""))[1])
        edges = adjusted(
            for_release(recorded.edges, own, toolchain.packages.get(TORCH, own)), request, toolchain, link_flags
        )
        # Where the project names no architecture, torch adds the user's list, or else the machine's own GPU.
        usual = usual_arch(toolchain)
        arch = usual if request.arch == DEFAULT_ARCH else request.arch
        edges = with_arch(edges, arch, toolchain.vendor, lambda edge: bool(archs_in(edge.argv) - {usual}))
        return replace(recorded, edges=tuple(replace(edge, is_rewritten=False) for edge in edges))

    def script(self, request: Request, configured: Configured, target: str | None) -> list[list[str]]:
        if target and not configured.writes_to_source:
            return commands(configured.edges)
        lines, copy = self.scripts.copy_commands(configured)
        lines.append(["env", "-C", os.path.dirname(f"{copy}/{self.file}"), *self._run_without_building(request)])
        return lines + commands(configured.edges, copy)

    def arguments(self, request: Request) -> list[str]:
        listed = device_of(self.services.toolbox.toolchain(request.toolkit), request.arch, "").env
        return [f"{name}={value}" for name, value in (listed | dict(request.options)).items() if value]

    def _run_without_building(self, request: Request) -> list[str]:
        """The command that only declares the extensions. hipify runs then, and most projects generate their sources."""
        toolbox = self.services.toolbox
        home = str(toolbox.home(request.toolkit))
        device = device_of(toolbox.toolchain(request.toolkit), request.arch, home)
        vendor = "hip" if device.order["family"] == "rocm" else "cuda"
        code = (
            f"import runpy, sys, torch; torch.version.{vendor} = {device.order['version']!r}; "
            "torch.cuda.is_available = torch.cuda._is_compiled = lambda: True; "
            f"torch.cuda.get_device_capability = lambda *_: {device.order['capability']}; "
            "sys.argv = ['setup.py', '--name']; runpy.run_path('setup.py', run_name='__main__')"
        )
        env = device.env | {name: value for name, value in request.options if value}
        conceal = self.services.tool_places(request.toolkit).conceal
        return [*(conceal(f"{name}={value}") for name, value in env.items()), self._recordings.python, "-c", code]
