"""Toolkits that everybuild does not install are taken as they are. `make test-trees` lays them out and runs this."""

import pytest
from support import HEAD, KERNEL, REPOSITORY, place

CUDA_11, HIP_6 = (str(REPOSITORY / ".venv/trees" / name) for name in ("cuda-11.8", "hip-6.4"))
RUNTIME = "#include <hip/hip_runtime.h>\n"


def test_cuda_11_gets_a_gcc_that_it_accepts_and_keeps_its_old_architectures(project):
    code = "#include <cuda_fp16.h>\n__global__ void add(double *x) { atomicAdd(x, 1.0); }\n"
    finding = project.write({"a.cu": code}).settings([CUDA_11], ["sm_35", "sm_60", "sm_90"]).finding()
    assert (finding.condition, finding.confirmed_by) == ("arch <= sm_35", "nvcc 11.8")
    assert "atomicAdd" in project.shell(finding.reproduce).stdout


def test_cuda_11_beside_cuda_12(project):
    code = "texture<float, 1> image;\n"
    finding = project.write({"a.cu": code}).settings([CUDA_11, "cuda-12.0"]).finding()
    assert (finding.condition, finding.migration.name) == ("toolkit >= cuda-12.0", "texture-references")


@pytest.mark.parametrize(("other", "flags"), [("gfx11-generic", []), ("gfx1201", ["--offload-new-driver"])])
def test_hip_6_places_an_instruction_that_only_one_target_has(project, other, flags):
    code = f'{RUNTIME}__global__ void k() {{\n  asm volatile("v_accvgpr_write_b32 a0, 0");\n}}\n'
    project.write({"a.hip": code}).settings([HIP_6], ["gfx942", other], sources=["a.hip"], build={"flags": flags})
    finding = project.finding()
    assert (finding.witness["arch"], finding.configurations, place(finding.location)) == (other, 1, "a.hip:3")


def test_hip_6_configures_and_links_a_cmake_project(project):
    lists = f"{HEAD}project(p HIP)\nadd_executable(p a.hip)\n"
    code = f"{RUNTIME}static_assert(HIP_VERSION_MAJOR == 6);\n{KERNEL}int main() {{ fill<<<1, 1>>>(nullptr); }}\n"
    report = project.write({"CMakeLists.txt": lists, "a.hip": code}).check(toolkit=HIP_6, arch="gfx942,gfx1201")
    assert report.exit_code() == 0 and report.plan.links
