"""AMD's toolkit."""

import os
import re
from collections.abc import Sequence
from glob import escape, glob
from typing import ClassVar

from everybuild.model.places import GPU_COMPILER
from everybuild.space import ToolchainId, names
from everybuild.store import Store
from everybuild.toolchains.records import Ask, Installation, Toolchain, Vendor
from everybuild.toolchains.rocm_home import rocm_version, without_hipcc

CLANG = "${clang}"
AMD_LAYOUT = "${rocm}"
_ANY_TARGET = "--offload-arch=gfx906"  # without one, hipcc looks for a GPU


class Rocm(Vendor):
    """The vendor of ROCm and hipcc."""

    family = "rocm"
    compiler_name = "hipcc"
    cmake_languages = ("CXX", "HIP")
    env: ClassVar[dict[str, str]] = {"HIP_PLATFORM": "amd"}  # else hipcc may pick nvcc
    root_pattern = r"/.*/rocm(?:[-_/][\d.]+)?(?:/hip|/core(?:-[\d.]+)?)?"

    def usual_roots(self) -> list[str]:
        roots = [*filter(None, map(os.environ.get, ("ROCM_PATH", "HIP_PATH"))), *sorted(glob("/opt/rocm*"))]
        return [path for root in roots for path in (root, *sorted(glob(f"{escape(root)}/core*")))]

    def wrappers(self, store: Store, roots: Sequence[str]) -> list[str]:
        return [hipcc for root in roots if (hipcc := without_hipcc(store, os.path.abspath(root)))]

    def inspect(self, compiler: str, ask: Ask) -> Installation | None:
        version = re.search(r"HIP version: ([\d.]+)", ask([compiler, _ANY_TARGET, "--version"]).text)
        listing = ask([compiler, "-###", _ANY_TARGET, "-x", "hip", "-c", os.devnull]).stderr
        library = re.search(r'"([^"]*)/oclc_isa_version_906\.bc"', listing)
        tools = [os.path.realpath(tool) for tool in re.findall(r'^ "([^"]+)"', listing, re.M)]
        if not version or not library or not tools:
            return None
        # A target is usable only if it has a device library, and clang knows it.
        libraries = sorted(glob(f"{library[1]}/*.bc"))
        archs = re.findall(r"oclc_isa_version_(\d{1,2}[\da-f]{2}|[\d-]+-generic)\.bc", " ".join(libraries))
        known = ask([tools[0], "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"]).text.split()
        archs = [arch for arch in archs if f"gfx{arch}" in known] or archs
        real = os.path.realpath(compiler)
        root = os.path.dirname(os.path.dirname(real))
        major, minor, *_ = map(int, re.findall(r"\d+", f"{rocm_version(root) or version[1]}.0"))
        archs = [f"gfx{arch}" for arch in archs]
        if not ask([compiler, "-###", f"--offload-arch={names.SPIRV}", "-x", "hip", "-c", os.devnull]).code:
            archs += [names.SPIRV] * bool(glob(f"{os.path.dirname(tools[0])}/*llvm-spirv*"))
        return Installation(
            key=ToolchainId(self.family, (major, minor)),
            compiler=compiler,
            root=root,
            folders=(),
            archs=tuple(sorted(archs, key=names.arch_rank)),
            parts=tuple(dict.fromkeys([real, *glob(f"{real}.*"), *tools, *libraries])),
            clang=tools[0],
            device_libraries=library[1],
            amd_layout=root if os.path.isfile(f"{root}/llvm/bin/clang++") else "",
        )

    def releases(self) -> dict[int, Sequence[int]]:
        return {4: (0, 1, 2, 3, 5), 5: range(8), 6: range(5), 7: range(3)}

    def how_to_get(self, key: ToolchainId) -> str:
        return (
            f"install {key} from rocm.docs.amd.com (no GPU or driver is needed), then set ROCM_PATH or give its path; "
            "on Debian and Ubuntu, `apt-get install hipcc` gives the distribution's version"
        )

    def is_current(self, arch: str) -> bool:
        return not names.is_generic(arch) and names.arch_rank(arch) >= names.arch_rank("gfx900")

    def arch_flags(self, arch: str) -> list[str]:
        return [f"--offload-arch={member}" for member in names.arch_members(arch)]

    def cmake_variables(self, toolchain: Toolchain, arch: str, hip_language: bool = False) -> dict[str, str]:
        variables = {"CMAKE_CXX_COMPILER": CLANG if hip_language else GPU_COMPILER}
        variables["CMAKE_C_COMPILER"] = f"{AMD_LAYOUT}/llvm/bin/clang"  # projects choose C's flags by C++'s compiler
        variables |= {"CMAKE_HIP_COMPILER": CLANG, "CMAKE_HIP_COMPILER_ROCM_ROOT": AMD_LAYOUT}  # CMake refuses hipcc
        if members := names.arch_members(arch):
            variables |= dict.fromkeys(("GPU_TARGETS", "AMDGPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"), ";".join(members))
        return variables

    def one_side_flags(self, device: bool) -> list[str]:
        return ["-c", "--cuda-device-only" if device else "--cuda-host-only"]
