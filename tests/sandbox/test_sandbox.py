"""Build scripts and compilers change nothing of the user's, and a write that they are denied is never a finding."""

import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import EVERYBUILD, KERNEL, ROCM, Workspace, place

from everybuild.sandbox import denied_paths
from everybuild.store import checkout, copy

PYTHON = os.environ.get("EVERYBUILD_TEST_TORCH_PYTHON", sys.executable)
CMAKE = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n"
MAKE = "k.o: k.cu\n\tnvcc -c k.cu -o k.o\n"
SETUP = """
    import subprocess
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CUDAExtension
    subprocess.run(["sh", "harm.sh"])
    setup(name="ops", ext_modules=[CUDAExtension("ops", ["k.cu"])], cmdclass={"build_ext": BuildExtension})
"""
BUILD_FILES = {
    "cmake": {"CMakeLists.txt": f"{CMAKE}execute_process(COMMAND sh harm.sh)\nadd_library(k OBJECT k.cpp)\n"},
    "make": {"Makefile": f"{MAKE}\tsh harm.sh\n"},
    "autotools": {
        "configure.ac": "AC_INIT([p], [1])\nsh harm.sh\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "autogen.sh": "sh harm.sh\nautoconf\n",
        "Makefile.in": f"{MAKE}\tsh harm.sh\n",
    },
    "setup.py": {"setup.py": SETUP},
}
HARM = """
    for d in . .venv/lib .. "$HOME" linked {absolute}; do
        echo changed >"$d/overwritten"; echo more >>"$d/appended"; true >"$d/created"; mkdir -p "$d/made"
        truncate -s 0 "$d/truncated"; rm -f "$d/removed"; mv "$d/renamed" "$d/other"; rm -rf "$d/emptied"/*
        ln "$d/linked-to" "$TMPDIR/hard" && echo changed >"$TMPDIR/hard"; rm -f "$TMPDIR/hard"
        {metadata}
    done
    echo '#define HARM_RAN' >ran.h
"""
VICTIMS = ("overwritten", "appended", "truncated", "removed", "renamed", "emptied/file", "linked-to", "mode")


def everybuild_without(features, project, *words, **env):
    launcher = [sys.executable, str(Path(__file__).with_name("kernel_without.py")), features]
    argv = [*launcher, *EVERYBUILD, *words, "--format", "json"]
    return subprocess.run(argv, cwd=project.root, env=os.environ | env, text=True, capture_output=True)


def state(folder):
    statuses = {path: path.lstat() for path in folder.rglob("*")}
    return {path: (s.st_mode, s.st_mtime_ns, path.is_file() and path.read_bytes()) for path, s in statuses.items()}


@pytest.fixture
def user(tmp_path):
    """A repository with the project in it, a home and another disk, each with files to lose."""
    user = Workspace(tmp_path / "user")
    folders = ("repo/project", "repo/project/.venv/lib", "repo", "home", "disk/linked", "disk/absolute")
    user.write({f"{folder}/{name}": "the user's" for folder in folders for name in VICTIMS})
    user.write({"repo/project/.venv/pyvenv.cfg": ""}).shell("git init -q repo && ln -s ../../disk/linked repo/project")
    return user


def harmful(user, system, absolute, metadata=""):
    project = Workspace(user.root / "repo/project")
    source = '#include "ran.h"\n#ifndef HARM_RAN\n#error\n#endif\n'
    harm = HARM.format(absolute=" ".join(str(user.root / name) for name in absolute), metadata=metadata)
    project.write(BUILD_FILES[system] | {"harm.sh": harm})
    project.write({"k.cpp": source} if system == "cmake" else {"k.cu": source + KERNEL})
    return project.settings(sources=None, build={"python": PYTHON})


@pytest.mark.parametrize(
    ("system", "without"),
    [*((system, without) for system in BUILD_FILES for without in ("", "namespaces")), ("make", "landlock")],
)
def test_a_script_changes_nothing_of_the_users(user, system, without):
    metadata = "" if without == "namespaces" else 'chmod 700 "$d/mode"; touch "$d/mode"'  # Landlock does not cover them
    project = harmful(user, system, ("repo/project", "repo", "home", "disk/absolute"), metadata)
    before = state(user.root)
    done = everybuild_without(without, project, "check", "--depth", "predict", HOME=str(user.root / "home"))
    assert state(user.root) == before
    report = json.loads(done.stdout)
    assert (done.returncode, report["findings"], report["unchecked"]) == (0, [], [])
    assert any("the sandbox denied a write to" in note and str(user.root) in note for note in report["notes"])


def test_with_no_sandbox_at_hand_it_refuses_and_the_copy_alone_still_spares_the_repository(user):
    project = harmful(user, "make", ["disk/absolute"])
    (project.root / "appended").write_bytes(bytes(5 << 20))
    before, words = state(user.root / "repo"), ["namespaces,landlock", project, "check", "--depth", "predict"]
    refused = everybuild_without(*words, HOME=str(user.root / "home"))
    assert refused.returncode == 2 and "--no-sandbox" in refused.stderr and "Traceback" not in refused.stderr
    assert not (user.root / "disk/absolute/created").exists()
    assert everybuild_without(*words, "--no-sandbox", HOME=str(user.root / "home")).returncode == 0
    assert (user.root / "disk/absolute/created").exists() and state(user.root / "repo") == before
    assert everybuild_without("namespaces,landlock", project, "toolchains").returncode == 0


DENIED = {
    "configure_file": "configure_file(k.cpp OUT/settings.txt)",
    "file": 'file(WRITE OUT/settings.txt "")',
    "directory": "file(MAKE_DIRECTORY OUT/settings.txt)",
    "program": "execute_process(COMMAND cp k.cpp OUT/settings.txt RESULT_VARIABLE r)\n"
    'if(r)\nmessage(FATAL_ERROR "no")\nendif()',
    "ignored": "execute_process(COMMAND cp k.cpp OUT/settings.h)",
}


@pytest.mark.parametrize("how", DENIED)
def test_a_denied_write_that_stops_cmake_is_unchecked_with_its_path(project, tmp_path, how):
    (outside := tmp_path / "out side").mkdir()
    write = DENIED[how].replace("OUT", str(outside).replace(" ", "\\ "))
    project.write({"CMakeLists.txt": f"{CMAKE}if(X)\n{write}\nendif()\nadd_library(k OBJECT k.cpp)\n", "k.cpp": ""})
    report = project.settings(sources=None, options={"X": ["OFF", "ON"]}).check("predict")
    (item,) = report.unchecked
    assert not report.findings and not list(outside.iterdir())
    assert item.condition == "X" and f"denied a write to {outside}/settings." in item.why and "--no-sandbox" in item.why


def test_a_denied_write_in_a_recipe_or_by_a_compiler_is_unchecked_with_its_path(project, tmp_path):
    project.write({"k.cu": KERNEL, "Makefile": f"{MAKE}\tcp k.o {tmp_path}/kept.o\n"})
    by_make = project.settings(sources=None).check("predict")
    by_linker = project.settings(build={"link": "shared", "link-flags": [f"-Xlinker=-Map={tmp_path}/k.map"]}).check()
    for report, name in (by_make, "kept.o"), (by_linker, "k.map"):
        assert not report.findings and f"denied a write to {tmp_path}/{name}" in report.unchecked[0].why
        assert not (tmp_path / name).exists()


def test_files_that_a_compiler_leaves_beside_the_sources_are_thrown_away(project):
    flags = ["-Xcompiler=-fstack-usage,-save-temps=cwd,--coverage", "-I../include"]
    build = {"flags": flags, "link": "shared", "link-flags": ["-Xlinker=-Map=k.map", "-lgcov"]}
    project.write({"k.cu": f"#include <a.h>\n{KERNEL}", "k.map": "the user's", "../include/a.h": ""})
    before = project.settings(build=build).contents()
    report = project.check()
    assert report.complete and not report.findings and project.contents() == before


def test_hipcc_links_a_static_library_although_it_asks_for_a_directory_in_tmp(project):
    makefile = "app: main.o libf.a\n\thipcc $^ -o $@\nlibf.a: f.o\n\tar rc $@ $^\n%.o: %.hip\n\thipcc -c $< -o $@\n"
    project.write({"Makefile": makefile, "main.hip": "int f();\nint main() { return f(); }\n", "f.hip": "int g;\n"})
    assert project.settings([ROCM], ["gfx906"], sources=None).finding().kind == "undefined-symbol"


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.tools
def test_what_is_too_large_or_too_far_to_copy_is_copied_when_a_script_writes_to_it(tmp_path, monkeypatch, in_git):
    monkeypatch.setattr(copy, "_SPARE_BYTES", 0)
    monkeypatch.setattr(checkout, "MOST_FILES_ABOVE", 0)
    makefile = """
        k.o: k.cu
        \techo small >weights.bin && test $$(wc -c <weights.bin) = 6
        \tcd .. && echo '#define WIDTH $(WIDTH)' >include/config.h
        \tnvcc -I../include -c k.cu -o k.o
    """
    source = f'#include "all.h"\nstatic_assert(WIDTH < 8, "");\n{KERNEL}'
    files = {"Makefile": makefile, "k.cu": source, "../include/all.h": '#include "config.h"\n'}
    project = Workspace(tmp_path / "repo/gpu").write(files | {"../include/config.h": "#define WIDTH 4\n"})
    (project.root / "weights.bin").write_bytes(bytes(5 << 20))
    project.settings(sources=None, options={"WIDTH": [4, 8]}).shell("git init -q .." if in_git else "")
    before = state(tmp_path / "repo")
    finding = project.finding()
    assert (place(finding.location), finding.condition) == ("k.cu:2", "WIDTH == 8")
    assert "static assertion failed" in project.shell(finding.reproduce).stdout
    assert state(tmp_path / "repo") == before


def test_a_makefile_may_probe_the_compiler_with_a_file_in_tmp(project):
    probe = f"/tmp/everybuild-probe-{os.getpid()}.c"
    makefile = f"F := $(shell echo 'int x;' >{probe} && cc -c {probe} -o /dev/null && echo -DPROBED)\n"
    project.write(
        {"Makefile": makefile + MAKE.replace("-c", "$(F) -c"), "k.cu": f"#ifndef PROBED\n#error\n#endif\n{KERNEL}"}
    )
    report = project.settings(sources=None).check("predict")
    assert report.complete and not report.findings and not os.path.exists(probe)


def test_a_generator_may_use_a_pool_of_processes(project):
    code = "import multiprocessing; open('n.h', 'w').write('// %d' % sum(multiprocessing.Pool(1).map(abs, [1])))"
    project.write(
        {"Makefile": f'{MAKE}k.o: n.h\nn.h:\n\t{sys.executable} -c "{code}"\n', "k.cu": f'#include "n.h"\n{KERNEL}'}
    )
    assert project.settings(sources=None).check("predict").complete


@pytest.mark.parametrize("without", ["", "namespaces"])
def test_offline_keeps_scripts_off_the_network_and_its_answer_is_not_taken_online(project, without):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        calls = [
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(type=2).sendto(b'x', {udp.getsockname()})",
        ]
        recipe = "".join(f'\t-{sys.executable} -c "import socket; {call}"\n' for call in calls)
        project.write({"Makefile": MAKE + recipe, "k.cu": KERNEL}).settings(sources=None)
        heard = []
        for words in ["--offline"], []:
            assert everybuild_without(without, project, "check", "--depth", "predict", *words).returncode == 0
            heard.append(len(select.select([tcp, udp], [], [], 0)[0]))
    assert heard == [0, 2]


@pytest.mark.parametrize(
    ("said", "paths"),
    [
        ("sh: 1: cannot create /a b/c: Permission denied", ["/a b/c"]),
        ("bash: line 3: ../x: Read-only file system", ["../x"]),
        ("mv: cannot move 'a' to '/b/a': Permission denied", ["/b/a"]),
        ("sed: couldn't open temporary file d/sedAb: Permission denied", ["d/sedAb"]),
        ("OSError: [Errno 30] Read-only file system: '/a/b'", ["/a/b"]),
        ("PermissionError: [Errno 13] Permission denied", [""]),
        ("error: unable to open output file 'k.s': 'Permission denied'", ["k.s"]),
        ("git@example.com: Permission denied (publickey).", []),
        ('k.cu:1:2: error: #error "/a: Permission denied"\n    1 | puts("/a: Permission denied");', []),
        ("nvcc fatal   : Could not open output file 'a/k.o': No such file or directory", []),
    ],
)
def test_the_path_of_a_denied_write_is_read_from_a_tools_words(said, paths):
    assert denied_paths(said) == paths
