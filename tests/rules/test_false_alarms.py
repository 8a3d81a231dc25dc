"""Code that looks like a fault to a rule, or that hides one from it."""

import pytest
from support import CUDA, Workspace


def test_static_members_of_several_classes_are_not_one_symbol(project):
    header = "#define CASE(name) struct name { static int id; }; int name::id = 0;\n"
    files = {"case.h": header, "a.cu": '#include "case.h"\nCASE(A)\nCASE(B)\n', "b.cu": '#include "case.h"\nCASE(C)\n'}
    project.write(files).settings(build={"link": "shared"})
    assert project.check("predict").work.suspects.raised == 0
    project.write({"b.cu": '#include "case.h"\nCASE(B)\n'})
    assert "B::id is defined in more" in project.finding(depth="predict").message


def test_a_missing_header_may_have_a_name_of_a_toolkits(project):
    project.write({"a.cu": "#include <absent/sensor.h>\nint f() { return sensor::computeMode; }\n"})
    assert not project.settings([CUDA, "cuda-13.0"]).check("predict").findings


def test_words_that_could_be_pasted_into_a_pragma_do_not_make_a_file_unreadable(project):
    code = "#define JOIN(a, b) a##b\nint JOIN(x, 1), push, _, macro;\n"
    assert project.write({"a.cu": code}).settings().check("predict").complete


def test_a_unit_whose_flags_are_rejected_leaves_no_symbol_undefined(project):
    files = {
        "Makefile": "app:\n\tnvcc -arch=sm_52 -c a.cu\n\tg++ -c main.cpp\n\tg++ a.o main.o -o app\n",
        "a.cu": "int one() { return 1; }\n",
        "main.cpp": "int one();\nint main() { return one(); }\n",
    }
    report = project.write(files).check("predict", toolkit=[CUDA, "cuda-13.0"], arch="default")
    assert [finding.kind for finding in report.findings] == ["unsupported-arch"]


def test_code_behind_a_virtual_function_is_worth_a_compile(project):
    code = """
        template <class T> __global__ void wait(T) { asm volatile("cp.async.wait_all;"); }
        struct Layer { virtual void backward() = 0; };
        template <class T> struct Grid : Layer { void backward() override { wait<<<1, 1>>>(T()); } };
        Layer *make() { return new Grid<int>(); }
    """
    finding = project.write({"a.cu": code}).settings(arch=["sm_75", "sm_80"]).finding(depth="quick")
    assert (finding.kind, finding.condition) == ("unsupported-instruction", "arch <= sm_75")


@pytest.mark.parametrize(
    "code",
    [
        "#include <nv/target>\n__global__ void k(unsigned *p) {\n"
        "NV_IF_TARGET(NV_PROVIDES_SM_80, (*p = __reduce_min_sync(~0u, *p);)) }\n",
        "#ifdef OPT\n#define LEVEL 1\nint fast;\n#else\n#define LEVEL 0\n#endif\n#define IF_0(x) 0\n#define IF_1(x) x\n"
        "#define JOIN(a, b) a##b\n#define IF(level, x) JOIN(IF_, level)(x)\nint f() { return IF(LEVEL, fast); }\n",
        '#ifdef OPT\nauto a = R"x(text)x";\nauto b = u8R"(more)";\nauto c = LR"(wide)";\n#endif\n',
        "struct S {\n#ifdef OPT\nint speed;\n#endif\n};\n"
        "template <class T> bool has(T) { return requires(T t) { t.speed; }; }\nbool f() { return has(S{}); }\n",
        "struct S {\n#ifdef OPT\nint speed;\n#endif\n};\n"
        "template <class T> concept Fast = requires(T t) { t.speed; };\n"
        "int of(Fast auto t) { return t.speed; }\nint of(...) { return 0; }\nint f() { return of(S{}); }\n",
    ],
    ids=["target", "pasted literal", "raw string", "requires", "concept"],
)
def test_valid_code_is_not_predicted_to_fail(project, code):
    project.write({"a.cu": code}).settings(arch=["sm_75", "sm_80"], macros={"OPT": [False, True]}, std=["c++20"])
    report = project.check("predict")
    assert not report.findings and report.complete


def test_a_library_may_take_a_type_from_another_namespace(project, tmp_path):
    own = "#ifdef NEW\nnamespace lib {\nstruct Options {};\n}\n#else\n#include <base/options.h>\n"
    own += "namespace lib {\nusing namespace base;\n}\n#endif\n"
    other = "namespace base {\nstruct Options {};\n}\n"
    Workspace(tmp_path / "outside").write({"lib/all.h": own, "base/options.h": other})
    project.write({"a.cu": "#include <lib/all.h>\nvoid f() { lib::Options options; }\n"})
    project.settings(macros={"NEW": [False, True]}, build={"flags": [f"-I{tmp_path}/outside"]})
    assert project.check("predict").findings == ()
