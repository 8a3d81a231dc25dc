"""What build scripts see of the user's environment and home, and what of that the cache notices."""

import os
import shutil
import ssl
import sys
import sysconfig
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import KERNEL, Workspace, script

import everybuild
from everybuild.errors import EverybuildError
from everybuild.store.cache import unpacked
from everybuild.store.copy import Copy

CMAKE = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n"
LIBRARY = "add_library(k OBJECT k.cpp)\n"
SETUP = """
import os
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
{}
extension = CUDAExtension("ops", ["k.cu"], extra_compile_args=[f"-DTILE={{tile}}"])
setup(name="ops", ext_modules=[extension], cmdclass={{"build_ext": BuildExtension}})
"""
TILED = "#if TILE + 0 != 32\n#error wrong tile\n#endif\n"
COMPILE = "k.o: k.cu\n\tnvcc -DTILE=$(TILE) -c k.cu -o k.o\n"
COMMIT = "git init -q . && git add -A && git -c user.name=dev -c user.email=dev@example.com commit -qm one"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return Workspace(tmp_path / "home")


def tiled(project, files, **build):
    is_cmake = any(name.endswith("CMakeLists.txt") for name in files)
    project.write(({"k.cpp": TILED} if is_cmake else {"k.cu": TILED + KERNEL}) | files)
    return project.settings(sources=None, build={"python": sys.executable} | build)


def cmake(lines):
    return {"CMakeLists.txt": f"{CMAKE}{LIBRARY}{lines}\ntarget_compile_definitions(k PRIVATE TILE=${{TILE}})\n"}


def builds(project, **options):
    """Whether the scripts gave the compiler the right tile."""
    report = project.check("predict", **options)
    assert report.complete, report.unchecked
    return not report.findings


def cached_bytes(cache):
    files = [path for shelf in ("blobs", "results", "facts") for path in (cache / shelf).rglob("*") if path.is_file()]
    return b"".join(unpacked(path.read_bytes()) for path in files)


NAMING = {
    "cmake": cmake("set(TILE $ENV{MY_TILE})"),
    "cmake, computed": cmake("set(part TILE)\nset(TILE $ENV{MY_${part}})"),
    "cmake, above": cmake("include(../tile.cmake)") | {"../tile.cmake": "set(TILE $ENV{MY_TILE})"},
    "make": {"Makefile": f"TILE = $(MY_TILE)\n{COMPILE}"},
    "make, above": {"Makefile": f"D = ../mk\ninclude $(D)/rules\n{COMPILE}", "../mk/rules": "TILE = $(MY_TILE)"},
    "generator": {"Makefile": f"TILE = $(shell sh tools/tile.sh)\n{COMPILE}", "tools/tile.sh": "echo $MY_TILE"},
    "setup.py, computed": {"setup.py": SETUP.format("tile = os.environ.get('_'.join(['MY', 'TILE']))")},
}


@pytest.mark.parametrize("how", NAMING)
def test_a_variable_that_the_build_files_name_is_passed_and_is_in_the_key(project, monkeypatch, how):
    tiled(project, NAMING[how])
    verdicts = []
    for value in "32", "64":
        monkeypatch.setenv("MY_TILE", value)
        verdicts.append(builds(project))
    assert verdicts == [True, False]


LOGGING = {
    "cmake": cmake("execute_process(COMMAND env OUTPUT_FILE ${CMAKE_BINARY_DIR}/env.h)\nset(TILE 32)"),
    "make": {"Makefile": f"# CI_TOKEN is for $(CI_TOKEN)\nTILE = 32\n{COMPILE}\tenv >env.h; : $(GIT_DIR)\n"},
    "setup.py": {"setup.py": SETUP.format("os.system('env >env.h'); tile = 32")},
}


@pytest.mark.parametrize("system", LOGGING)
def test_tokens_and_the_variables_of_a_git_hook_reach_no_script(project, monkeypatch, empty_cache, home, system):
    for name in "CI_TOKEN", "CUDA_API_TOKEN", "CONDA_TOKEN", "GIT_INDEX_FILE", "GIT_DIR":
        monkeypatch.setenv(name, "/made-up-secret")
    unrelated = {"release.sh": "upload $CI_TOKEN", "Makefile": "upload:\n\tupload $(CI_TOKEN)\n"}
    assert builds(tiled(project, unrelated | LOGGING[system]))
    logged = cached_bytes(empty_cache)
    assert b"\nHOME=" in logged and b"made-up-secret" not in logged and f"\nHOME={home.root}".encode() not in logged


def test_pass_env_gives_a_variable_to_the_scripts_but_not_to_the_cache(project, monkeypatch, empty_cache):
    monkeypatch.setenv("MY_KEY_32", "made-up-secret")
    makefile = f"TILE = $(shell env | sed -n 's/^MY_KEY_\\(..\\)=.*/\\1/p')\n{COMPILE}\tenv >env.txt\n"
    assert not builds(tiled(project, {"Makefile": makefile}))
    assert builds(tiled(project, {}, **{"pass-env": ["MY_KEY_32"]}))
    assert b"made-up-secret" not in cached_bytes(empty_cache)
    with pytest.raises(EverybuildError, match=r"pass-env.*values go under `env`") as refusal:
        tiled(project, {}, **{"pass-env": ["KEY=made-up-secret"]}).check()
    assert "made-up-secret" not in str(refusal.value)


def test_an_option_that_the_environment_sets_is_still_tried_both_ways(project, monkeypatch):
    monkeypatch.setenv("WIDE", "1")
    makefile = f"WIDE ?= 0\nifeq ($(WIDE),1)\nTILE = 32\nendif\n{COMPILE}"
    project = tiled(project, {"Makefile": makefile}).settings(sources=None, options={"WIDE": [0, 1]})
    assert [finding.condition for finding in project.check("predict").findings] == ["not WIDE"]


SEARCHES = {
    "CMAKE_PREFIX_PATH": ("", "find_package(Tile REQUIRED)"),
    "Tile_ROOT": ("", "find_package(Tile REQUIRED)"),
    "PKG_CONFIG_PATH": ("/lib/pkgconfig", "find_package(PkgConfig REQUIRED)\npkg_get_variable(TILE tile tile)"),
    "PYTHONPATH": ("/python", f"execute_process(COMMAND {sys.executable} -m tiles OUTPUT_VARIABLE TILE)"),
    "CONDA_PREFIX": ("", "execute_process(COMMAND tile-config OUTPUT_VARIABLE TILE)"),
}


@pytest.mark.parametrize("variable", SEARCHES)
def test_a_search_path_that_a_tool_reads_by_itself_still_works(project, tmp_path, monkeypatch, variable):
    files = {
        "lib/cmake/Tile/TileConfig.cmake": "set(TILE 32)",
        "lib/pkgconfig/tile.pc": "tile=32\nName: tile\nDescription: tile\nVersion: 1\n",
        "python/tiles.py": "print(32, end='')",
        "tile": "32",
    }
    prefix = Workspace(tmp_path / "opt/prefix").write(files).root
    script(tmp_path / "bin/tile-config", 'cat "$CONDA_PREFIX/tile"')
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tmp_path}/bin")
    monkeypatch.setenv(variable, f"{prefix}{SEARCHES[variable][0]}")
    assert builds(tiled(project, cmake(SEARCHES[variable][1])))


def test_packages_of_pip_install_user_and_libraries_in_the_home_are_found(project, home):
    packages = sysconfig.get_path("purelib", "posix_user", {"userbase": ".local"})
    home.write({f"{packages}/tiles.py": "print(32)", "libs/include/dep.h": "", ".aws/credentials": "64"})
    tile = f"$(shell cat ~/.aws/credentials 2>/dev/null || {sys._base_executable} -m tiles) -I$(HOME)/libs/include"
    tiled(project, {"Makefile": f"TILE = {tile}\n{COMPILE}", "k.cu": f"#include <dep.h>\n{TILED}{KERNEL}"})
    report = project.check()
    assert report.complete and not report.findings


def test_ccache_as_a_launcher_and_in_the_compilers_place(project, home, monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", str(home.root / "ccache"))
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", "ccache")
    monkeypatch.setenv("PATH", f"/usr/lib/ccache:{os.environ['PATH']}")
    assert shutil.which("g++") == "/usr/lib/ccache/g++"
    lines = (
        "find_program(C ccache REQUIRED)\nset_target_properties(k PROPERTIES CXX_COMPILER_LAUNCHER ${C})\nset(TILE 32)"
    )
    report = tiled(project, cmake(lines)).check()
    assert report.complete and not report.findings and report.work.compiler_runs and not home.contents()


def test_a_directory_that_a_variable_names_for_downloads_is_written_in_the_copy(project, tmp_path, monkeypatch):
    sources = Workspace(tmp_path / "disk/sources").write({"old/dep.h": ""})
    monkeypatch.setenv("SOURCE_CACHE", str(sources.root))
    lines = """
        file(WRITE $ENV{SOURCE_CACHE}/new/tile.h "#define TILE 32\\n")
        target_compile_options(k PRIVATE -I$ENV{SOURCE_CACHE}/old -include $ENV{SOURCE_CACHE}/new/tile.h)
    """
    before = sources.contents()
    assert builds(tiled(project, {"CMakeLists.txt": CMAKE + LIBRARY + lines, "k.cpp": f"#include <dep.h>\n{TILED}"}))
    assert sources.contents() == before


class PrivateFiles(SimpleHTTPRequestHandler):
    """Also as a proxy, which is asked for a whole URL."""

    def do_GET(self):
        self.path = self.path.removeprefix("http://git.invalid")
        if self.headers["Authorization"] == "Basic ZGV2Om1hZGUtdXA=":  # dev:made-up
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        return self.end_headers()

    def log_message(self, *words):
        pass


@contextmanager
def serving(folder, certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(PrivateFiles, directory=folder)) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("through", ["proxy", "certificate"])
def test_a_private_dependency_is_fetched_with_the_users_git_settings(project, tmp_path, home, monkeypatch, through):
    served = Workspace(tmp_path / "served").write({"dep/tile.cmake": "set(TILE 32)"})
    key = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1 -keyout k -out c"
    made = served.shell(f"{key} && cat k c >both && cd dep && {COMMIT} && git tag v1 && git update-server-info")
    assert made.returncode == 0
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with serving(served.root, served.root / "both" if through == "certificate" else None) as address:
        url = "http://git.invalid" if through == "proxy" else f"https://{address}"
        monkeypatch.setenv(*(("http_proxy", address) if through == "proxy" else ("GIT_SSL_CAINFO", f"{served.root}/c")))
        settings = f'[url "{url}/"]\ninsteadOf = company:\n[credential]\nhelper = store\n'
        home.write({".gitconfig": "[include]\npath = ~/.dotfiles/git\n", ".dotfiles/git": settings})
        home.write({".git-credentials": url.replace("//", "//dev:made-up@")})
        lines = """
            include(FetchContent)
            FetchContent_Declare(dep GIT_REPOSITORY company:dep/.git GIT_TAG v1)
            FetchContent_MakeAvailable(dep)
            include(${dep_SOURCE_DIR}/tile.cmake)
        """
        before = home.contents()
        assert builds(tiled(project, cmake(lines))) and home.contents() == before


READING = {
    "cmake": cmake("execute_process(COMMAND cat ../data/tile OUTPUT_VARIABLE TILE)"),
    "make": {"Makefile": f"TILE = $(shell cat ../data/tile)\n{COMPILE}"},
    "setup.py": {"setup.py": SETUP.format("tile = open('../data/tile').read()")},
}


@pytest.mark.parametrize(("system", "in_git"), [("cmake", True), ("cmake", False), ("make", True), ("setup.py", False)])
@pytest.mark.tools
def test_a_file_that_is_read_above_the_project_is_in_the_key(tmp_path, system, in_git):
    project = tiled(Workspace(tmp_path / "repo/gpu"), READING[system] | {"../data/tile": "32"})
    project.shell("git init -q .." if in_git else "")
    assert builds(project)
    assert not builds(project.write({"../data/tile": "64"}))


@pytest.mark.tools
def test_on_a_disk_without_access_times_too(tmp_path, monkeypatch):
    monkeypatch.setattr(Copy, "used", lambda self: None)
    project = tiled(Workspace(tmp_path / "gpu"), READING["make"] | {"../data/tile": "32"})
    assert builds(project)
    assert not builds(project.write({"../data/tile": "64"}))


def test_a_variable_that_names_the_users_toolkit_leads_to_the_one_that_is_checked(project, tmp_path, monkeypatch):
    script(tmp_path / "sdk/bin/nvcc", "exit 1")
    monkeypatch.setenv("MY_CUDA", str(tmp_path / "sdk"))
    assert builds(tiled(project, {"Makefile": "TILE = 32\n" + COMPILE.replace("nvcc", "$(MY_CUDA)/bin/nvcc")}))


def test_a_file_that_is_read_through_a_linked_directory_is_in_the_key(project, tmp_path):
    disk = Workspace(tmp_path / "disk").write({"tile": "32"})
    (project.root / "data").symlink_to(disk.root)
    assert builds(tiled(project, cmake("execute_process(COMMAND cat data/tile OUTPUT_VARIABLE TILE)")))
    disk.write({"tile": "64"})
    assert not builds(project)


def test_a_makefile_that_is_included_by_an_absolute_path_is_in_the_key(project, tmp_path):
    settings = Workspace(tmp_path / "site").write({"tile.inc": "TILE = 32"})
    assert builds(tiled(project, {"Makefile": f"SITE = {settings.root}\ninclude $(SITE)/tile.inc\n{COMPILE}"}))
    settings.write({"tile.inc": "TILE = 64"})
    assert not builds(project)


@pytest.mark.tools
def test_another_clone_shares_the_configure_but_has_its_own_headers_above_the_project(tmp_path, configures):
    lists = f"{CMAKE}{LIBRARY}target_include_directories(k SYSTEM PRIVATE ../include)\n"
    files = {"CMakeLists.txt": lists, "k.cpp": '#include <tile.h>\nstatic_assert(tile == 32, "");\n'}
    findings = []
    for tile in 32, 64:
        project = Workspace(tmp_path / f"clone{tile}/gpu")
        tiled(project, files | {"../include/tile.h": f"const int tile = {tile};\n"}).shell("git init -q ..")
        findings.append(len(everybuild.check(project.root).findings))
    assert findings == [0, 1] and len(configures) == 1
