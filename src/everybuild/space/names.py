"""The spellings and the order of toolkits, architectures and C++ standards.

Each `*_key` function gives the canonical spelling of a name, or None if the name is not valid.
"""

import math
import re

DEFAULT_ARCH = DEFAULT_STD = "default"
COMPILERS = ("nvcc", "clang")
SPIRV = "amdgcnspirv"
AMD_ARCH = rf"gfx\d{{1,2}}(?:[\da-f]{{2}}|(?:-\d)?-generic)(?![\da-f])|{SPIRV}"
"""A pattern for one of AMD's targets, without its features."""
LINKERS = ("bfd", "gold", "lld", "mold")

Rank = tuple[str, tuple[float, ...]]
"""A family and a position in it. Names of different families are not ordered."""


def toolkit_key(name: str) -> str | None:
    found = re.fullmatch(r"(?:(cuda|rocm)[-_ ]?)?(\d{1,9})\.(\d{1,9})(?:\.\d+)?(\+clang-19)?", name.strip().lower())
    if not found or (found[4] and found[1] != "rocm"):
        return None
    return f"{found[1] or 'cuda'}-{int(found[2])}.{int(found[3])}{found[4] or ''}"


def toolkit_rank(key: str) -> Rank | None:
    found = re.match(r"(cuda|rocm)-(\d{1,9})\.(\d{1,9})", key)
    return (found[1], (int(found[2]), int(found[3]))) if found else None


def arch_key(name: str) -> str | None:
    name = name.strip().lower()
    if name == DEFAULT_ARCH:
        return name
    members = []
    for member in re.split(r"\+(?=sm|compute|gfx|amd|\d)", name):
        if found := re.fullmatch(r"(?:sm_?|compute_?)?([1-9]\d?)\.?(\d[af]?)", member):
            members.append(f"sm_{found[1]}{found[2]}")
        elif re.fullmatch(rf"(?:{AMD_ARCH})(:\w+[+-])*", member):
            members.append(member)
        else:
            return None
    return "+".join(members) if len({member[:2] == "sm" for member in members}) == 1 else None


def arch_members(key: str) -> list[str]:
    """The architectures that a value builds together; `default` names none."""
    return [] if key == DEFAULT_ARCH else re.split(r"\+(?=sm_|gfx|amd)", key)


def arch_rank(member: str) -> Rank:
    if member.startswith(SPIRV):
        return "rocm", (math.inf, 0)
    if generic := re.match(r"gfx(\d+)-(?:(\d)-)?generic", member):  # it has what the first of its family has
        return "rocm", (int(generic[1]), int(generic[2] or 0) * 16, 0)
    if member.startswith("gfx"):
        digits = member[3:].partition(":")[0]
        return "rocm", (int(digits[:-2]), int(digits[-2:], 16))
    number = member[3:].rstrip("af")
    return "cuda", (int(number), ("", "f", "a").index(member[3 + len(number) :]))


def is_specific(member: str) -> bool:
    """Whether it is an `a` or `f` architecture, whose code runs on no later family of GPUs."""
    return member.startswith("sm_") and member.endswith(("a", "f"))


def is_generic(member: str) -> bool:
    """Whether it is one of AMD's targets for many GPUs."""
    return "generic" in member or member.startswith(SPIRV)


def host_key(name: str) -> str | None:
    found = re.fullmatch(r"(gcc|g\+\+|clang)(?:\+\+)?[-_ ]?([1-9]\d?)", name.strip().lower())
    return f"{'clang' if found[1] == 'clang' else 'gcc'}-{found[2]}" if found else None


def host_rank(key: str) -> Rank:
    family, _, major = key.partition("-")
    return family, (int(major),)


def release_key(name: str) -> str | None:
    """A package's release is its major and minor version, and stands for the last patch of that."""
    found = re.fullmatch(r"v?(\d{1,9})(?:\.(\d{1,9})(?:[.+][\w.+]*)?)?", name.strip())
    return f"{int(found[1])}.{int(found[2] or 0)}" if found else None


def release_rank(key: str) -> Rank:
    return "release", tuple(map(int, key.split(".")))


def std_key(name: str) -> str | None:
    if name.strip().lower() == DEFAULT_STD:
        return DEFAULT_STD
    found = re.fullmatch(r"(c\+\+|gnu\+\+)?(98|03|11|14|17|20|23|26)", name.strip().lower())
    return f"{found[1] or 'c++'}{found[2]}" if found else None


def std_rank(key: str) -> Rank:
    year = int(key[-2:])
    return "std", (year - 100 if year == 98 else year,)


def number(arch: str) -> str:
    return arch.removeprefix("sm_")


def dotted(arch: str) -> str:
    """`sm_90a` as `9.0a`."""
    return re.sub(r"(\d[af]?)$", r".\1", number(arch))
