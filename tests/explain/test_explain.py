"""`explain`, with the real tools."""

import io
import json

import pytest
from support import CUDA, KERNEL, Workspace, place, script

import everybuild
from everybuild.report.explanation import explanation_text
from everybuild.report.github import annotations, job_summary
from everybuild.report.junit import as_junit
from everybuild.report.sarif import as_sarif
from everybuild.report.style import Style

DOT = """
    #ifdef PACKED
    __global__ void dot(int *v) { *v = __dp4a(v[1], v[2], 0); }
    #endif
"""
UNDECLARED = '/home/ci/ray/dot.cu(2): error: identifier "__dp4a" is undefined\n'


def log_of(flags, error=UNDECLARED, toolkit=CUDA):
    return f"/usr/local/{toolkit}/bin/nvcc {flags} -c /home/ci/ray/dot.cu -o dot.o\n{error}"


def explain(log, root, **options):
    return everybuild.explain(io.BufferedReader(io.BytesIO(log.encode())), root, offline=True, **options)


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    ray = Workspace(tmp_path_factory.mktemp("explain") / "ray").write({"dot.cu": DOT})
    return ray.settings(arch=["sm_61"], macros={"PACKED": [False, True]})


def test_the_logs_configuration_joins_the_space_and_the_remedies_are_built(ray):
    before = ray.contents()
    log = log_of("-DPACKED -gencode arch=compute_60,code=sm_60 -gencode arch=compute_61,code=sm_61")
    done = ray.run("explain", "-", "--depth", "exact", "--format", "json", input=log)
    answer = json.loads(done.stdout)
    (finding,) = answer["findings"]
    assert (done.returncode, answer["reproduced"], answer["complete"]) == (1, True, True)
    assert (finding["location"], finding["proof"]) == ({"file": "dot.cu", "line": 2}, "confirmed")
    assert (finding["fails_in"], finding["extent"]) == ([{"arch": ["sm_60"], "PACKED": [True]}], "proven")
    assert [(remedy["advice"], remedy["whole"]) for remedy in answer["remedies"]] == [
        ("drop sm_60", True),
        ("leave PACKED undefined", True),
    ]
    assert "added to the space, for the log: sm_60" in answer["notes"]
    assert answer["log"]["steps"][0]["configuration"]["archs"] == ["sm_60", "sm_61"]
    assert ray.contents() == before


def test_a_toolkit_that_is_unavailable_gets_a_stand_in(ray):
    explanation = explain(log_of("-DPACKED -arch=sm_60", toolkit="cuda-12.7"), ray.root, depth="predict")
    (note,) = [note for note in explanation.notes if "stands in" in note]
    assert note.startswith("the log's cuda-12.7 is unavailable here, and cuda-12.")
    assert [(place(f.location), f.proof) for f in explanation.findings] == [("dot.cu:2", "predicted")]
    assert explanation.work.compiler_runs == 0


def test_an_error_that_does_not_come_back_is_no_finding(ray):
    log = log_of("-DPACKED -arch=sm_61", '/home/ci/ray/dot.cu(2): error: expected a ";"')
    explanation = explain(log, ray.root, depth="quick")
    assert (explanation.findings, explanation.reproduced, explanation.exit_code()) == ((), False, 3)
    assert "it did not come back: dot.cu builds here" in explanation.unchecked[0].why


def test_other_causes_are_left_out_and_spoil_a_remedy(project):
    project.write({"dot.cu": DOT, "old.cu": "#error never\n"}).settings(
        arch=["sm_60", "sm_61"], build={"flags": ["-DPACKED"]}
    )
    explanation = explain(log_of("-DPACKED -arch=sm_60"), project.root, depth="exact")
    assert [(place(f.location), f.condition) for f in explanation.findings] == [("dot.cu:2", "arch <= sm_60")]
    assert explanation.remedies == ()
    assert "no nearby configuration was seen to build" in explanation_text(explanation, project.root, Style())


def test_a_link_and_a_list_valued_option(project):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(ray CXX)
        add_executable(ray main.cpp)
        if(TYPES MATCHES "fp8")
          target_sources(ray PRIVATE fp8.cpp)
        endif()
    """
    project.write({"CMakeLists.txt": lists, "main.cpp": "int fp8();\nint main() { return fp8(); }\n"})
    project.write({"fp8.cpp": "int fp8() { return 0; }\n"})
    project.settings(sources=None, options={"TYPES": {"subsets": ["fp16", "fp8"]}})
    log = "cmake -DTYPES=fp16 ..\nmain.cpp:(.text+0x5): undefined reference to `fp8()'\n"
    explanation = explain(log, project.root)
    assert [(place(f.location), f.condition) for f in explanation.findings] == [("main.cpp:2", "fp8 not in TYPES")]
    text = explanation_text(explanation, project.root, Style())
    assert "help: add fp8 to TYPES\n  verified: the whole project builds that way" in text


def test_only_harmless_flags_and_plain_values_are_taken_from_a_log(project, tmp_path):
    """The error needs a macro that the settings lack, so the log's command is drawn on."""
    mark = tmp_path / "ran"
    tool = script(tmp_path / "tool", f"touch {mark}")
    project.write({"dot.cu": f"#if ODD\n#endif\n{DOT.lstrip()}"}).settings(arch=["sm_60"])
    flags = f"-arch=sm_60 -DPACKED -G -ccbin {tool} -Xcompiler -wrapper,{tool} -DODD=`{tool}` -include {tool} $({tool})"
    explanation = explain(log_of(flags), project.root, depth="quick")
    (finding,) = explanation.findings
    assert finding.proof == "confirmed"
    assert {"-DPACKED", "-G"} <= set(finding.reproduce.split())
    assert tool not in finding.reproduce
    assert "ODD" not in explanation.axes
    assert not mark.exists()


def test_no_program_is_taken_from_a_logs_cmake_line(project, tmp_path):
    mark = tmp_path / "ran"
    tool = script(tmp_path / "tool", f"touch {mark}")
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(ray NONE)
        execute_process(COMMAND ${HOOK} ${LISTED})
        if(STRICT)
          message(FATAL_ERROR "not yet")
        endif()
    """
    project.write({"CMakeLists.txt": lists}).settings(sources=None, options={"LISTED": ["true"]})
    log = f"cmake -DHOOK={tool} -DLISTED={tool} -DCMAKE_MAKE_PROGRAM={tool} -DSTRICT=ON ..\n"
    explanation = explain(f"{log}CMake Error at CMakeLists.txt:5 (message):\n", project.root)
    assert [(place(f.location), f.condition) for f in explanation.findings] == [("CMakeLists.txt:5", "STRICT")]
    assert not mark.exists()


@pytest.mark.tools
def test_outside_a_project_the_toolkits_answer(tmp_path):
    log = """
        /opt/cuda-12.2/bin/nvcc -arch=sm_60 -c a.cu
        a.cu(2): error: identifier "__dp4a" is undefined
        /opt/cuda-13.0/bin/nvcc -arch=sm_80 -c b.cu
        b.cu(3): error: class "cudaDeviceProp" has no member "clockRate"
        /opt/cuda-12.2/bin/nvcc -arch=sm_52 -c c.cu
        c.cu(4): error: no instance of overloaded function "atomicAdd" matches the argument list
            argument types are: (double *, double)
        /opt/cuda-12.2/bin/nvcc -arch=sm_80 -c d.cu
        ptxas /tmp/tmpxft_0a_0-6_d.ptx, line 9; error   : Instruction 'wgmma.fence' not supported on .target 'sm_80'
        /opt/cuda-13.0/bin/nvcc -arch=sm_52 -c e.cu
        nvcc fatal   : Unsupported gpu architecture 'sm_52'
    """
    explanation = explain(log, tmp_path, toolkit=[CUDA, "cuda-13.0"], arch="sm_52,sm_60,sm_80,sm_90a")
    assert {finding.proof for finding in explanation.findings} == {"predicted"}
    assert not any(remedy.built for remedy in explanation.remedies)
    answers = [
        (finding.condition, *(remedy.advice for remedy in explanation.remedies if remedy.finding == number))
        for number, finding in enumerate(explanation.findings)
    ]
    assert answers == [
        ("arch <= sm_60", "build for sm_80"),
        ("toolkit >= cuda-13.0", "use cuda-12.2"),
        ("arch <= sm_52", "build for sm_60"),
        ("arch <= sm_80 or toolkit >= cuda-13.0", "build for sm_90a"),  # CUDA 13 also checks sm_90a's plain pass
        ("toolkit >= cuda-13.0", "drop sm_52", "use cuda-12.2"),
    ]


def test_a_log_of_another_project_stays_text_and_opens_no_file(project):
    project.write({"own.cu": KERNEL}).settings()
    log = "/../../other/main.cu(3): error: \x1b]0;title\x07 \x9b2J is odd\n"
    done = project.run("explain", "-", input=log)
    assert done.returncode == 1
    assert "the log is of another project" in done.stdout
    assert not set(done.stdout) & set("\x1b\x07\x9b")
    assert explain(log, project.root).findings[0].location.file == "other/main.cu"


def test_a_log_without_an_error_gives_no_finding(ray):
    passed, killed = (explain(log, ray.root) for log in ("[100%] Built target all", "make: *** [all] Error 137"))
    assert (passed.exit_code(), killed.exit_code(), killed.findings) == (0, 3, ())
    assert "the log holds no error" in explanation_text(passed, ray.root, Style())
    assert "give the lines before that" in killed.unchecked[0].why


def test_a_log_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(everybuild.EverybuildError, match=r"cannot read the log .*build\.log"):
        everybuild.explain(tmp_path / "build.log", tmp_path)


@pytest.mark.parametrize("written", [as_sarif, as_junit, annotations, lambda report, _: job_summary(report)])
def test_a_finding_from_the_log_alone_fits_every_format(tmp_path, written):
    assert "is odd" in written(explain("a.cu(3): error: this is odd", tmp_path), tmp_path)
