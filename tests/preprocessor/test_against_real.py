"""The symbolic preprocessor agrees with the real ones."""

import dataclasses
import re

import pytest
from generated import FLAGS, MARK, Generator
from generated import SWITCHES as MACROS
from msgspec.structs import replace
from reference import predicted_marks, real_passes
from support import CUDA, ROCM, session_of

from everybuild.engine.session import load_project
from everybuild.model import CommandCase
from everybuild.model.places import CXX, OUTPUT, SOURCE, SWITCHES
from everybuild.plan import InputClasses
from everybuild.preprocessor.units import preprocess
from everybuild.space import format_condition
from everybuild.space.sample import combinations
from everybuild.toolchains.preprocessors import Preprocessor


def host_classes(project, flags=("-std=gnu++17", *FLAGS)):
    """The project's files given to the host compiler alone, which reads no toolkit header and so is quick."""
    session = session_of(project.root)
    loaded = load_project(session)
    argv = (CXX, *flags, SWITCHES, "-c", SOURCE, "-o", OUTPUT)
    targets = {
        unit.name: dataclasses.replace(unit, cases=(CommandCase(unit.when, replace(unit.cases[0].command, argv=argv)),))
        for unit in loaded.units
    }
    loaded = dataclasses.replace(loaded, targets=targets)
    return InputClasses(loaded, preprocess(session.services, loaded))


def assert_agrees(classes):
    space = classes.space
    for unit in classes.project.units:
        unit_source = classes.preprocessed.unit_sources[unit.name]
        assert not unit_source.problem
        for part in classes.of(unit):
            members = [space.pick(point) for point in combinations(space, part, range(len(space.axes)))]
            outputs = [real_passes(classes, unit, member) for member in members]
            for passes in outputs:
                assert [one.tokens for one in passes] == [one.tokens for one in outputs[0]]
                for one in (one for one in passes if one.accepted):
                    assert predicted_marks(unit_source, one.where, MARK) == set(re.findall(MARK, one.text))


@pytest.mark.parametrize("seed", range(30))
def test_generated_host_files(project, seed):
    generator = Generator(seed)
    files = generator.files("one.cpp")
    # The second unit takes the first one's summaries of the headers, where its macros allow.
    project.write(files | {"two.cpp": generator.lines(6, 0, 0)}).settings(macros=MACROS, sources=["*.cpp"])
    assert_agrees(host_classes(project, ("-std=c++17" if seed % 4 == 0 else "-std=gnu++17", *FLAGS)))


@pytest.mark.parametrize(("toolkit", "arch"), [(CUDA, ["sm_52", "sm_90a"]), (ROCM, ["gfx90a", "gfx1030"])])
def test_generated_gpu_files(project, toolkit, arch):
    macros = {"SW_A": [False, True], "LEVEL": [False, 3]}
    project.write(Generator(100, gpu=True).files("one.cu")).settings([toolkit], arch, macros, {"flags": FLAGS})
    assert_agrees(project.classes())


def classes_for(project, code, macros, flags=()):
    project.write({"unit.cpp": code}).settings(macros=macros, sources=["*.cpp"])
    classes = host_classes(project, flags)
    return sorted(format_condition(classes.space, part) for part in classes.of(classes.project.units[0]))


SWITCH = {"ON": [False, True]}
SPLIT, WHOLE = ["ON", "not ON"], ["always"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("int x;", WHOLE),
        ("// ON\nint x;", WHOLE),
        ("#ifdef ON\n#define UNUSED 1\n#endif\nint x;", WHOLE),
        ("#if 0\nint x = ON;\n#endif\n", WHOLE),
        ("#ifdef ON\nint x;\n#endif", SPLIT),
        ("int x = ON;", SPLIT),
        ("#define VIA ON\nint x = VIA;", SPLIT),
        ("#define JOIN(a, b) a##b\nint x = JOIN(O, N);", SPLIT),
        ("#ifdef ON\n#define SIZE 1\n#else\n#define SIZE 2\n#endif\nint x = SIZE;", SPLIT),
        ("#ifdef ON\n#error no\n#endif", SPLIT),
        ("#ifdef ON\n#include <absent.h>\n#endif", SPLIT),
        ("#ifdef ON\n#if 1 +\n#endif\n#endif", SPLIT),
        ("#define ON 2", SPLIT),  # a redefinition, which -Werror rejects
    ],
)
def test_classes_split_only_where_the_input_differs(project, code, expected):
    assert classes_for(project, code, SWITCH) == expected


def test_warnings_about_directives_split_too(project):
    assert classes_for(project, "#if ON > 5\n#endif\n", SWITCH, ["-Wundef"]) == SPLIT


@pytest.mark.parametrize(
    "code",
    ["#if __COUNTER__\n#endif\n", '_Pragma("push_macro(\\"X\\")")\n', '#include "unit.cpp"\n#include "unit.cpp"\n'],
)
def test_what_cannot_be_modelled_splits_on_every_flag(project, code):
    assert classes_for(project, code, SWITCH) == SPLIT


@pytest.mark.parametrize("term", ["defined(S{})", "S{}", "(S{} + 0)"])
def test_forty_switches_in_one_test_make_two_classes(project, term):
    names = range(40)
    code = f"#if {' && '.join(map(term.format, names))}\nint x;\n#endif\n"
    assert len(classes_for(project, code, {f"S{n}": [False, True] for n in names})) == 2


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: (text + "// caf\xe9\n").encode("latin-1"),
        lambda text: text.replace("#", "\t %: ").encode(),
    ],
)
def test_files_as_editors_save_them(project, encode):
    project.settings(macros=SWITCH, sources=["*.cpp"])
    (project.root / "unit.cpp").write_bytes(encode("#if defined \\\n ON\nmark1\n#else\nmark2\n#endif\n"))
    classes = host_classes(project, ())
    assert_agrees(classes)
    assert classes.count(classes.project.units[0], 9) == 2


def test_the_built_in_tests_that_a_macro_makes_are_asked_together(project, empty_cache, monkeypatch):
    names, asked, answer = ["expect", "trap", "no_such", "popcount", "unreachable"], [], Preprocessor.answer
    monkeypatch.setattr(Preprocessor, "answer", lambda self, batch: asked.append(batch) or answer(self, batch))
    code = "".join(f"#if HAS({name})\nint has_{name};\n#endif\n" for name in names)
    project.write({"a.cpp": f"#define HAS(x) __has_builtin(__builtin_##x)\n{code}"}).settings(sources=["a.cpp"])
    (source,) = host_classes(project).preprocessed.unit_sources.values()
    entered = {word for block in source.blocks for word in block.words if word.startswith("has_")}
    assert entered == {f"has_{name}" for name in names} - {"has_no_such"} and len(asked) == 1
