"""Lay out HIP 6.4 and CUDA 11.8 in the given folder. Nothing is installed system-wide. It needs Debian 12.

Neither comes whole from one place, so Debian's packages are unpacked beside conda-forge's clang and NVIDIA's wheels.
"""

import asyncio
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rattler

HIP = ["libamdhip64-dev", "libamdhip64-6", "rocm-device-libs-21", "libhsa-runtime-dev", "libhsa-runtime64-1"]
HIP += ["libamd-comgr-dev", "libamd-comgr3", "libhiprtc6", "libhiprtc-builtins6", "librocprim-dev", "libhipcub-dev"]
HIP += ["librocblas-dev", "libhipblas-dev", "libhipblas-common-dev"]
WHEELS = ["nvidia-cuda-runtime-cu11==11.8.*", "nvidia-cuda-nvcc-cu11==11.8.*", "nvidia-cuda-cccl-cu11==11.8.*"]
PROFILE = """TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64"
"""


def run(*argv, **options):
    return subprocess.run(list(map(str, argv)), check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def unpack(suite, packages, folder):
    """From the machine's own Debian mirror, with an index of its own. apt checks the signatures."""
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()[0]
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        (state / "lists/partial").mkdir(parents=True)
        keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (state / "sources.list").write_text(f"deb [signed-by={keys}] {mirror} {suite}\n")
        options = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": ""}
        apt = ["apt-get", "-q", *(f"-oDir::{key}={state / value}" for key, value in options.items())]
        run(*apt, "update")
        run(*apt, "download", *packages, cwd=state)
        for package in state.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)


async def install_clang(folder):
    specs, machine = ["clang-21", "lld=21", "clang-tools=21"], rattler.VirtualPackage.detect()
    await rattler.install(await rattler.solve(["conda-forge"], specs, virtual_packages=machine), folder)


def stub(library, name):
    """The real runtime needs a newer glibc than Debian 12 has, and a link needs only its symbols."""
    symbols = [line.split() for line in run("nm", "-D", "--defined-only", library).splitlines()]
    code = "".join(f"void {symbol.partition('@')[0]}(void) {{}}\n" for _, sort, symbol in symbols if sort == "T")
    run("gcc", "-xc", "-", "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{name}", "-o", library, input=code)


def hip(root, scratch):
    clang = root.with_name("clang-21")
    asyncio.run(install_clang(clang))
    unpack("unstable main", HIP, scratch)
    shutil.rmtree(scratch / "usr/bin", ignore_errors=True)
    (scratch / "usr/bin").mkdir()  # HIP's CMake package asks for it
    (scratch / "usr/amdgcn").mkdir()
    (scratch / "usr/amdgcn/bitcode").symlink_to("../lib/llvm-21/lib/clang/21/amdgcn/bitcode")
    (scratch / "usr/lib/libamdhip64.so").symlink_to("x86_64-linux-gnu/libamdhip64.so")
    stub((scratch / "usr/lib/libamdhip64.so").resolve(), "libamdhip64.so.6")
    for link in scratch.glob("usr/lib/*/lib*blas.so"):  # the real ones have hundreds of MB, and CMake wants a file
        targets = "".join(path.read_text() for path in link.parent.glob(f"cmake/{link.stem[3:]}/*-targets-*.cmake"))
        for name in {link.resolve().name, *re.findall(r"lib\w+\.so[.\d]+", targets)}:
            run("gcc", "-xc", "-", "-shared", "-nostdlib", "-o", link.with_name(name), input="")
    # clang searches --rocm-path last, so the machine's older HIP would win without -isystem and -L.
    own = f'--start-no-unused-arguments -isystem "{root}/include" "-L{root}/lib" --end-no-unused-arguments'
    (scratch / "usr/llvm/bin").mkdir(parents=True)
    for name, mode in (("clang++", "g++"), ("clang", "gcc")):
        flags = f"--driver-mode={mode} --no-default-config --target=x86_64-linux-gnu --sysroot=/ {own}"
        (wrapper := scratch / "usr/llvm/bin" / name).write_text(
            f'#!/bin/sh\nexec "{clang}/bin/clang-21" {flags} "$@"\n'
        )
        wrapper.chmod(0o755)
    (scratch / "usr").rename(root)


def cuda(root, scratch):
    unpack("bookworm non-free", ["nvidia-cuda-toolkit"], scratch)
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", scratch / "wheels", *WHEELS)
    tree, tools = scratch / "tree", scratch / "usr/lib/nvidia-cuda-toolkit"
    shutil.copytree(tools / "bin/crt", tree / "bin/crt")
    shutil.copytree(tools / "libdevice", tree / "nvvm/libdevice")
    (tree / "nvvm/bin").mkdir()
    shutil.copy(tools / "bin/cicc", tree / "nvvm/bin")
    shutil.copy(tools / "bin/nvcc", tree / "bin")
    for name in ("cudafe++", "ptxas", "fatbinary", "nvlink", "bin2c"):
        shutil.copy(scratch / "usr/bin" / name, tree / "bin")
    (tree / "bin/nvcc.profile").write_text(PROFILE)
    for headers in scratch.glob("wheels/nvidia/*/include"):
        shutil.copytree(headers, tree / "include", dirs_exist_ok=True)
    shutil.copytree(scratch / "wheels/nvidia/cuda_runtime/lib", tree / "lib64")
    (tree / "lib64/libcudart.so").symlink_to("libcudart.so.11.0")
    tree.rename(root)


if __name__ == "__main__":
    (trees := Path(sys.argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
    for lay_out, root in ((cuda, trees / "cuda-11.8"), (hip, trees / "hip-6.4")):
        if not root.exists():
            with tempfile.TemporaryDirectory(dir=trees) as scratch:
                lay_out(root, Path(scratch))
