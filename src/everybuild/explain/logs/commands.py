"""Read a configuration from the commands and banners of a log. They may be garbled, so they are only searched."""

import re
from typing import NamedTuple

from msgspec.structs import asdict, replace

from everybuild.explain.logs.lines import SOURCE_SUFFIX
from everybuild.model.explanation import Setup
from everybuild.space import names
from everybuild.toolchains.arguments import ARCH_FLAGS, tool_of

_LONGEST_COMMAND = 1 << 15
_START = r"""(?<![^\s"'])"""
_DRIVER = re.compile(
    r"""(?<![^\s"'>])(?:[^\s"'=]*[/\\])?(?:\w+-){0,4}"""
    r"(?P<tool>nvcc|hipcc|(?:amd)?clang(?:\+\+)?|[gc]\+\+|g?cc|cmake|g?make)(?:-[\d.]+)?(?:\.exe|\.bin|\.bat)?"
    r"""["']?\s+(?!- |: |warning|fatal|error)"""
)
_SOURCE_END = re.compile(rf"""{SOURCE_SUFFIX}(?![^\s"'])""")
_OUTPUT = re.compile(r"""\s-o\s+["']?([^\s"']+)""")
_VALUE = r"""("[^"]*"|'[^']*'|(?:\\.|[^\s"'])*)"""
_DEFINE = re.compile(rf"""{_START}-D\s?([A-Za-z_]\w*)(?::[A-Z]+)?(?:(=){_VALUE})?""")
_VARIABLE = re.compile(rf"{_START}([A-Z_][A-Z\d_]*)={_VALUE}")
_ARCH_FLAGS = "|".join(flag.lstrip("-") for flag in ARCH_FLAGS if flag != "-gencode")  # it is found by its `arch=`
_ARCH_FLAG = re.compile(rf"""(?:\barch=|-(?:{_ARCH_FLAGS})[= ]|\bcode=)[\\"'\[]*([\w,:+-]+)""")
_ARCH = re.compile(r"(?:sm|compute|lto)_(\d+[af]?)\b|(gfx[\da-f]+)")
_ARCH_LIST = re.compile(
    r"""(?:(?:CUDA|HIP)_ARCHITECTURES|TORCH_CUDA_ARCH_LIST|GPU_TARGETS|PYTORCH_ROCM_ARCH)(?::STRING)?[=:] ?["']?"""
    r"((?:(?:gfx[\da-f]+|\d+\.?\d[af]?)(?:[-+:][\w:+-]+)?[;, ]?)+)"
)
_HARMLESS = re.compile(
    rf"{_START}(?:-O[0-3]|-G|-dc|-rdc[= ]true|-fgpu-rdc|-{{1,2}}(?:use_fast_math|(?:expt-)?extended-lambda)"
    r"""|-{1,2}expt-relaxed-constexpr|-Werror[= ]all-warnings|-Werror(?! [a-z])|-Wall|-Wextra)(?![^\s"'])"""
)
_SAME = {"-dc": "-rdc=true"}
_TOOLKIT_PATH = re.compile(r"(?i)\b(cuda|rocm)(?:[-_/ ]|\\v|/v|-toolkit-)?(\d\d?\.\d)(?:\.\d+)?(?=[/\\-]|\.targets)")
_BANNERS = {
    "cuda": re.compile(
        r"(?:Cuda compilation tools, release|CUDA compiler identification is NVIDIA|detected CUDA version \("
        r'|Found CUDA(?:Toolkit)?: .{0,300}?\(found (?:suitable )?version ") ?(\d+\.\d+)'
    ),
    "rocm": re.compile(r"(?:HIP|ROCm) version: (\d+\.\d+)"),
}
_HOST = re.compile(r"(?:CXX compiler identification is |-ccbin[= ]\S*?)(GNU|Clang|MSVC|g\+\+|gcc|clang\+\+)[ -](\d+)")
_HOST_HEADERS = re.compile(r"/include/c\+\+/(\d+)[/.]|/lib/gcc/[\w-]+/(\d+)[/.]")
_PACKAGE = re.compile(
    r"""(?i)(?<![\w-])(?:py)?(torch|nccl)(?:\.__version__| version| ==|==|-|(?= \d))[\s:='"]*v?(\d+\.\d+)(?=[.+\s]|$)"""
)
_MODE = re.compile(r"(?<!\S)-{1,2}(ptx|cubin|fatbin|optix-ir|genco)(?!\S)")
_CLANG_FOR_CUDA = re.compile(r"--cuda-gpu-arch|--offload-arch=sm_|-x ?cuda\b|CUDA compiler identification is Clang")
_HOSTS = {"GNU": "gcc", "g++": "gcc", "Clang": "clang", "clang++": "clang", "MSVC": "msvc"}


class LoggedCommand(NamedTuple):
    """A command line in a log. Most belong to steps that succeeded, so its text is searched only on demand."""

    tool: str
    text: str
    source: str

    @property
    def configures(self) -> bool:
        return self.tool.endswith("make")

    @property
    def vendor(self) -> str:
        """Empty if it is not a GPU compile."""
        if (kind := tool_of(self.tool)) in ("cuda", "rocm"):
            return str(kind)
        return "rocm" if "--offload-arch=gfx" in self.text else "cuda" if _CLANG_FOR_CUDA.search(self.text) else ""

    @property
    def output(self) -> str:
        return "".join(_OUTPUT.findall(self.text)[:1])

    @property
    def setup(self) -> Setup:
        defines = [(name, value.strip("\"'") if given else True) for name, given, value in _DEFINE.findall(self.text)]
        known = overlaid(stated(self.text), Setup(toolkit=toolkit_in_paths(self.text), linker=self._last("-fuse-ld=")))
        if self.configures:
            given = defines if self.tool == "cmake" else _VARIABLE.findall(self.text)
            options = {name: value.strip("\"'") for name, value in given if isinstance(value, str)}
            std = options.get("CMAKE_CUDA_STANDARD") or options.get("CMAKE_CXX_STANDARD") or ""
            return replace(known, options=options, std=names.std_key(std) or "")
        return replace(
            known,
            vendor=self.vendor,
            archs=archs_in(" ".join(_ARCH_FLAG.findall(self.text))),
            std=names.std_key(self._last("-std[= ]")) or "",
            macros=dict(defines) if self.source else None,
            flags=tuple(
                dict.fromkeys(_SAME.get(flag, flag).replace(" ", "=") for flag in _HARMLESS.findall(self.text))
            ),
            mode="".join(f"-{mode}" for mode in _MODE.findall(self.text)[:1]),
        )

    def _last(self, flag: str) -> str:
        return "".join(re.findall(rf"{flag}([\w+]+)", self.text)[-1:])


def call_in(piece: str) -> LoggedCommand | None:
    if "#$ " in piece[:80] or not (driver := _DRIVER.search(piece)):  # `#$` marks the inner commands of `nvcc -v`
        return None
    text, source = piece[:_LONGEST_COMMAND], ""
    if found := _SOURCE_END.search(text, driver.end()):
        source = re.split(r"""[\s"']""", text[max(found.start() - 500, 0) : found.end()])[-1]
    call = LoggedCommand(driver["tool"], text, source)
    return call if (call.configures and "=" in text) or (not call.configures and (source or call.output)) else None


def stated(text: str) -> Setup:
    """The configuration that a banner, a status line or a variable states."""
    versions = (f"{vendor}-{found[1]}" for vendor, banner in _BANNERS.items() if (found := banner.search(text)))
    listed = re.split("[;, ]", "".join(_ARCH_LIST.findall(text)[-1:]))
    archs = (names.arch_key(re.split("[-+:]", word)[0]) for word in listed)
    host = _HOST.search(text)
    return Setup(
        toolkit=names.toolkit_key(next(versions, "")) or "",
        archs=tuple(dict.fromkeys(filter(None, archs))),
        host=f"{_HOSTS.get(host[1], host[1])}-{host[2]}" if host else "",
        compiler="clang" if _CLANG_FOR_CUDA.search(text) else "",
        packages={name.lower(): release for name, release in _PACKAGE.findall(text)},
    )


def host_in_paths(text: str) -> str:
    found = _HOST_HEADERS.search(text)
    return f"gcc-{found[1] or found[2]}" if found else ""


def toolkit_in_paths(text: str) -> str:
    found = _TOOLKIT_PATH.search(text)
    return (found and names.toolkit_key(f"{found[1]}-{found[2]}")) or ""


def archs_in(text: str) -> tuple[str, ...]:
    keys = (names.arch_key(number or amd) for number, amd in _ARCH.findall(text))
    return tuple(dict.fromkeys(filter(None, keys)))


def overlaid(*setups: Setup) -> Setup:
    """Merge setups: each field comes from the last one that has it."""
    fields = (field for setup in setups for field in asdict(setup).items())
    return Setup(**{name: value for name, value in fields if value or (name, value) == ("macros", {})})
