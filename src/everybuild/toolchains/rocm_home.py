"""A ROCm as one directory in AMD's layout, where the machine's has another layout, no hipcc, or too old a clang.

Build files expect `llvm/bin/clang++` to compile HIP with no flags, and CMake expects `lib/cmake/hip-lang`.
"""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path

from everybuild.errors import Unavailable
from everybuild.store import Store, digest_of
from everybuild.toolchains.home import lay_out_home

NEWER_CLANG = "clang-19"
"""As in `rocm-5.2+clang-19`: conda-forge's clang and device libraries over the machine's HIP headers."""
NEWER_PACKAGES = ("clang-19", "clang-tools=19", "lld=19", "compiler-rt=19", "rocm-device-libs=6.4")
NEWER_CAVEAT = (
    "its device libraries are newer than its HIP headers, so an undefined device function goes unnoticed: "
    "install a ROCm that supports these architectures"
)

_PROGRAMS = ("hipconfig", "hipify-*", "rocm_agent_enumerator")
_HIPCC = """#!/bin/sh
# Stands in for hipcc: C++ and CUDA sources are HIP, and a link takes HIP's runtime.
link=--hip-link language= previous=
for word; do
    shift
    case $previous,$word in
    -o,* | -include,* | -M[FTQ],*) ;;
    *,--version) echo "HIP version: {version}" ;;
    *,-c | *,-E | *,-S | *,-M | *,-MM | *,-fsyntax-only) link= ;;
    *,-x*) language=given ;;
    *,-*) ;;
    *.cu | *.cpp | *.cc | *.cxx) [ -n "$language" ] || {{ language=hip; set -- "$@" -x hip; }} ;;
    *.o | *.a | *.so | *.so.* | *.c) [ "$language" != hip ] || {{ language=; set -- "$@" -x none; }} ;;
    esac
    set -- "$@" "$word"
    previous=$word
done
exec "$(dirname "$0")/../llvm/bin/clang++" -O3 $link "$@"
"""
_WITHOUT_SYSTEM_FOLDER = """# -isystem /usr/include would break the C++ library's #include_next.
set_target_properties(hip-lang::device hip-lang::amdhip64 PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "" INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "")
"""


def hip_version(root: str) -> str | None:
    with suppress(OSError):
        text = Path(root, "include/hip/hip_version.h").read_text(errors="replace")
        if len(numbers := re.findall(r"define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", text)) == 3:
            return ".".join(numbers)
    return None


def rocm_version(root: str) -> str | None:
    """In recent releases it is not HIP's version. A distribution's ROCm has no such file."""
    with suppress(OSError):
        if found := re.match(r"\d+\.\d+[.\d]*", Path(root, ".info/version").read_text(errors="replace")):
            return found[0]
    return None


def without_hipcc(store: Store, root: str) -> str | None:
    """A stand-in for the hipcc that the ROCm at `root` lacks."""
    clang = next(filter(os.path.isfile, (f"{root}/llvm/bin/clang++", f"{root}/lib/llvm/bin/clang++")), None)
    if not clang or not hip_version(root) or os.path.exists(f"{root}/bin/hipcc"):
        return None
    return str(amd_layout(store, root, clang, []) / "bin/hipcc")


def with_newer_clang(store: Store, root: str, prefix: Path) -> str:
    """A stand-in for hipcc. It takes the machine's C++ library, as HIP's own does, and not conda-forge's."""
    flags = ["--no-default-config", f"--target={os.uname().machine}-linux-gnu", "--sysroot=/"]
    flags += [f"--rocm-device-lib-path={prefix}/lib/amdgcn/bitcode", "-Xoffload-linker", "--noinhibit-exec"]
    return str(amd_layout(store, root, str(prefix / "bin" / NEWER_CLANG), flags) / "bin/hipcc")


def amd_layout(store: Store, root: str, clang: str, flags: Sequence[str], hipcc: str = "") -> Path:
    version = hip_version(root)
    if not version:
        raise Unavailable(f"{root}/include/hip has no hip_version.h: install HIP's development package")
    llvm = Path(clang).resolve().parents[1]
    flags = ["--start-no-unused-arguments", f"--rocm-path={root}", f"--hip-version={version}", *flags]
    flags.append("--end-no-unused-arguments")
    own_hipcc = _script(["env", "-u", "ROCM_PATH", "-u", "HIP_PATH", hipcc])  # it knows where its parts are
    files = {
        "bin/hipcc": own_hipcc if hipcc else _HIPCC.format(version=version),
        ".info/version": rocm_version(root) or version,
    }
    for name in ("llvm/bin/clang", "llvm/bin/amdclang", "bin/amdclang"):
        files[name] = _script([clang, "--driver-mode=gcc", *flags])
        files[f"{name}++"] = _script([clang, "--driver-mode=g++", *flags])
    links = {"include": f"{root}/include", "llvm/lib": str(llvm / "lib")}
    if hipcc:  # Debian's looks for these below ROCM_PATH
        links |= {f"llvm/bin/{path.name}": str(path) for path in Path(root).glob("bin/clang*-[0-9]*")}
        links |= {str(path.relative_to(root)): str(path) for path in Path(root).glob("lib/*-linux-gnu/amdgcn")}
    links |= {f"bin/{path.name}": str(path) for name in _PROGRAMS for path in Path(root).glob(f"bin/{name}")}
    for folder in (f"{root}/lib", *glob(f"{root}/lib/*-linux-gnu")):
        links |= {f"lib/{path.name}": str(path) for path in Path(folder).glob("libamdhip64*")}
        if os.path.isfile(config := f"{folder}/cmake/hip-lang/hip-lang-config.cmake"):
            files["lib/cmake/hip-lang/hip-lang-config.cmake"] = _hip_language(config, root, llvm)
    home = store.home / "homes" / f"rocm-{version}-{digest_of(ascii((files, sorted(links.items()))).encode())[:8]}"
    lay_out_home(store, home, files, {name: target for name, target in links.items() if name not in files})
    return home


def _script(words: Sequence[str]) -> str:
    return f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'


def _hip_language(config: str, root: str, llvm: Path) -> str:
    """HIP's own package, told where clang and its dependencies are. Variables would not reach a `try_compile`."""
    headers = max(llvm.glob("lib/clang/*/include"), default=llvm)
    return (
        f'list(APPEND CMAKE_PREFIX_PATH "{root}" "{Path(config).parents[1]}")\n'
        f'set(HIP_CLANG_INCLUDE_PATH "{headers}")\n'
        f'include("{config}")\n'
    ) + (_WITHOUT_SYSTEM_FOLDER if root == "/usr" else "")
