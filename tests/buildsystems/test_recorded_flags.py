"""Recorded flags that do not suit every toolkit or architecture."""

import json

from support import CUDA, CUDA_ID, KERNEL

from everybuild.space import ToolchainId
from everybuild.toolchains import Toolbox


def test_a_file_that_the_build_keeps_from_old_architectures_is_not_given_them(project):
    needs = "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800\nint x = nullptr;\n#endif\n"
    rule = "all:\n\tnvcc -gencode arch=compute_70,code=sm_70 -c a.cu\n\tnvcc -arch=sm_80 -c new.cu\n"
    project.write({"Makefile": rule, "a.cu": f"\n{needs}", "new.cu": needs})
    finding = project.settings(arch=["sm_60", "sm_80"], sources=None).finding()
    assert (finding.units, finding.condition) == (("a.cu",), "arch <= sm_60")


def test_a_flag_that_a_database_has_for_its_own_toolkit_is_no_finding_with_another(project, monkeypatch):
    monkeypatch.setattr(Toolbox, "offered", lambda self, family: [CUDA_ID, ToolchainId.named("cuda-13.0")])
    entry = {"directory": str(project.root), "file": "a.cu", "command": "nvcc --compress-mode=size -c a.cu"}
    report = project.write({"a.cu": KERNEL, "compile_commands.json": json.dumps([entry])}).check("quick", arch="sm_80")
    assert not report.findings
    assert [(item.what, item.condition) for item in report.unchecked] == [
        ("compile_commands.json", f"toolkit <= {CUDA}")
    ]


def test_a_flag_that_one_toolkit_passes_on_to_gcc_does_not_hide_the_others(project):
    flags = ["-forward-unknown-to-host-compiler", "--compress-mode=size"]
    project.write({"a.cu": "#if CUDART_VERSION >= 13000\n#error new\n#endif\n"})
    report = project.settings([CUDA, "cuda-13.0"], build={"flags": flags}).check("predict")
    assert not report.unchecked
    assert {(f.kind, f.condition) for f in report.findings} == {
        ("other", f"toolkit <= {CUDA}"),
        ("static-error", "toolkit >= cuda-13.0"),
    }
