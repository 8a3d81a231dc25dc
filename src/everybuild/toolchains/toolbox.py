"""Find each tool on the machine, or else install it, and identify it for cache keys."""

import os
import re
import shutil
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from everybuild.errors import DiskFull, EverybuildError, Unavailable
from everybuild.model import Events
from everybuild.model.places import CC, CUDA_CLANG, CXX, GPU_COMPILER, TOOLKIT
from everybuild.settings.packages import Package
from everybuild.space import ToolchainId, names
from everybuild.store import Files, Finished, Processes, key_of
from everybuild.toolchains import cuda_wheels
from everybuild.toolchains.cuda import Cuda
from everybuild.toolchains.cuda_clang import CudaClangs
from everybuild.toolchains.dependencies import Dependencies
from everybuild.toolchains.home import classic_layout_command, lacks, merged
from everybuild.toolchains.hosts import Host, Hosts, c_compiler, program_version
from everybuild.toolchains.identities import Identities
from everybuild.toolchains.installer import Installer, NotOffered, install_command
from everybuild.toolchains.libraries import installable
from everybuild.toolchains.records import Installation, Toolchain, Vendor
from everybuild.toolchains.rocm import AMD_LAYOUT, CLANG, Rocm
from everybuild.toolchains.rocm_home import NEWER_CLANG, NEWER_PACKAGES, amd_layout, with_newer_clang
from everybuild.toolchains.stubs import Stubs

VENDORS: dict[str, Vendor] = {vendor.family: vendor for vendor in (Cuda(), Rocm())}

FALLBACK_TOOLKIT = ToolchainId("cuda", (12, 9))
"""The toolkit for a machine with none: the newest that still supports the architectures below sm_75."""

PROGRAMS = {
    "lld": ("ld.lld", ["lld=19"]),
    "mold": ("ld.mold", ["mold"]),
    "cmake": ("cmake", ["cmake=3.31"]),  # the last that accepts projects written for CMake before 3.5
    "ninja": ("ninja", ["ninja"]),
    "meson": ("meson", ["meson"]),
}
"""The other programs that can be installed, each with its executable and its packages."""

_READ_BY_TOOLS = re.compile(
    r"CPATH|(C|CPLUS|OBJC)_INCLUDE_PATH|(LD_)?LIBRARY_PATH|LD_RUN_PATH|COMPILER_PATH|GCC_EXEC_PREFIX|SOURCE_DATE_EPOCH"
    r"|NVCC_\w+|(CUDAFE|PTXAS)_FLAGS|HIPCC_\w+|HIP_\w+|HCC_\w+|DEVICE_LIB_PATH|CCC_OVERRIDE_OPTIONS"
    r"|NIX_(CC|BINTOOLS|CFLAGS|LDFLAGS)\w*"
)


def vendor_of(key: ToolchainId) -> Vendor:
    return VENDORS[key.platform]


class Toolbox:
    """The compilers, linkers and build tools of a run."""

    def __init__(
        self, files: Files, processes: Processes, events: Events, *, offline: bool, env: Mapping[str, str]
    ) -> None:
        self.files, self.processes = files, processes
        self.installer = Installer(files.store.home, events, offline)
        self.project_env = dict(env)
        inherited = {name: value for name, value in os.environ.items() if _READ_BY_TOOLS.fullmatch(name)}
        self.tool_env = inherited | self.project_env
        """All that the tools see of the environment, besides PATH. It is part of every cache key."""
        self._path = self.tool_env.pop("PATH", "") or os.pathsep.join(os.get_exec_path())
        self.hosts = Hosts(files, self.installer, self._path, self._ask)
        self.cuda_clangs = CudaClangs(files, self.installer, self._path, self._ask)
        self.identities = Identities(files, lambda: self.tool_env, self._ask)
        self.provided: dict[ToolchainId, tuple[str, ...]] = {}
        """The library packages added to each toolkit. With these, `provide` makes the same toolkit elsewhere."""
        self.dependencies = Dependencies(self.installer, self._stubs)
        self._homes: dict[ToolchainId, Installation] = {}
        self._changing = threading.RLock()
        self._given: dict[ToolchainId, Installation] = {}
        self._toolchains: dict[ToolchainId, Toolchain] = {}
        self._programs: dict[str, str] = {}

    def variables(self, toolchain: Toolchain | None) -> dict[str, str]:
        """`tool_env`, with the releases of the packages that are axes."""
        return self.dependencies.variables(self.tool_env, toolchain.packages if toolchain else {})

    def env(self, toolchain: Toolchain | None = None, linker: str = "") -> dict[str, str]:
        path = [*toolchain.installation.folders, *toolchain.driver_folders, self._path] if toolchain else [self._path]
        path[-1:-1] = self.dependencies.programs(toolchain.packages if toolchain else {})
        if linker in PROGRAMS:
            path.append(os.path.dirname(self.program(linker)))
        own = {"PATH": os.pathsep.join(path), "LC_ALL": "C", "HOME": os.path.expanduser("~")}
        own["CCACHE_DISABLE"] = "1"  # where it poses as the compiler, it could not write to its cache
        needed, given = toolchain.env if toolchain else {}, self.variables(toolchain)
        for name in needed.keys() & given.keys():
            if name.endswith("LIBRARY_PATH"):
                needed[name] = os.pathsep.join([given[name], needed[name]])
        return given | needed | own

    def paths(self, toolchain: Toolchain) -> dict[str, str]:
        """The path for each placeholder of a tool in a command."""
        found = toolchain.installation
        paths = {GPU_COMPILER: found.compiler, TOOLKIT: found.root, CXX: toolchain.cxx, CC: toolchain.cc}
        if found.key.platform == "cuda":
            paths[CUDA_CLANG] = self.cuda_clangs.path(found)
        if found.amd_layout:
            paths |= {AMD_LAYOUT: found.amd_layout, CLANG: f"{found.amd_layout}/llvm/bin/clang++"}
        return paths

    def _ask(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Finished:
        with self.files.store.scratch() as scratch:
            return self.processes.run(argv, scratch, env=self.env() | dict(env or {}))

    def _inspect(self, vendor: Vendor, compiler: str) -> Installation | None:
        def learn() -> tuple[list[Installation], list[str]]:
            found = vendor.inspect(compiler, lambda argv: self._ask(argv, vendor.env))
            # A compiler that did not answer may work once a program that it calls is installed.
            return ([found], list(found.parts)) if found else ([], [compiler, *os.get_exec_path()])

        if not os.path.isfile(compiler) or not os.access(compiler, os.X_OK):
            return None
        try:
            return next(
                iter(self.files.fact(key_of(inspect=compiler, vendor=vendor.family), list[Installation], learn)), None
            )
        except DiskFull:  # that says nothing about this compiler
            raise
        except Unavailable:
            return None

    @cached_property
    def on_machine(self) -> dict[ToolchainId, Installation]:
        """The toolkits found on the machine: the first of each version."""
        found: dict[ToolchainId, Installation] = {}
        for vendor in VENDORS.values():
            name, roots = vendor.compiler_name, vendor.usual_roots()
            on_path = filter(None, (shutil.which(name, path=directory) for directory in os.get_exec_path()))
            in_roots = [*(f"{root}/bin/{name}" for root in roots), *vendor.wrappers(self.files.store, roots)]
            for compiler in dict.fromkeys([*on_path, *in_roots]):
                if installation := self._inspect(vendor, os.path.abspath(compiler)):
                    found.setdefault(installation.key, installation)
        return found

    def identify(self, word: str, folder: Path, taken: Sequence[ToolchainId] = ()) -> ToolchainId:
        """The key of a toolkit that is given by name or by path. Nothing is installed yet."""
        if name := names.toolkit_key(word):
            self._require_release(key := ToolchainId.named(name))
            return key
        path = os.path.abspath(folder / os.path.expanduser(word))
        for vendor in VENDORS.values():
            compilers = (f"{path}/bin/{vendor.compiler_name}", f"{path}/{vendor.compiler_name}", path)
            for compiler in (*compilers, *vendor.wrappers(self.files.store, [path])):
                if found := self._inspect(vendor, compiler):
                    key = replace(found.key, copy=len(taken)) if found.key in taken else found.key
                    self._given[key] = found
                    return key
        raise EverybuildError(f"no working nvcc or hipcc at `{word}`: give the toolkit's directory, or its compiler")

    def _require_release(self, key: ToolchainId) -> None:
        """Reject a version that was never released. Only a registry knows that of those after the known ones."""
        released = vendor_of(key).released()
        if any(key.version == own.version for own in released):
            return
        known = {*released, *self.at_hand(key.platform)}
        if key.version > released[-1].version and all(key.version != own.version for own in known):
            if key.platform != "cuda" or self.installer.offline or not (newer := cuda_wheels.released(self.installer)):
                return
            known |= newer
        if all(key.version != own.version for own in known):
            major, minor = key.version
            near = min(known, key=lambda k: (abs(k.version[0] - major), abs(k.version[1] - minor), k.version))
            raise EverybuildError(f"{key} does not exist; did you mean `{near}`?")

    def offered(self, family: str) -> list[ToolchainId]:
        """The toolkits that are on the machine, installed, or available from a registry, oldest first."""
        vendor = VENDORS[family]
        choices = {str(key): packages for key in vendor.released() if (packages := vendor.packages(key.version))}
        wheels = cuda_wheels.released(self.installer) if family == "cuda" and not self.installer.offline else ()
        return sorted({*self.at_hand(family), *map(ToolchainId.named, self.installer.offers(choices)), *wheels})

    def comes_as_wheels(self, key: ToolchainId) -> bool:
        """conda-forge comes first, since its libraries have the real symbols."""
        if self.installer.prefix(str(key)) or key in self.on_machine or key.platform != "cuda" or key.version < (13,):
            return cuda_wheels.is_from_wheels(self.installer, key) and key not in self.on_machine
        on_conda = self.installer.offers({str(key): vendor_of(key).packages(key.version)})
        return not on_conda and key in cuda_wheels.released(self.installer)

    def is_given(self, key: ToolchainId) -> bool:
        """Whether the user has named it by its path."""
        return key in self._given

    def at_hand(self, family: str) -> list[ToolchainId]:
        """The toolkits that need no download, oldest first."""
        installed = map(ToolchainId.named, filter(names.toolkit_key, self.installer.installed()))
        return sorted(key for key in {*self.on_machine, *installed} if key.platform == family)

    def installation(self, key: ToolchainId) -> Installation:
        """A toolkit as it was found or installed, without a host compiler or added libraries."""
        toolkit = key.toolkit
        if toolkit.compiler:
            return self._with_newer_clang(self.installation(replace(toolkit, compiler="")))
        found = self._given.get(toolkit) or self.on_machine.get(toolkit) or self.install(toolkit)
        if found.clang and not found.amd_layout:
            flags = [f"--rocm-device-lib-path={found.device_libraries}"]
            with suppress(Unavailable):  # hipcc alone still works
                layout = amd_layout(self.files.store, found.root, found.clang, flags, found.compiler)
                return replace(found, amd_layout=str(layout))
        return found

    def _with_newer_clang(self, rocm: Installation) -> Installation:
        """The ROCm with a newer clang, for only those architectures that its own clang does not support."""
        prefix = self.installer.ensure(f"hip-{NEWER_CLANG}", NEWER_PACKAGES)
        if found := self._inspect(VENDORS["rocm"], with_newer_clang(self.files.store, rocm.root, prefix)):
            archs = tuple(arch for arch in found.archs if arch not in rocm.archs)
            return replace(found, key=replace(rocm.key, compiler=NEWER_CLANG), archs=archs)
        raise Unavailable(f"{NEWER_CLANG} cannot compile the headers of {rocm.key}: install a newer ROCm")

    def toolchain(self, key: ToolchainId) -> Toolchain:
        """The toolchain, installed if necessary. Raises `Unavailable`, saying how to get it."""
        with self._changing:
            if key not in self._toolchains:
                found = self._homes.get(key.toolkit) or self.installation(key)
                if host := Host.named(key.host):
                    cxx, special = self.hosts.compiler(host), True
                else:
                    cxx, special = self.hosts.default(found, self.project_env.get("CXX"))
                setup = " && ".join(filter(None, [self.hosts.setup_command(cxx), self._setup(key.toolkit, found)]))
                packages = {name: self.dependencies.release(name, release) for name, release in key.releases}
                self._toolchains[key] = Toolchain(vendor_of(key), found, cxx, c_compiler(cxx), special, setup, packages)
            return self._toolchains[key]

    def _setup(self, toolkit: ToolchainId, found: Installation) -> str:
        vendor = vendor_of(toolkit)
        if not (packages := vendor.packages(toolkit.version)):
            return f"# {vendor.how_to_get(found.key)}"
        if self.comes_as_wheels(found.key):
            return cuda_wheels.setup_command(found.root, found.key, self.provided.get(toolkit, ()))
        if toolkit not in self._homes:
            return install_command(str(self.installer.home / str(found.key)), packages)
        install = install_command(found.root, [*packages, *self.provided.get(toolkit, ())])
        return f"{install} && {classic_layout_command(found.root)}"

    def provide(self, key: ToolchainId, packages: Iterable[str]) -> None:
        """Add the headers and stubs of missing libraries to a toolkit, if they are available.

        Its `paths` change, so call this before any command is made.
        """
        toolkit = key.toolkit
        with self._changing, suppress(Unavailable):
            found = self.installation(toolkit)
            wanted = installable([*packages, *self.provided.get(toolkit, ())]) if found.libraries else []
            missing = [package for package in wanted if lacks(found, package)]
            if prefixes := self._libraries(found.key, missing):
                self._use_home(toolkit, merged(self.files.store, found, list(prefixes.values())))
                self.provided[toolkit] = tuple(prefixes)

    def _libraries(self, key: ToolchainId, packages: Sequence[str]) -> dict[str, Path]:
        parts = list(filter(cuda_wheels.is_part, packages)) if packages and self.comes_as_wheels(key) else []
        prefixes = self.installer.libraries(str(key), key.version, [name for name in packages if name not in parts])
        for package in parts:
            with suppress(Unavailable):
                prefixes[package] = cuda_wheels.library(self.installer, self._stubs(), key, package)
        return prefixes

    def headers_of(self, key: ToolchainId, package: str) -> list[Path]:
        """The further directories that give a toolkit one of its libraries, if it lacks that. Raises `Unavailable`."""
        if not lacks(found := self.toolchain(key.toolkit).installation, package) or not found.libraries:
            return []
        if not (prefix := self._libraries(found.key, [package]).get(package)):
            raise Unavailable(f"{package} is not available for {key.toolkit}")
        return sorted(prefix.glob("targets/*/include")) or [prefix / "include"]

    def has_library(self, key: ToolchainId, package: str) -> bool:
        """Whether a toolkit has one of its libraries, or can get it."""
        if key in self.on_machine and not lacks(self.on_machine[key], package):
            return True
        is_wheel = cuda_wheels.is_part(package) and self.comes_as_wheels(key)
        return is_wheel or self.installer.has_libraries(str(key), key.version, [package])

    def _stubs(self) -> Stubs:
        return Stubs(self.files.store, self.processes, self.env())

    def supply(self, package: Package) -> None:
        """Make a package known to all tools, if it is available. Call this before any command is made."""
        if package.name not in self.dependencies.supplied and (prefix := self.dependencies.supply(package)):
            self.tool_env = self.dependencies.variables(self.tool_env, {package.name: prefix})

    def home(self, key: ToolchainId) -> Path:
        """The toolkit's directory in the classic layout, for CUDA_HOME or ROCM_PATH. `paths` uses it from now on."""
        toolkit = key.toolkit
        with self._changing:
            found = self._homes.get(toolkit) or self.installation(toolkit)
            if not found.libraries:  # a ROCm, or a toolkit that a distribution has spread over /usr
                return Path(found.amd_layout or Path(found.compiler).parents[1])
            if not all(os.path.isdir(f"{found.root}/{name}") for name in ("include/crt", "lib64")):
                found = self._use_home(toolkit, merged(self.files.store, found, []))
            return Path(found.root)

    def _use_home(self, toolkit: ToolchainId, home: Installation) -> Installation:
        self._homes[toolkit] = home
        self._toolchains = {key: kept for key, kept in self._toolchains.items() if key.toolkit != toolkit}
        return home

    def install(self, key: ToolchainId) -> Installation:
        vendor = vendor_of(key)
        if not (packages := vendor.packages(key.version)):
            have = ", ".join(str(known) for known in self.on_machine if known.platform == vendor.family)
            seen = f" (it has {have})" if have else ""
            raise Unavailable(f"{key} is not on this machine{seen}: {vendor.how_to_get(key)}")
        try:
            if self.comes_as_wheels(key):
                compiler = f"{cuda_wheels.install(self.installer, key)}/bin/{vendor.compiler_name}"
            else:
                compiler = self.installer.executable(str(key), vendor.compiler_name, packages)
        except NotOffered as error:
            raise Unavailable(f"{error}: {vendor.how_to_get(key)}") from error
        if found := self._inspect(vendor, compiler):
            return found
        raise Unavailable(f"the installed {key} does not run: `everybuild toolchains remove {key}`, and try again")

    def cmake(self, at_least: tuple[int, ...] = ()) -> str:
        """The machine's CMake if it is new enough, else an installed one. Raises `Unavailable`."""

        def is_new_enough(program: str) -> bool:
            found = program_version(self.files, self._ask, program, "--version", r"version (\d+)\.(\d+)\.(\d+)")
            return found >= at_least

        at_least, installer = at_least[:3], self.installer
        if (own := shutil.which("cmake", path=self._path)) and is_new_enough(own):
            return own
        if at_least[:2] <= (3, 31) and is_new_enough(usual := installer.executable("cmake", *PROGRAMS["cmake"])):
            return usual
        newer = (f"{installer.home}/{name}/bin/cmake" for name in installer.installed() if name.startswith("cmake-"))
        if found := next(filter(is_new_enough, newer), None):
            return found
        wanted = ".".join(map(str, at_least))
        return installer.executable(f"cmake-{wanted}", "cmake", [f"cmake>={wanted}"])

    def program(self, name: str) -> str:
        if name not in self._programs:
            executable, packages = PROGRAMS[name]
            found = shutil.which(executable, path=self._path)
            self._programs[name] = found or self.installer.executable(name, executable, packages)
        return self._programs[name]

    def require_linker(self, linker: str) -> None:
        if linker in PROGRAMS:
            self.program(linker)
        elif not shutil.which(f"ld.{linker}", path=self._path):
            raise Unavailable(f"ld.{linker} is not on PATH: install binutils with it")
