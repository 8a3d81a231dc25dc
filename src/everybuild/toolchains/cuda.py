"""NVIDIA's toolkit."""

import os
import re
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from everybuild.model.places import CC, CXX, GPU_COMPILER
from everybuild.space import ToolchainId, names
from everybuild.toolchains.records import Ask, Installation, Toolchain, Vendor

_TOOLS = ("nvcc", "nvcc.profile", "cudafe++", "cicc", "ptxas", "fatbinary", "nvlink", "crt/link.stub")
_OLDEST_ON_CONDA_FORGE = (12, 0)


class Cuda(Vendor):
    """The vendor of CUDA and nvcc."""

    family = "cuda"
    compiler_name = "nvcc"
    cmake_languages = ("CUDA",)
    root_pattern = r"/.*/(?i:cuda(?:-?toolkit)?)(?:[-_/]v?[\d.]+)?(?:/targets/\w+-linux)?|/.*/targets/\w+-linux"

    def usual_roots(self) -> list[str]:
        named = map(os.environ.get, ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"))
        usual = ("/usr/local/cuda*", "/opt/cuda*", "/opt/nvidia/hpc_sdk/*/*/cuda/*")
        return [*filter(None, named), *(root for pattern in usual for root in sorted(glob(pattern)))]

    def inspect(self, compiler: str, ask: Ask) -> Installation | None:
        release = re.search(r"release (\d+)\.(\d+)", said := ask([compiler, "--version"]).text)
        if not release or "HIP version" in said or "hipcc" in os.path.basename(compiler):  # hipcc may call nvcc
            return None
        # A dry run prints nvcc's own directories, also when `compiler` is a wrapper script.
        env = dict(re.findall(r"^#\$ (\w+)=(.*)", ask([compiler, "--dryrun", "-E", "-x", "cu", "-"]).stderr, re.M))
        here = os.path.normpath(env.get("_HERE_") or os.path.dirname(os.path.realpath(compiler)))
        root = os.path.dirname(here)
        folders = [path for path in (here, f"{root}/nvvm/bin") if os.path.isdir(path)]
        parts = [part for path in folders for tool in _TOOLS if os.path.isfile(part := f"{path}/{tool}")]
        parts += sorted(glob(f"{root}/nvvm/libdevice/*.bc"))
        archs = set(re.findall(r"\bsm_\d+[af]?\b", ask([compiler, "--list-gpu-code"]).text))
        listed = set(re.findall(r"'(sm_\d+[af]?)'", usage := ask([compiler, "--help"]).text))
        archs |= {arch for arch in listed if not archs or arch.rstrip("af") in archs}
        own = [os.path.normpath(path) for path in re.findall(r'"-[IL]([^"]+)"', " ".join(env.values()))]
        own = [path for path in own if path.startswith(f"{root}/") and root != "/usr"]
        headers = next((path for path in own if os.path.isfile(f"{path}/cuda_runtime.h")), "")
        limits = host_config(root)
        too_new_clang = max(map(int, re.findall(r"__clang_major__ >= (\d+)", limits)), default=0)
        return Installation(
            key=ToolchainId(self.family, (int(release[1]), int(release[2]))),
            compiler=compiler,
            root=root,
            folders=tuple(folders),
            archs=tuple(sorted(archs, key=names.arch_rank)),
            parts=tuple(dict.fromkeys([compiler, *parts])),
            newest_gcc=newest_gcc(limits),
            newest_clang=too_new_clang - 1 if too_new_clang else None,
            standards=tuple(sorted(set(re.findall(r"'(c\+\+\d\d)'", usage)), key=names.std_rank)),
            headers=headers,
            libraries=next((path for path in own if headers and glob(f"{path}/libcudart*")), ""),
        )

    def releases(self) -> dict[int, Sequence[int]]:
        return {9: range(3), 10: range(3), 11: range(9), 12: (*range(7), 8, 9), 13: range(4)}

    def packages(self, version: tuple[int, ...]) -> list[str]:
        if version < _OLDEST_ON_CONDA_FORGE:
            return []
        return ["cuda-nvcc-impl", f"cuda-version={version[0]}.{version[1]}", "cuda-cudart-dev", "cuda-cccl"]

    def how_to_get(self, key: ToolchainId) -> str:
        return f"install {key} from developer.nvidia.com/cuda-toolkit-archive, then set CUDA_HOME or give its path"

    def arch_flags(self, arch: str) -> list[str]:
        members = names.arch_members(arch)
        if len(members) == 1:
            return [f"-arch={members[0]}"]
        return [f"-gencode=arch=compute_{member[3:]},code={member}" for member in members]

    def for_host(self, flag: str) -> str:
        return f"-Xcompiler={flag}"

    def host_flags(self, toolchain: Toolchain) -> list[str]:
        return ["-ccbin", CXX] if toolchain.special_host else []

    def cmake_variables(self, toolchain: Toolchain, arch: str, hip_language: bool = False) -> dict[str, str]:
        variables = {"CMAKE_CUDA_COMPILER": GPU_COMPILER, "CMAKE_CXX_COMPILER": CXX}
        if toolchain.special_host:
            variables |= {"CMAKE_CUDA_HOST_COMPILER": CXX, "CMAKE_C_COMPILER": CC}
        if members := names.arch_members(arch):
            variables["CMAKE_CUDA_ARCHITECTURES"] = ";".join(member[3:] for member in members)
        return variables

    def one_side_flags(self, device: bool) -> list[str]:
        return ["-fatbin"] if device else []


def clang_arch_flags(members: Sequence[str]) -> list[str]:
    return [f"--cuda-gpu-arch={member}" for member in members]


def host_config(root: str) -> str:
    """The header in which a toolkit says which host compilers it accepts."""
    patterns = ("include", "targets/*/include", "../../include")
    paths = (path for pattern in patterns for path in Path(root).glob(f"{pattern}/crt/host_config.h"))
    return next((path.read_text(errors="replace") for path in paths), "")


def newest_gcc(limits: str) -> int | None:
    return int(found[1]) if (found := re.search(r"__GNUC__ > (\d+)\s+#error", limits)) else None
