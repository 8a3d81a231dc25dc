"""HIP as today's ROCm builds it: clang called directly, CMake's HIP language, no hipcc, newer architectures."""

import os
import shutil
from pathlib import Path

from support import ROCM, place, session_of

WAVES = """
    #include <hip/hip_runtime.h>
    __global__ void wave(float *out) { *out = sinf(*out); __syncthreads(); }
    #if defined(__gfx1030__) || defined(__gfx1100__)
    __device__ int narrow() { return missing; }
    #endif
    int main() { return hipDeviceSynchronize(); }
"""


def machines_rocm(project):
    session = session_of(project.settings([ROCM], ["gfx906"]).root)
    return session.services.toolbox.toolchain(session.matrix.space.toolchain(session.matrix.space.default)).installation


def test_cmakes_hip_language(project):
    lists = "cmake_minimum_required(VERSION 3.21)\nproject(p HIP)\nadd_executable(wave wave.hip)\n"
    project.write({"wave.hip": WAVES, "CMakeLists.txt": lists}).settings([ROCM], ["gfx1030"], sources=None)
    finding = project.finding()
    assert place(finding.location) == "wave.hip:4"


def test_a_rocm_with_clang_and_no_hipcc_in_amds_new_layout(project, tmp_path, monkeypatch):
    found, bare = machines_rocm(project), tmp_path / "rocm/core-10.1"
    (bare / "amdgcn").mkdir(parents=True)
    links = {"include": f"{found.root}/include", "llvm": Path(found.clang).parents[1]}
    links |= {"amdgcn/bitcode": found.device_libraries, "lib": os.path.realpath(f"{found.amd_layout}/lib")}
    for name, target in links.items():
        (bare / name).symlink_to(target)
    (bare / ".info").mkdir()
    (bare / ".info/version").write_text("10.1.0\n")
    monkeypatch.setenv("ROCM_PATH", str(bare.parent))
    project.write({"wave.cu": WAVES}).settings(["rocm-10.1"], ["gfx906"], build={"link": "executable"})
    report = project.check()
    assert report.exit_code() == 0 and report.plan.links == 1


def test_architectures_that_the_machines_rocm_is_too_old_for(project):
    project.write({"wave.cu": WAVES}).settings([ROCM], ["gfx942", "gfx1100"], build={"link": "executable"})
    report = project.check()
    (finding,), (unchecked,) = report.findings, report.unchecked
    assert finding.condition == "arch >= gfx1100" and finding.proof == "confirmed"
    assert unchecked.what.startswith("device links with") and "+clang-19" in unchecked.what


def test_a_path_to_hipcc_is_never_taken_for_nvcc(project, empty_cache):
    compiler = shutil.which("hipcc")
    for toolkit in (compiler, ROCM):  # the second finds what the first has cached
        space = session_of(project.write({"a.cu": ""}).settings([toolkit], ["gfx906"]).root).matrix.space
        assert [key.platform for key in space.toolkits] == ["rocm"]
