import codecs
import json

import pytest
from support import CUDA_ID, KERNEL, ROCM, place, session_of

from everybuild.buildsystems.backend import Request
from everybuild.buildsystems.compdb import Compdb
from everybuild.errors import EverybuildError
from everybuild.project.configures import Configures

GENCODE = "-gencode arch=compute_70,code=sm_70 --generate-code=arch=compute_80,code=[compute_80,sm_80]"
ELSEWHERE = "/home/ci/checkout"


def database(project, entries, name="compile_commands.json"):
    project.write({name: json.dumps(entries)})
    return project.settings(sources=())


def configured(project, toolkit=CUDA_ID, **request):
    session = session_of(project.root)
    return Configures(Compdb, session.services, session.settings).ask(Request(toolkit, **request))


def words(edge):
    return " ".join(edge.argv)


def test_a_database_from_another_machine_finds_a_fault_outside_its_architectures(project):
    project.write(
        {
            "src/sum.cu": '#include "types.h"\n__global__ void sum(real *out) { atomicAdd(out, WEIGHT); }\n',
            "include/types.h": "typedef double real;\n",
            "build/flags.rsp": f'-I"{ELSEWHERE}/include"\r\n-DWEIGHT=1.0\r\n',
        }
    )
    command = f"ccache /usr/local/cuda-11.8/bin/nvcc --options-file flags.rsp {GENCODE} -MD -MF x.d -c ../src/sum.cu"
    entries = [{"directory": f"{ELSEWHERE}/build", "file": "../src/sum.cu", "command": command}]
    text = json.dumps(entries, indent=1).replace("\n", "\r\n")
    (project.root / "build/compile_commands.json").write_bytes(codecs.BOM_UTF8 + text.encode())
    before = project.settings(arch=("sm_52",), sources=()).contents()
    finding = project.finding(depth="cover")
    assert (place(finding.location), finding.kind) == ("src/sum.cu:2", "no-matching-overload")
    assert "atomicAdd" in project.shell(finding.reproduce).stdout
    assert project.contents() == before


def test_architectures_are_replaced_or_kept_and_native_is_dropped(project):
    project.write({"a.cu": KERNEL, "b.cu": KERNEL})
    lines = {"a.cu": f"nvcc {GENCODE} -std c++14 -c a.cu", "b.cu": "nvcc -arch=native -ptx b.cu"}
    database(project, [{"directory": ".", "file": file, "arguments": line.split()} for file, line in lines.items()])
    own, native = configured(project).edges
    assert GENCODE in words(own) and "arch" not in words(native)
    one, _ = configured(project, arch="sm_90", std="c++17", switches=("-DX",)).edges
    assert [word for word in one.argv if word not in own.argv] == [
        "-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_90,code=compute_90", "-std=c++17", "-DX",
    ]  # fmt: skip
    assert "compute_80" not in words(one) and "c++14" not in words(one)
    assert configured(project, arch="sm_80+sm_90").edges[1].argv[1:3] == ("-arch=sm_80", "-ptx")


def test_a_file_twice_is_two_units_unless_the_commands_agree(project):
    project.write({"a.cu": KERNEL})
    flags = ("-DONE", "-DTWO", "-DONE")
    database(project, [{"directory": ".", "file": "a.cu", "command": f"nvcc {flag} -c a.cu"} for flag in flags])
    edges = configured(project).edges
    assert [edge.argv[1] for edge in edges] == ["-DONE", "-DTWO"] and len({edge.name for edge in edges}) == 2


def test_another_toolkits_folders_become_those_of_the_one_asked_for(project):
    project.write({"host.cpp": '#include <cuda.h>\nstatic_assert(CUDA_VERSION == 12020, "");\n'})
    command = "/usr/bin/c++ -isystem /usr/local/cuda-13.0/targets/x86_64-linux/include -c host.cpp -o host.o"
    report = database(project, [{"directory": str(project.root), "file": "host.cpp", "command": command}]).check()
    assert not report.findings and not report.unchecked and report.work.compiler_runs


def test_each_vendor_gets_only_its_own_commands(project):
    project.write({"a.cu": KERNEL, "b.hip": KERNEL})
    cuda = {"directory": ".", "file": "a.cu", "command": "nvcc -c a.cu"}
    hip = {"directory": ".", "file": "b.hip", "command": "/opt/rocm/llvm/bin/clang++ --offload-arch=gfx942 -c b.hip"}
    database(project, [cuda]).settings(toolkit=(ROCM,), arch=("gfx906",), sources=())
    rocm = next(key for key in session_of(project.root).services.toolbox.on_machine if key.platform == "rocm")
    alone = configured(project, rocm)
    assert not alone.edges and "only with nvcc" in alone.skipped["the GPU code"]
    database(project, [cuda, hip])
    assert [words(edge) for edge in configured(project, rocm, arch="gfx906").edges] == [
        "${gpu} --offload-arch=gfx906 -c ${source} -o ${output}"
    ]
    assert [edge.source for edge in configured(project).edges] == ["${project}/a.cu"]


def test_what_cannot_be_run_is_named(project):
    project.write({"a.cu": KERNEL, "b.cu": KERNEL, "c.cpp": "", "d.cu": KERNEL})
    lines = {
        "a.cu": "nvcc -c a.cu",
        "b.cu": "nvcc @gone.rsp -c b.cu",
        "c.cpp": "cl.exe /c c.cpp",
        "d.cu": "icpx -c d.cu",
        "made.cu": "nvcc -c made.cu",
    }
    database(project, [{"directory": ".", "file": file, "command": line} for file, line in lines.items()])
    found = configured(project)
    assert [edge.name for edge in found.edges] == ["a.o"]
    causes = {"b.o": "gone.rsp", "c.cpp": "not a compile", "d.o": "icpx", "made.o": "not found"}
    assert found.skipped.keys() == causes.keys() and all(causes[name] in found.skipped[name] for name in causes)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[{"directory": "."', "cannot be read"),
        ("{}", "cannot be read"),
        ("[]", "lists no command"),
        ('[{"directory": ".", "file": "a.cu"}]', "neither `arguments` nor `command`"),
        ('[{"directory": ".", "file": "a.cu", "command": "nvcc \'a.cu"}]', "no closing quotation"),
    ],
)
def test_a_broken_database_is_a_clear_error(project, text, said):
    project.write({"compile_commands.json": text, "a.cu": KERNEL}).settings(sources=())
    with pytest.raises(EverybuildError, match=f"{said}.*generate it again"):
        project.check()
