"""The GPU and the toolkit that torch is told of."""

from dataclasses import dataclass

from everybuild.space import names
from everybuild.toolchains import Toolchain

_USUAL = {"cuda": "sm_80", "rocm": "gfx90a"}
"""The GPU of the machine on which a project without a list of its own is built."""
_HOMES = {"cuda": ("CUDA_HOME", "CUDA_PATH"), "rocm": ("ROCM_HOME", "ROCM_PATH")}
_LISTS = {"cuda": "TORCH_CUDA_ARCH_LIST", "rocm": "PYTORCH_ROCM_ARCH"}
DECIDED = "|".join([*_HOMES["cuda"], *_HOMES["rocm"], *_LISTS.values(), "CC", "CXX", "PYTORCH_NVCC"])
"""What the user's shell must not pass on, since the configuration decides it."""


@dataclass(frozen=True)
class Device:
    order: dict[str, object]
    """For the recorder."""
    env: dict[str, str]


def usual_arch(toolchain: Toolchain) -> str:
    usual = _USUAL[toolchain.vendor.family]
    return usual if toolchain.supports(usual) else toolchain.installation.archs[-1]


def device_of(toolchain: Toolchain, arch: str, home: str) -> Device:
    family, members = toolchain.vendor.family, names.arch_members(arch)
    first = members[0] if members else usual_arch(toolchain)
    env = dict.fromkeys(_HOMES[family], home)
    if members:
        env[_LISTS[family]] = ";".join(member if family == "rocm" else names.dotted(member) for member in members)
    major, minor = map(int, names.arch_rank(first)[1])
    order: dict[str, object] = {
        "family": family,
        "version": ".".join(map(str, toolchain.installation.key.version)) + (".0" if family == "rocm" else ""),
        "home": home,
        "arch": first,
        "arch_is_chosen": bool(members),
        "capability": (major, minor >> 4) if family == "rocm" else divmod(major, 10),
    }
    return Device(order, env)
