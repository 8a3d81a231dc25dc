"""A toolkit and host compilers that record a recipe's calls and leave placeholders. Probes reach the real tools."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from everybuild.buildsystems.recorded import Call
from everybuild.errors import Unavailable
from everybuild.space import ToolchainId
from everybuild.toolchains import Toolbox
from everybuild.toolchains.toolbox import VENDORS, vendor_of

LOG, IN_RECIPE = "EVERYBUILD_LOG", "EVERYBUILD_IN_RECIPE"
MARK = "everybuild placeholder"
"""In each placeholder, and so in what other tools make of one."""

_HOST_COMPILER = re.compile(r"(?:\w+-(?:\w+-)?linux-gnu-)?(?:gcc|g\+\+|cc|c\+\+|(?:amd)?clang(?:\+\+)?)(?:-[\d.]+)?")
_ARCHIVER = re.compile(r"(?:\w+-(?:\w+-)?linux-gnu-)?(?:gcc-|llvm-)?ar(?:-\d+)?")
_HOMES = {
    "cuda": ("CUDA_HOME", "CUDA_PATH", "CUDAPATH", "CUDA_ROOT", "CUDA_DIR", "CUDA_INSTALL_PATH"),
    "rocm": ("ROCM_PATH", "ROCM_HOME", "HIP_PATH"),
}
DECIDED = "|".join(["CC", "CXX", "NVCC", "HIPCC", "CUDACXX", *_HOMES["cuda"], *_HOMES["rocm"]])
"""The variables that choose a compiler. The configuration does that."""
_MAKEFILES_OUTSIDE = "$(abspath $(filter-out %.d %.Po %.Plo,$(filter /% ../% ./../%,$(MAKEFILE_LIST))))"
_VERSION = r"(?:-(?:[\d.]*\d|\$\(\w+\)|\$\{\w+\}|\.)+)?(?![\w*-])"
_USUAL_HOMES = {"cuda": rf"/(?:usr/local|opt)/cuda{_VERSION}", "rocm": rf"/opt/rocm{_VERSION}"}

_RECORD = r"""
record() {
    id=$$; while [ -e "$EVERYBUILD_LOG/$id" ]; do id=$id-; done
    printf '%s\0' "$(pwd -P)" "$name" "$@" >"$EVERYBUILD_LOG/$id"
    echo "$id" >>"$EVERYBUILD_LOG/order"
    echo "$EVERYBUILD_MAKEFILES" >>"$EVERYBUILD_LOG/makefiles"
}
# The copy has links to the user's files, and nothing may be written through those.
in_copy() {
    case $1 in */*) directory=${1%/*}/ ;; *) directory=. ;; esac
    case $(cd -P "$directory" 2>/dev/null && pwd -P)/ in "${EVERYBUILD_LOG%/*/*}"/*) ;; *) return 1 ;; esac
}
really() { unset EVERYBUILD_IN_RECIPE $homes; exec "$real" "$@"; }
[ -n "$EVERYBUILD_IN_RECIPE" ] || really "$@"
"""
_COMPILER = r"""
# Make removes intermediate files, and a recipe its response files.
keep() {
    [ "$1" -nt "$EVERYBUILD_LOG/start" ] && in_copy "$1" || return 0
    kept=$EVERYBUILD_LOG/kept$(realpath "$1"); mkdir -p "${kept%/*}"; cp "$1" "$kept"
}
leave() {
    in_copy "$1" || return 0
    [ ! -L "$1" ] || rm -f "$1"
    case $2 in
        program) rm -f "$1"; printf '#!/bin/sh\nexec %s %s "$0" "$@"\n' "$helper" "$id" >"$1"; chmod +x "$1" ;;
        d) : >"$1" ;;
        ptx) echo '// everybuild placeholder' >"$1" ;;
        *) cat "$object" >"$1" ;;
    esac
}
kind=program output= depfile= deps= files= stems= before=
for word do
    case $before in
        -o|--output-file) output=$word before=; continue ;;
        -MF) depfile=$word before=; continue ;;
        -MT|-MQ) before=; continue ;;
        -optf|--options-file) word=@$word ;;
    esac
    before=$word
    case $word in
        -|-E|-MG|--version|--help|-\#\#\#|-dryrun|--dryrun|-print-*|--print-*|/dev/null|conftest*|*/conftest*|\
        *CMakeTmp*|*CMakeScratch*|*CompilerId*|*CompilerABI*) really "$@" ;;
        -M|-MM) kind=d ;;
        -MD|-MMD) deps=1 ;;
        -Wp,-MD,*|-Wp,-MMD,*) depfile=${word#-Wp,-M*D,} ;;
        -[cS]|-dc|-dw|--compile|--device-c|-*shared|-dlink|--device-link|-r|-lib) [ $kind != program ] || kind=o ;;
        -ptx|--ptx|-cubin|--cubin|-fatbin|--fatbin) kind=${word##*-} ;;
        -o*[./]*) output=${word#-o} ;;
        --output-file=*) output=${word#*=} ;;
        -*) ;;
        @*) files=1; keep "${word#@}" ;;
        *.cu|*.hip|*.c|*.cc|*.cpp|*.cxx|*.C|*.S|*.s)
            files=1; keep "$word"; word=${word##*/}; stems="$stems${word%.*}/" ;;
        *) [ ! -f "$word" ] || files=1 ;;
    esac
done
[ -n "$files$output" ] || really "$@"
record "$@"
[ -z "$depfile" ] || leave "$depfile" d
[ -z "$deps" ] || [ -n "$depfile" ] || [ -z "$output" ] || leave "${output%.*}.d" d
if [ -n "$output" ]; then leave "$output" $kind
elif [ $kind = program ]; then leave a.out program
elif [ $kind != d ]; then
    set -f; IFS=/
    for stem in $stems; do leave "$stem.$kind" $kind; [ -z "$deps" ] || leave "$stem.d" d; done
fi
"""
_ARCHIVE = r"""
record "$@"
for word do case $word in *.a) in_copy "$word" || exit 0; break ;; esac; done
really "$@"
"""
_NVIDIA_SMI = r"""
case "$*" in
    *--query-gpu*)
        case "$*" in *noheader*) ;; *) echo "$*" | sed 's/.*--query-gpu[= ]\([^ ]*\).*/\1/' ;; esac
        echo "$*" | sed 's/.*--query-gpu[= ]\([^ ]*\).*/\1/; s/compute_cap/8.0/; s/\(gpu_\)*name/NVIDIA A100/
            s/count/1/; s/index/0/; s/driver_version/999.0/; s/memory\.[a-z]*/40960/g; s/,/, /g' ;;
    *) echo 'GPU 0: NVIDIA A100' ;;
esac
"""
_GPU_PROBES = {
    "cuda": {"nvidia-smi": _NVIDIA_SMI, "__nvcc_device_query": "printf 80", "nvptx-arch": "echo sm_80"},
    "rocm": {
        "rocm_agent_enumerator": "echo gfx90a",
        "amdgpu-arch": "echo gfx90a",
        "offload-arch": "echo gfx90a",
        "rocminfo": "echo '  Name:                    gfx90a'",
    },
}
"""Each reports one GPU that every toolkit supports, whatever this machine has."""


class StandIns:
    """The recording tools for one toolkit. The other vendor's compiler is hidden, so the build cannot choose it."""

    def __init__(self, directory: Path, toolbox: Toolbox, toolkit: ToolchainId, with_clang: bool = False) -> None:
        """`with_clang`: the build may compile CUDA with clang, so it must find one."""
        self.directory, self.home, self.tools = directory, directory / "toolkit", directory / "bin"
        self.vendor, real_home, toolchain = vendor_of(toolkit), toolbox.home(toolkit), toolbox.toolchain(toolkit)
        env = toolbox.env(toolchain)
        if not (make := shutil.which("gmake", path=env["PATH"]) or shutil.which("make", path=env["PATH"])):
            raise Unavailable("make is not on PATH: install GNU Make")
        self.object = directory / "placeholder.o"
        (source := directory / "placeholder.c").write_text(f'static char mark[] __attribute__((used)) = "{MARK}";\n')
        argv = [toolchain.cxx, "-c", "-x", "c", str(source), "-o", str(self.object)]
        done = toolbox.processes.run(argv, directory, env=env)
        if done.code:
            raise Unavailable(f"{toolchain.cxx} cannot compile an empty file: {done.stderr.strip()}")
        self.tools.mkdir()
        self._lay_out_home(real_home)
        own = {"cc": toolchain.cc, "gcc": toolchain.cc, "c++": toolchain.cxx, "g++": toolchain.cxx}
        if with_clang and toolkit.platform == "cuda":
            with suppress(Unavailable):  # only the configurations that call it are unchecked
                toolbox.cuda_clangs.provide(toolchain.installation)
            own |= dict.fromkeys(("clang", "clang++"), toolbox.cuda_clangs.path(toolchain.installation))
        self.names = self._wrap_host_tools(env["PATH"], own)
        self._wrap(self.home / "bin" / self.vendor.compiler_name, toolchain.installation.compiler, _COMPILER)
        for name, answer in _GPU_PROBES[self.vendor.family].items():
            _script(self.home / "bin" / name, answer)
        # Only recipes get the mark, so the probes of `$(shell …)` can be told apart from the build's own calls.
        marking = shlex.quote(f"--eval=%: export {IN_RECIPE} = 1")
        marking += " " + shlex.quote(f"--eval=%: export EVERYBUILD_MAKEFILES = {_MAKEFILES_OUTSIDE}")
        _script(self.tools / "make", f'unset {IN_RECIPE}; exec {shlex.quote(make)} {marking} "$@"')
        package = shlex.quote(str(Path(__file__).parents[3]))
        helper = f'{shlex.quote(sys.executable)} -P -m {__package__}.helper "$@"'
        _script(directory / "helper", f"PYTHONPATH={package}${{PYTHONPATH:+:$PYTHONPATH}} exec {helper}")
        path = [
            str(self.home / "bin"),
            str(self.tools),
            *map(self._without_other_vendor, env["PATH"].split(os.pathsep)),
        ]
        self.env = env | home_variables(self.vendor.family, str(self.home))
        self.env |= {"PATH": os.pathsep.join(path), "MAKE": str(self.tools / "make")}

    def _lay_out_home(self, real: Path) -> None:
        (self.home / "bin").mkdir(parents=True)
        for entry in real.iterdir():
            if entry.name != "bin":
                (self.home / entry.name).symlink_to(entry)
        for tool in (real / "bin").glob("hip*" if real == Path("/usr") else "*"):
            (self.home / "bin" / tool.name).symlink_to(tool)
        if self.vendor.family == "rocm" and not (self.home / "hip").exists():
            (self.home / "hip").symlink_to(".")

    def _wrap_host_tools(self, path: str, own: Mapping[str, str]) -> list[str]:
        names = {
            name for directory in path.split(os.pathsep) if os.path.isdir(directory) for name in os.listdir(directory)
        }
        wrapped = []
        for name in sorted(names | own.keys()):
            body = _COMPILER if _HOST_COMPILER.fullmatch(name) else _ARCHIVE if _ARCHIVER.fullmatch(name) else None
            if (body or name == "strip") and (real := own.get(name) or shutil.which(name, path=path)):
                self._wrap(self.tools / name, real, body or "")
                wrapped.append(name)
        for launcher in ("ccache", "sccache", "distcc"):
            _script(self.tools / launcher, 'case $1 in -*|"") ;; *) exec "$@" ;; esac')
        return wrapped

    def _wrap(self, path: Path, real: str, body: str) -> None:
        values = {"name": path.name, "real": real, "object": self.object, "helper": self.directory / "helper"}
        values["homes"] = " ".join(_HOMES[self.vendor.family])
        _script(path, " ".join(f"{name}={shlex.quote(str(value))}" for name, value in values.items()) + _RECORD + body)

    def _without_other_vendor(self, directory: str) -> str:
        rivals = {vendor.compiler_name for vendor in VENDORS.values() if vendor is not self.vendor}
        if not os.path.isabs(directory) or not any(os.path.exists(f"{directory}/{name}") for name in rivals):
            return directory
        view = self.directory / "path" / os.path.realpath(directory).lstrip("/")
        if not view.exists():
            view.mkdir(parents=True)
            for name in set(os.listdir(directory)) - rivals - {"hipconfig", "nvidia-smi"}:
                (view / name).symlink_to(f"{directory}/{name}")
        return str(view)

    def variable(self, name: str, value: str) -> str:
        """The value to pass on for a user's variable. A path to a toolkit or its compiler leads to the stand-ins."""
        compiler = f"bin/{self.vendor.compiler_name}"
        if re.search("CUDA|NVCC|ROCM|HIP", name) and os.path.isabs(value):
            if os.path.isfile(f"{value}/{compiler}"):
                return str(self.home)
            if value.endswith(compiler):
                return str(self.home / compiler)
        return self.redirected(value)

    def redirected(self, text: str) -> str:
        """A build file's text, with its paths to toolkits and compilers leading to the stand-ins."""
        for family, usual in _USUAL_HOMES.items():
            home = self.home if family == self.vendor.family else self.directory / "absent"
            text = re.sub(rf"(?<![\w./]){usual}|(?<=-[IL]){usual}", str(home), text)
        places = dict.fromkeys(self.names, self.tools) | {self.vendor.compiler_name: self.home / "bin"}
        return re.sub(
            r"(?<![\w./])(?<!wildcard )/usr(?:/local)?/bin/([\w+.-]+)",
            lambda path: f"{places[path[1]]}/{path[1]}" if path[1] in places else path[0],
            text,
        )


def home_variables(family: str, home: str) -> dict[str, str]:
    return dict.fromkeys(_HOMES[family], home)


def _script(path: Path, body: str) -> None:
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def recorded_calls(log: Path) -> Mapping[str, Call]:
    """The recorded calls by their ids, in the order in which they were made."""
    order = (log / "order").read_text().split() if (log / "order").exists() else []
    records = {name: os.fsdecode((log / name).read_bytes()).split("\0")[:-1] for name in order}
    return {name: Call(tuple(words[1:]), words[0]) for name, words in records.items()}


def makefiles_read(log: Path) -> list[str]:
    """The absolute paths of the makefiles that a make included from outside its own directory."""
    words = os.fsdecode((log / "makefiles").read_bytes()).split() if (log / "makefiles").exists() else []
    return sorted(filter(os.path.isfile, set(words)))
