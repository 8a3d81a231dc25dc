"""Host compilers, standards, packages and clang as axes."""

import sys
import sysconfig

import pytest
from support import CUDA, HEAD, KERNEL, ONE, place, session_of

from everybuild.errors import EverybuildError, Stopped
from everybuild.migrations import known_migrations
from everybuild.model import Events
from everybuild.space import ToolchainId
from everybuild.toolchains.downloads import announce_downloads

pytestmark = pytest.mark.riders
NEW = {"toolkit": "cuda-13.0", "arch": "sm_80"}
MAKE = "a.o:\n\tnvcc -std=c++17 -c a.cu\n"
ONLY_NVCC_TAKES = "struct S { __host__ __device__ void f(); };\ninline void S::f() {}\n"


def test_the_newest_gcc_is_tried_and_sees_the_machines_libraries(project):
    code = "#include <zlib.h>\n#if __GNUC__ >= 15\nint x = nullptr;\n#endif\nint main() { return !zlibVersion(); }\n"
    project.write({"Makefile": "a:\n\tnvcc -std=c++17 a.cu -lz -o a\n", "a.cu": code})
    report = project.check("cover", offline=True, **NEW)
    (finding,) = report.findings
    assert report.axes["host"][-1] == "gcc-15" and finding.condition == "host >= gcc-15" and not report.unchecked
    assert "a.cu(3)" in project.shell(finding.reproduce).stdout
    assert project.write({"a.cu": code.replace("nullptr", "0")}).check("cover", **NEW).exit_code() == 0


def test_a_host_that_the_build_does_not_take_is_left_out(project):
    lists = f"{HEAD}set(CMAKE_CUDA_HOST_COMPILER /usr/bin/g++)\nproject(p CUDA)\nadd_library(p OBJECT a.cu)\n"
    report = project.write({"CMakeLists.txt": lists, "a.cu": KERNEL}).check("predict", **NEW)
    assert len(report.axes["host"]) == 1 and not report.unchecked


def test_a_newer_standard_is_tried_only_if_the_project_sets_none(project):
    project.write({"Makefile": MAKE, "a.cu": "int concept;\n"})
    assert "std" not in project.check("predict", **ONE).axes
    project.write({"Makefile": MAKE.replace("-std=c++17", "")})
    assert project.finding(depth="cover", **ONE).condition == "std == c++20"


def test_a_fault_is_narrowed_to_the_release_that_brought_it(project):
    project.write({"a.cu": "#include <nccl.h>\nint flag = NCCL_WIN_COLL_SYMMETRIC;\n"})
    finding = project.settings(packages={"nccl": ["2.23", "2.28"]}).finding()
    assert finding.condition == "nccl <= 2.26" and finding.witness["nccl"] == "2.23"
    assert "a.cu(2)" in project.shell(finding.reproduce).stdout and "install nccl-2.23" in finding.setup


def test_a_release_goes_only_with_the_toolkits_that_it_came_out_for(project):
    project.write({"a.cu": "#include <nccl.h>\n"}).settings([CUDA, "cuda-13.0"], packages={"nccl": ["2.23", "2.28"]})
    assert project.check("predict").configurations == 3
    with pytest.raises(EverybuildError, match=r"nccl 2\.23 did not come out"):
        project.settings(["cuda-13.0"], packages={"nccl": ["2.23"]}).check("predict")


def test_a_listed_package_that_nothing_includes_is_unchecked(project):
    (unchecked,) = project.write({"a.cu": KERNEL}).settings(packages={"nccl": ["2.23"]}).check("predict").unchecked
    assert unchecked.what == "nccl = 2.23"
    with pytest.raises(EverybuildError, match="did you mean `nccl`"):
        project.settings(packages={"ncl": ["2.23"]}).check("predict")


def test_tools_that_fail_whatever_the_project_is_leave_the_space(project, tmp_path, monkeypatch):
    for release, text in {"2.23": "int broken = nullptr;\n", "2.26": "", "2.28": ""}.items():
        (tmp_path / release / "include").mkdir(parents=True)
        (tmp_path / release / "include/nccl.h").write_text(text)
    monkeypatch.setattr("everybuild.toolchains.supply.install", lambda _, __, ___, release: tmp_path / release)
    project.write({"a.cu": "#include <nccl.h>\n"}).settings(packages={"nccl": ["2.23", "2.26", "2.28"]})
    report = project.check("cover")
    assert report.exit_code() == 0 and report.axes["nccl"] == ["2.26", "2.28"]
    assert any("whatever the project is, in nccl.h:1" in note for note in report.notes)
    # The same header, broken by the project's own macro, is the project's fault.
    (tmp_path / "2.23/include/nccl.h").write_text("int count;\n")
    project.write({"a.cu": "#define count 1\n#include <nccl.h>\n"})
    assert project.check("cover", offline=True).exit_code() == 1


def test_another_release_of_torch_gets_its_own_headers_flags_and_version(project):
    setup = """
        import torch
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        flags = ["-DOLD"] if torch.__version__ < "2.2" else []
        extension = CUDAExtension("e", ["a.cu"], extra_compile_args=flags)
        setup(ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
    """
    test = "defined(OLD) && TORCH_VERSION_MINOR == 1 && __cplusplus == 201703"
    code = f"#include <torch/version.h>\n#if {test}\nint x = nullptr;\n#endif\n"
    project.write({"setup.py": setup, "a.cu": code})
    project.settings(sources=None, packages={"torch": ["2.1", "2.2"]}, build={"python": sys.executable})
    assert project.finding().condition == "torch <= 2.1"


def test_a_makefile_that_offers_clang(project):
    makefile = """
        GPU ?= nvcc
        ifeq ($(GPU),clang)
        GPUCC = clang++ -x cuda --cuda-path=/usr/local/cuda --cuda-gpu-arch=sm_70
        else
        GPUCC = nvcc -arch=sm_70
        endif
        a.o: ; $(GPUCC) -std=c++17 -c a.cu -o a.o
    """
    project.write({"Makefile": makefile, "a.cu": ONLY_NVCC_TAKES})
    report = project.check("cover", toolkit=[CUDA, "cuda-13.0"], arch="sm_80")
    (finding,) = report.findings
    assert finding.condition == "GPU == clang" and place(finding.location) == "a.cu:2" and not report.unchecked
    assert "sm_80" in finding.reproduce and "a.cu:2" in project.shell(finding.reproduce).stdout
    assert any("cannot compile the headers of cuda-13.0" in note for note in report.notes)


@pytest.mark.parametrize("sources", [("*.cu",), None])
def test_clang_as_an_axis(project, sources):
    lists = f"{HEAD}project(p CUDA)\nadd_executable(p a.cu)\n"
    project.write({"CMakeLists.txt": lists, "a.cu": f"{ONLY_NVCC_TAKES}{KERNEL}int main() {{}}\n"})
    project.settings(compiler=["nvcc", "clang"], sources=sources, build=sources and {"link": "executable"})
    assert project.finding().condition == "compiler == clang"
    assert project.write({"a.cu": f"{KERNEL}int main() {{}}\n"}).check().exit_code() == 0


def test_a_toolkit_that_only_nvidias_wheels_have(project):
    newest = session_of(project.write({"a.cu": ""}).settings().root).services.toolbox.offered("cuda")[-1]
    code = "#include <cublas_v2.h>\n#include <cuda.h>\nint main() { return cuInit(0) + cublasCreate(nullptr); }\n"
    project.write({"a.cu": code + KERNEL})
    project.settings([str(newest)], build={"link": "executable", "link-flags": ["-lcublas", "-lcuda"]})
    assert newest.version >= (13, 5) and project.check().exit_code() == 0


def test_the_announced_downloads_have_the_gcc_of_a_toolkit_that_is_already_there(project, monkeypatch):
    toolbox, said = session_of(project.write({"a.cu": ""}).settings().root).services.toolbox, []
    old, new = map(ToolchainId.named, ("cuda-12.0", "cuda-13.0"))
    monkeypatch.setattr(toolbox, "at_hand", lambda _: [new])
    monkeypatch.setattr(toolbox.hosts, "needs_download", lambda host: str(host) == "gcc-15")
    monkeypatch.setattr(Events, "notice", lambda _, text: said.append(text))
    for with_hosts, tools in ((True, ": cuda-12.0, gcc-15"), (False, ": cuda-12.0")):
        announce_downloads(toolbox, [old, new], Events(), with_hosts)
        assert said[-1].endswith(tools)


@pytest.mark.parametrize("slow", [23, 28])
def test_under_a_budget_a_fault_is_narrowed_before_the_plan_ends(project, monkeypatch, slow):
    def stop(*_):
        raise Stopped

    monkeypatch.setattr("everybuild.engine.turns._waiting", stop)
    heavy = f"#if NCCL_MINOR == {slow}\n#include <regex>\n#endif\n"  # either release may end first
    project.write({"a.cu": f"#include <nccl.h>\n{heavy}int flag = NCCL_WIN_COLL_SYMMETRIC;\n"})
    report = project.settings(packages={"nccl": ["2.23", "2.28"]}).check("cover", budget=600, jobs=2)
    assert report.stopped and [finding.condition for finding in report.findings] == ["nccl <= 2.26"]


def test_an_error_that_the_projects_code_leads_to_needs_no_look_at_the_headers_alone(project, monkeypatch):
    monkeypatch.setattr("everybuild.diagnose.evidence.fails_alone", lambda *_: pytest.fail("they were compiled"))
    project.write({"a.cpp": "#include <vector>\nstd::vector<int &> values;\n"})
    assert place(project.settings(sources=["a.cpp"], std=["c++17"]).finding().location) == "a.cpp:2"


def test_the_release_of_a_known_change_is_tried_at_the_first_failure(project, monkeypatch):
    def stop(*_):
        raise Stopped

    said = []
    monkeypatch.setattr("everybuild.engine.turns._waiting", stop)
    monkeypatch.setattr("everybuild.engine.isolate.Isolator.has_settled", lambda _: False)
    monkeypatch.setattr(Events, "status", lambda _, text: said.append(text))
    (migration,) = (each for each in known_migrations() if each.name == "torch-scalar-type")
    project.write({"a.cpp": migration.example.before})
    project.settings(sources=["a.cpp"], packages={"torch": ["2.5", "2.9"]})
    assert project.finding(depth="cover", budget=600).condition == "torch >= 2.6"
    assert {text.partition(",")[0] for text in said if text.startswith("trying")} == {"trying torch 2.6"}


def test_an_nvcc_that_cannot_parse_the_pybind11_of_a_torch_is_not_the_projects_fault(project):
    flags = [f"-I{sysconfig.get_path('include')}"]
    project.write({"a.cu": "#include <torch/extension.h>\n"})
    report = project.settings(["cuda-12.0"], packages={"torch": ["2.1"]}, build={"flags": flags}).check(shard="1/1")
    assert not report.findings and any("whatever the project is, in cast.h" in item.why for item in report.unchecked)
