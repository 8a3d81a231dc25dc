"""Run by the user's Python, in a copy of the project: `python recorder.py ORDER ANSWER`, both in JSON.

It tells torch that a GPU and a toolkit are there, runs `setup.py build_ext`, and notes each command in place of running
it. It imports nothing of everybuild, and keeps to what Python 3.8 has.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import traceback
from types import FrameType, SimpleNamespace
from typing import Any

_ROOT = os.getcwd()
_ORDER = json.loads(sys.argv[1]) if __name__ == "__main__" else {}
_FILE = _ORDER.get("file", "setup.py")
_ONLY_ASKS = {"--version", "-version", "--help", "-t", "-E", "-dumpversion"}
_READS_NO_SOURCE = re.compile(r"git|nvcc|hip(cc|config)|ninja|which|uname|ldconfig|nvidia-smi|.*(cc|\+\+)(-[\d.]+)?")
_ARCH_VARIABLES = ("TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH")
_SCRATCH = os.path.dirname(os.path.dirname(sys.argv[-1]))
_NOT_INPUTS = ("/proc/", "/sys/", "/dev/", os.path.dirname(os.__file__), _SCRATCH)

answer: dict[str, Any] = {"calls": [], "reads": [], "opened": [], "hipified": {}, "environment": []}


def in_project(path: str) -> str | None:
    path = os.path.abspath(path)
    own = path.startswith(_ROOT + os.sep) and "-packages" not in path[len(_ROOT) :] and os.path.isfile(path)
    return os.path.relpath(path, _ROOT) if own else None


def caller(frame: FrameType | None) -> list[Any]:
    """The innermost place in the project's own code, as [file, line]."""
    while frame:
        if file := in_project(frame.f_code.co_filename):
            return [file, frame.f_lineno]
        frame = frame.f_back
    return [_FILE, 1]


def pretend_gpu(order: dict[str, Any]) -> None:
    torch: Any = importlib.import_module("torch")
    is_hip, (major, minor) = order["family"] == "rocm", order["capability"]
    torch.version.cuda, torch.version.hip = (None, order["version"]) if is_hip else (order["version"], None)
    device = SimpleNamespace(
        name="GPU", major=major, minor=minor, gcnArchName=order["arch"], total_memory=1 << 34, multi_processor_count=64
    )

    def of_device(value: Any) -> Any:
        def asked(*_: Any, **__: Any) -> Any:
            if in_project(sys._getframe(1).f_code.co_filename):
                answer["reads_arch"] = True
            return value

        return asked

    cuda = torch.cuda
    cuda.is_available = cuda._is_compiled = torch.backends.cuda.is_built = lambda: True
    cuda.device_count, cuda.current_device, cuda.get_device_name = lambda: 1, lambda: 0, lambda *_, **__: device.name
    cuda.get_device_capability, cuda.get_device_properties = of_device((major, minor)), of_device(device)
    cuda.get_arch_list = of_device([order["arch"]])
    torch._C._cuda_getArchFlags = lambda: order["arch"]
    extensions: Any = importlib.import_module("torch.utils.cpp_extension")
    extensions.CUDA_HOME, extensions.ROCM_HOME = (None, order["home"]) if is_hip else (order["home"], None)
    extensions.IS_HIP_EXTENSION = is_hip
    if order["arch_is_chosen"]:  # its flags are added later, and this torch may not know it
        extensions._get_cuda_arch_flags = lambda *_, **__: []
    answer["torch"], answer["version"] = os.path.dirname(torch.__file__), str(torch.__version__)
    for module in (torch, torch.version):
        pretend_version(module, order["release"])
    if is_hip:
        watch_hipify(importlib.import_module("torch.utils.hipify.hipify_python"))


def pretend_version(module: Any, release: str) -> None:
    """Only for the project's own code."""
    real = module.__version__

    def version(_: Any) -> Any:
        if not in_project(sys._getframe(1).f_code.co_filename):
            return real
        answer["reads_version"] = True
        return type(real)(f"{release}.0") if release else real

    module.__class__ = type("module", (type(module),), {"__version__": property(version)})


def watch_hipify(module: Any) -> None:
    real = module.hipify

    def hipify(*args: Any, **kwargs: Any) -> Any:
        results = real(*args, **kwargs)
        for source, result in results.items():
            made = result["hipified_path"] if isinstance(result, dict) else result.hipified_path
            if made and in_project(made) and in_project(source) not in (None, in_project(made)):
                answer["hipified"][in_project(made)] = in_project(source)
        return results

    module.hipify = hipify


def watch_environment() -> None:
    environ: Any = type(os.environ)
    real = environ.__getitem__

    def read(self: Any, name: Any) -> Any:
        frame, default, copying = sys._getframe(1), None, False
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
            default = frame.f_locals.get("default", default)
            copying = copying or frame.f_code.co_name in ("copy", "__iter__")
            frame = frame.f_back
        if isinstance(name, str) and not copying:
            own = in_project(frame.f_code.co_filename)
            if own and name in _ARCH_VARIABLES:
                answer["reads_arch"] = True
            elif own:
                answer["reads"].append([name, own, frame.f_lineno, str(default or "")])
                answer["environment"].append(name)
            elif re.search("cpp_extension|distutils", frame.f_code.co_filename):
                answer["environment"].append(name)
        return real(self, name)

    environ.__getitem__ = read


def watch_files(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
        path = os.path.abspath(arguments[0])
        if file := in_project(path):
            answer["opened"].append(file)
        elif not path.startswith(_NOT_INPUTS) and "-packages" not in path and os.path.isfile(path):
            answer["opened"].append(path)
    elif event == "os.system":
        answer["reads_anything"] = True


def record_commands() -> None:
    """Logs the commands of `build_extension`. Elsewhere compilers do run: those are setup.py's own probes."""
    setuptools: Any = importlib.import_module("setuptools")
    build_ext: Any = importlib.import_module("setuptools.command.build_ext").build_ext
    popen: Any = subprocess.Popen
    declare, build, start = setuptools.Extension.__init__, build_ext.build_extension, popen.__init__
    building: list[Any] = []

    def declared(self: Any, *args: Any, **kwargs: Any) -> None:
        declare(self, *args, **kwargs)
        self.declared_at = caller(sys._getframe(1))

    def built(self: Any, extension: Any) -> None:
        building.append([*getattr(extension, "declared_at", [_FILE, 1]), f"the extension {extension.name}"])
        given = extension.extra_compile_args
        for flags in given.values() if isinstance(given, dict) else [given]:
            if any("-std" in flag for flag in flags):
                flags.append(_ORDER["own_std"])
        try:
            build(self, extension)
        finally:
            building.pop()

    def note(argv: list[str], cwd: str) -> None:
        answer["calls"].append({"argv": argv, "cwd": cwd, "origin": building[-1]})
        output = os.path.join(cwd, argv[argv.index("-o") + 1])
        os.makedirs(os.path.dirname(output), exist_ok=True)
        open(output, "ab").close()

    def started(self: Any, args: Any, *more: Any, **options: Any) -> None:
        argv = args.split() if isinstance(args, str) else [os.fsdecode(word) for word in args]
        program, cwd = os.path.basename("".join(argv[:1])), os.path.abspath(options.get("cwd") or ".")
        builds = _ONLY_ASKS.isdisjoint(argv)
        if builds and building and program == "ninja":
            for line in subprocess.check_output([argv[0], "-t", "commands"], cwd=cwd, text=True).splitlines():
                note(shlex.split(line), cwd)
        elif builds and building and "-o" in argv[:-1]:
            note(argv, cwd)
        elif builds and program in ("cmake", "make", "ninja"):
            answer["delegated"] = [*caller(sys._getframe(1)), program]
        elif program != "git" or "submodule" not in argv or "update" not in argv:  # that would fetch on every run
            answer["runs_git"] = answer.get("runs_git") or program == "git"
            if not _READS_NO_SOURCE.fullmatch(program):
                answer["reads_anything"] = True
            start(self, args, *more, **options)
            return
        start(self, ["true"], *more, **{**options, "executable": None})

    # `setup_requires` would be downloaded on every run, and serves packaging, such as finding the version.
    setuptools.Distribution.fetch_build_eggs = lambda *_, **__: []
    setuptools.Extension.__init__, build_ext.build_extension, popen.__init__ = declared, built, started


def failure(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if in_project(frame.filename)]
    file, line = (in_project(own[-1].filename), own[-1].lineno) if own else (_FILE, getattr(error, "lineno", 1))
    return {
        "kinds": [kind.__name__ for kind in type(error).__mro__],
        "text": "" if isinstance(getattr(error, "code", None), int) else str(error),
        "file": file,
        "line": line or 1,
        "code": (frames[-1].line or "") if own and own[-1] is frames[-1] else "",
        "module": getattr(error, "name", None) if isinstance(error, ImportError) else None,
    }


def main(order: dict[str, Any], answer_path: str) -> None:
    for name in order["unset"]:
        del os.environ[name]
    del sys.path[0]
    os.dup2(2, 1)  # one stream, so that its last lines are the last that were printed
    answer["search_path"] = list(sys.path)
    try:
        pretend_gpu(order)
        record_commands()
        watch_environment()
        sys.addaudithook(watch_files)
        os.chdir(os.path.dirname(os.path.join(_ROOT, _FILE)))
        sys.path.insert(0, os.getcwd())
        sys.argv = ["setup.py", "build_ext", "--force", "-t", f"{order['build']}/temp", "-b", f"{order['build']}/lib"]
        runpy.run_path(os.path.join(_ROOT, _FILE), run_name="__main__")
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            answer["failure"] = failure(error)
    with open(answer_path, "w") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main(_ORDER, sys.argv[2])
