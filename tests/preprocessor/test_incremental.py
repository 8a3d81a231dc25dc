"""After any edit, a `predict` that reuses walks and outlines equals one that starts from nothing."""

import random

import pytest
from generated import SWITCHES, Generator
from msgspec.structs import replace
from support import Workspace, session_of

from everybuild.engine.session import load_project
from everybuild.outline import SymbolIndex
from everybuild.outline.skim import Skimmer
from everybuild.preprocessor import scan_cache
from everybuild.preprocessor.units import preprocess
from everybuild.preprocessor.walk import Walker
from everybuild.space.portable import Fingerprints

CODE = [
    "#ifdef SW_A\nint helper(int);\n#endif\nint user{n}() {{ return helper(1); }}\n",
    "#if V0\nint twice() {{ return 1; }}\n#endif\n#ifdef SW_B\nint twice() {{ return 2; }}\n#endif\n",
    "int CAT(named_, PICK)() {{ return 0; }}\nint caller{n}() {{ return named_h0(); }}\n",
    "int sized{n}(int x) {{ return FN(x) + V1; }}\n",
]


@pytest.fixture(autouse=True)
def _trust_new_files(monkeypatch):
    monkeypatch.setattr(scan_cache, "_SETTLED_NS", 0)


def read(project, cache):
    """All that the rules are given, in a form that can be compared between runs."""
    session = session_of(project.root, cache=cache)
    source = preprocess(session.services, load_project(session))
    mark, index = Fingerprints(source.space), SymbolIndex(source)
    found = {"macros": index.macro_names}
    for name, view in index.views.items():
        unit = view.unit_source
        found[name] = (
            {(block.file.path, block.first, mark(when)) for block, when in unit.blocks.items()},
            {(each.block.file.path, each.line, each.header, mark(each.when)) for each in view.absences},
            [(each.file.path, each.line, mark(each.when)) for each in unit.inclusions],
            set(map(mark, unit.splitters)),
            [
                (d.name, d.line, mark(d.when), d.type, [(use.name, mark(use.when)) for use in d.body.uses.values()])
                for outline in view.outlines
                for d in outline.declarations
            ],
        )
    return found


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_a_cold_run(project, tmp_path, seed):
    pick, generator, outside = random.Random(seed), Generator(seed), Workspace(tmp_path / "outside")

    def some_code():
        return pick.choice(CODE).format(n=pick.randrange(1000))

    def version():
        """`second` stands for a toolkit's headers."""
        files = generator.files("a.cpp") | {"b.cpp": generator.lines(6, 0, 0), "first/h0.h": '#include "own.h"\n'}
        files |= {name: f"{files[name]}#include <h1.h>\n#include <h0.h>\n{some_code()}" for name in ("a.cpp", "b.cpp")}
        return files | {"first/own.h": "#pragma once\n#include <h2.h>\n" + some_code()}

    def write(files):
        for name, text in files.items():
            (outside if name.startswith("second/") else project).write({name: text})

    write(version())
    flags = ["-Ifirst", f"-I{outside.root}/second", "-include", "forced.h"]
    project.settings(macros=SWITCHES, sources=["*.cpp"], build={"flags": flags})
    read(project, cache=True)
    for _ in range(8):
        name, text = pick.choice(sorted(version().items()))
        if name[-4:] in ("h1.h", "h2.h") and pick.random() < 0.5:  # a lookup may now fail, or find another file
            ((outside if name.startswith("second/") else project).root / name).unlink(missing_ok=True)
        else:
            write({name: text})
        assert read(project, cache=True) == read(project, cache=False)
    warm, cold = (project.check("predict", cache=cache) for cache in (True, False))
    assert replace(warm, work=cold.work) == cold


def test_an_edit_costs_only_what_it_touched(project, monkeypatch):
    project.write({name: f'#include "a.h"\nint {name[0]};\n' for name in ("a.cu", "b.cu")})
    project.write({"a.h": "#include <vector>\nint shared();\n"}).settings().check("predict")
    entered, skimmed, enter, skim = set(), set(), Walker._enter, Skimmer.skim
    monkeypatch.setattr(Walker, "_enter", lambda *given: (entered.add(given[2].name), enter(*given)))
    monkeypatch.setattr(Skimmer, "skim", lambda self: (skimmed.add(self.outline.file.name), skim(self)))
    project.write({"b.cu": '#include "a.h"\nlong b;\n'}).check("predict")
    assert None not in entered and skimmed == {"b.cu"}
