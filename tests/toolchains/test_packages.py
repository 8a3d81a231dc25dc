"""Dependencies are fetched if they are lacking, and never in place of the project's or the machine's own."""

import asyncio
import sys

import pytest
from support import CUDA, HEAD, KERNEL, ONE, blocks, place, script, switches

import everybuild
from everybuild.errors import EverybuildError
from everybuild.model import Events
from everybuild.settings import load
from everybuild.store.cache import cache_home
from everybuild.toolchains import Toolbox
from everybuild.toolchains.installer import Installer
from everybuild.toolchains.supply import _at_release, known_packages

ODD = '[packages.odd]\nheaders = ["odd/"]\nnames = ["Odd"]\nconda = ["cli11=2.4"]\n'
USES_ODD = {"everybuild.toml": ODD, "Makefile": "a.o:\n\tnvcc -c a.cu\n", "a.cu": "#include <odd/odd.h>\n"}


@pytest.fixture
def fetched(monkeypatch):
    names = []
    monkeypatch.setattr(Toolbox, "supply", lambda _, package: names.append(package.name))
    return names


@pytest.mark.parametrize(
    ("files", "is_fetched"),
    [
        ({}, True),
        ({"a.cu": "", "find.cmake": "find_package(odd 2 REQUIRED)"}, True),
        ({"a.cu": "#include <other/odd.h>\n", "find.cmake": "find_package(Other) # find_package(Odd)"}, False),
        ({"lib/include/odd/odd.h": ""}, False),
        ({".gitmodules": "path = lib/odd\n"}, False),
        ({"get.cmake": "FetchContent_Declare(odd URL odd.zip)"}, False),
        ({"../sdk/odd/odd.h": "", "everybuild.toml": f'[build]\nflags = ["-I../sdk"]\n{ODD}'}, False),
    ],
)
def test_what_is_fetched(project, fetched, files, is_fetched):
    project.write(USES_ODD | files).check("predict", **ONE)
    assert fetched == ["odd"] * is_fetched


def test_offline_fetches_nothing_and_says_so(project):
    report = project.write(USES_ODD | {"everybuild.toml": ODD.replace("2.4", "2.3")}).check(offline=True, **ONE)
    assert report.exit_code() == 3 and any("odd was not fetched" in n and "--offline" in n for n in report.notes)


@pytest.mark.parametrize(
    "entry", ['conda = ["other::x"]', 'wheel = "../x"', 'names = ["x"]', 'conda = ["x"]\nwheel = "x"']
)
def test_an_entry_names_one_plain_source(tmp_path, entry):
    (tmp_path / "everybuild.toml").write_text(f'[packages.x]\nheaders = ["x.h"]\n{entry}\n')
    with pytest.raises(EverybuildError, match=r"everybuild\.toml:\d"):
        load(tmp_path, None)


def test_the_table_is_written_as_users_write_theirs(tmp_path):
    table = sys.modules[known_packages.__module__].__file__.replace("supply.py", "packages.toml")
    with open(table) as file:
        (tmp_path / "everybuild.toml").write_text(file.read().replace("\n[", "\n[packages."))
    assert load(tmp_path, None).packages == known_packages()


def test_the_channel_has_each_entry():
    channel = Installer(cache_home(), Events(), offline=False).channel
    entries = [each for each in known_packages().values() if each.conda]
    assert not [each.name for each in entries if not asyncio.run(channel.alone(each.conda))]


def test_stubs_link_what_the_library_has_and_nothing_else(project):
    lists = f"{HEAD}project(p CXX CUDA)\nfind_package(fmt REQUIRED)\nfind_package(MPI REQUIRED)\n"
    lists += "add_executable(p main.cpp a.cu)\ntarget_link_libraries(p fmt::fmt MPI::MPI_CXX)\n"
    main = """
        #include <fmt/core.h>
        #include <mpi.h>
        extern "C" int MPI_Odd();
        int main() {
          fmt::print("{}", MPI_Barrier(MPI_COMM_WORLD));
        #ifdef ODD
          MPI_Odd();
        #endif
        }
    """
    project.write({"CMakeLists.txt": lists, "main.cpp": main, "a.cu": KERNEL})
    finding = project.settings(sources=None, macros={"ODD": [False, True]}).finding()
    assert (finding.kind, finding.condition) == ("undefined-symbol", "ODD")
    assert "MPI_Odd" in project.shell(finding.reproduce).stdout


def test_headers_from_a_wheel_link_with_a_note(project):
    code = "#include <nccl.h>\nint main() { int version; return ncclGetVersion(&version); }\n"
    report = project.write({"Makefile": "a:\n\tnvcc a.cu -lnccl -o a\n", "a.cu": code}).check(**ONE)
    assert (report.exit_code(), report.plan.links) == (0, len(report.axes["nccl"]))
    assert any("undefined symbols of nccl are not checked" in note for note in report.notes)


def test_a_python_without_torch_gives_way_to_one_with_it(project, monkeypatch, tmp_path):
    script(tmp_path / "bin/python3", f'exec {sys.executable} -S "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    setup = "from setuptools import setup\nfrom torch.utils.cpp_extension import BuildExtension, CUDAExtension\n"
    setup += 'setup(name="p", ext_modules=[CUDAExtension("p", ["a.cu"])], cmdclass={"build_ext": BuildExtension},\n'
    setup += '      setup_requires=["setuptools_scm"], use_scm_version=True)\n'
    project.write({"setup.py": setup, "a.cu": "#include <c10/macros/Macros.h>\nint x = y;\n"})
    (finding,) = everybuild.check(project.root, toolkit=CUDA, arch="sm_80").findings
    assert place(finding.location) == "a.cu:2" and "torch-2.9" in finding.reproduce


def test_a_toolkit_that_a_fetched_release_cannot_use_is_left_out(project):
    project.write({"Makefile": "k.o:\n\tnvcc --extended-lambda -c k.cu\n", "k.cu": "#include <nccl_device.h>\n"})
    report = project.check("predict", toolkit="cuda-12.0,cuda-13.0", arch="sm_80")
    assert "missing-include" not in [finding.kind for finding in report.findings]
    assert any("cuda-12.0" in note and "that was fetched needs cuda/" in note for note in report.notes)


def test_a_release_is_asked_only_of_the_packages_that_share_its_number():
    assert _at_release(["headers", "loader"], "2.1") == ["headers=2.1.*", "loader"]
    assert _at_release(["a=1.0=cpu*", "b=1.0", "c=3"], "2.1") == ["a=2.1.*=cpu*", "b=2.1.*", "c=3"]


def test_a_header_that_no_configuration_has_leaves_the_whole_file_unchecked(project):
    project.write({"a.cu": "#include <absent.h>\n" + blocks(8)}).settings(arch=["sm_70", "sm_80"], macros=switches(8))
    assert [(gap.what, gap.condition) for gap in project.check("quick").unchecked] == [("a.cu", "always")]
