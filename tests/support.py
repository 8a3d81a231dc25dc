"""Small projects on disk, and ways to run everybuild on them."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import everybuild
from everybuild.buildsystems.several import Build, Builds
from everybuild.engine.options import Options
from everybuild.engine.session import load_project, open_session
from everybuild.plan import InputClasses
from everybuild.preprocessor.units import preprocess
from everybuild.project.arch_route import route_arch
from everybuild.project.configures import Configures
from everybuild.space import ToolchainId

REPOSITORY = Path(__file__).parents[1]
EVERYBUILD = [sys.executable, "-m", "everybuild"]
CUDA, ROCM = "cuda-12.2", "system"
"""With a gfx architecture, `system` is whichever ROCm the machine has."""
CUDA_ID = ToolchainId.named(CUDA)
KERNEL = "__global__ void fill(int *out) { *out = 1; }\n"


def _table(name, values):
    def toml(value):
        inline = isinstance(value, dict) and ", ".join(f'"{key}" = {toml(inner)}' for key, inner in value.items())
        return f"{{ {inline} }}" if inline else json.dumps(value)

    return f"[{name}]\n" + "".join(f'"{key}" = {toml(value)}\n' for key, value in values.items())


class Workspace:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(dedent(text).removeprefix("\n"))
        return self

    def settings(self, toolkit=(CUDA,), arch=("sm_80",), macros=None, build=None, sources=("*.cu",), **matrix):
        build = ({"sources": sources} if sources else {}) | (build or {})
        matrix = {"toolkit": toolkit, "arch": arch, **matrix} | ({"macros": macros} if macros else {})
        return self.write({"everybuild.toml": _table("matrix", matrix) + _table("build", build)})

    def check(self, depth="exact", **options):
        return everybuild.check(self.root, depth=depth, **options)

    def finding(self, **options):
        report = self.check(**options)
        assert not report.unchecked
        (finding,) = report.findings
        return finding

    def run(self, *words, **options):
        return subprocess.run([*EVERYBUILD, *words], cwd=self.root, text=True, capture_output=True, **options)

    def shell(self, command):
        return subprocess.run(["sh", "-c", command], cwd=self.root, text=True, stdout=-1, stderr=-2)

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.root.rglob("*")}

    def classes(self):
        return classes_of(self.root)


def session_of(root, **options):
    return open_session(root, Options(jobs=2, **options))


def asked(project, request, system):
    """What a new run makes of the build system's answer, once it has found how the architecture gets there."""
    session = session_of(project.root, offline=True)
    configures = Configures(Builds([Build(system)]).backend, session.services, session.settings)
    route_arch(configures, request, session.matrix.space)
    return configures.ask(request)


def classes_of(root, **options):
    session = session_of(root, **options)
    project = load_project(session)
    return InputClasses(project, preprocess(session.services, project))


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{dedent(body)}\n")
    path.chmod(0o755)
    return str(path)


def place(note):
    return f"{note.file}:{note.line}"


def long_sleep():
    """A command that no other test runs. A tool in the sandbox cannot leave its process id in a file."""
    return f"sleep 600.{os.getpid()}"


def is_running(command):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.read_bytes().split(b"\0")[:-1] == command.encode().split():
                return True
    return False


HEAD = "cmake_minimum_required(VERSION 3.20)\n"


ONE = {"toolkit": CUDA, "arch": "sm_80"}


def switches(count, prefix="S"):
    return {f"{prefix}{n}": [False, True] for n in range(count)}


def blocks(count):
    return "".join(f"#ifdef S{n}\nint v{n};\n#endif\n" for n in range(count))


def cmake_project(project, lists):
    code = "#ifdef FAST\nint x = nullptr;\n#endif\n"
    return project.write(
        {"CMakeLists.txt": f"{HEAD}project(p CUDA)\nadd_library(p OBJECT a.cu)\n{lists}", "a.cu": code}
    )
