import pytest
from support import CUDA, KERNEL

import everybuild
from everybuild import EverybuildError
from everybuild.settings.globs import matches

BUILD = '[build]\nsources = ["*.cu"]\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[matrix]\n\ntoolkits = ["cuda-12.2"]\n', r":3: matrix.toolkits: unknown key; did you mean `toolkit`\?"),
        ("[matirx]\n", r":1: matirx: unknown key; did you mean `matrix`\?"),
        ('arch = ["sm_80"]\n', r":1: arch: unknown key; it belongs under \[matrix\]"),
        ('[matrix]\narch = [\n  "sm_80",\n  "sm-86",\n]\n', r":4: matrix.arch: .*did you mean `sm_86`\?"),
        ('[matrix]\narch = "sm_80"\n', r':2: matrix.arch: expected a list of strings, as in arch = \["sm_80"\]'),
        ("[matrix]\narch = []\n", r":2: matrix.arch: the list is empty"),
        (
            '[matrix]\ntoolkit = ["cuda-12.7"]\n',
            r":2: matrix.toolkit: cuda-12.7 does not exist; did you mean `cuda-12.6`",
        ),
        ('[matrix]\ntoolkit = ["cuda-99.0"]\n', r":2: matrix.toolkit: cuda-99.0 does not exist"),
        ('[matrix]\ntoolkit = ["cuda12"]\n', r"did you mean `cuda-12.0`\?"),
        ('[matrix]\ntoolkit = ["/nowhere"]\n', r":2: matrix.toolkit: no working nvcc or hipcc"),
        ('[matrix]\nlinker = ["ldd"]\n', r"did you mean `lld`\?"),
        ('[matrix]\nstd = ["c++18"]\n', r":2: matrix.std: `c\+\+18` is not a C\+\+ standard"),
        (f'[matrix]\ntoolkit = ["{CUDA}"]\nexclude = ["arh < sm_80"]\n', r":3: matrix.exclude: .*did you mean `arch`"),
        (f'[matrix]\ntoolkit = ["{CUDA}"]\nexclude = ["always"]\n', r"excludes every configuration"),
        (f'[matrix]\ntoolkit = ["{CUDA}"]\narch = ["gfx906"]\n', r"no configuration is left"),
        ("[matrix.macros]\nTILE = 32\n", r":2: matrix.macros.TILE: expected one or more values"),
        ("[matrix.macros]\narch = [1]\n", r"this name is taken"),
        (
            '[matrix.options]\nTYPES = { subset = ["a"] }\n',
            r":2: matrix.options.TYPES.subset: .*did you mean `subsets`",
        ),
        (f'[matrix]\ntoolkit = ["{CUDA}"]\n[matrix.options]\nX = ["ON"]\n', r":4: .*list it under \[matrix.macros\]"),
        ('[matrix.macros]\n"A=1" = [1]\n', r":2: matrix.macros.A=1: a name consists of"),
        ('[matrix.options]\nT = { subsets = ["a;b"] }\n', r":2: matrix.options.T.subsets: expected members without"),
        ('[matrix]\nexclude = ["\\u0000"]\n', r":2: matrix.exclude: a value contains a NUL"),
        ("[matrix]\nmacros = 1\n", r":2: matrix.macros: expected a table"),
        ("[matrix]\narch = [sm_80]\n", r":2: this is not valid TOML"),
    ],
)
def test_bad_settings_name_the_line_the_key_and_the_fix(project, text, said):
    project.write({"a.cu": KERNEL, "everybuild.toml": text + BUILD})
    with pytest.raises(EverybuildError, match=said):
        project.check()


def test_a_glob_that_matches_nothing(project):
    with pytest.raises(EverybuildError, match=r"build.sources: `src/\*.cu` matches no file"):
        project.settings(sources=["src/*.cu"]).check()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_space_keeps_the_spelling_of_the_settings(project, encoding):
    text = f"""
        [matrix]
        toolkit = ["CUDA-12.2", "13.0"]
        arch = ["SM_52", "8.0", "sm_80"]
        exclude = ["toolkit >= cuda-13.0 and LEVEL"]
        macros = {{ LEVEL = [false, 0, true, 1] }}
        {BUILD}"""
    (project.write({"a.cu": KERNEL}).root / "everybuild.toml").write_text(text, encoding=encoding, newline="\r\n")
    report = project.check(dry_run=True)
    assert report.axes == {"toolkit": ["CUDA-12.2", "13.0"], "arch": ["SM_52", "8.0"], "LEVEL": [False, 0, True, 1]}
    assert report.configurations == 2 * 4 + 1


def test_the_root_with_settings_from_elsewhere(project, tmp_path, monkeypatch):
    project.write({"src/a.cu": KERNEL, "lib/b.cu": KERNEL}).settings(sources=["*/*.cu"])
    config = (project.root / "everybuild.toml").rename(tmp_path / "outside.toml")
    monkeypatch.chdir(tmp_path)
    assert len(everybuild.check("project", config=config, dry_run=True).plan.runs) == 2
    monkeypatch.chdir(project.root)
    assert everybuild.check("src", config=config, dry_run=True).plan.runs == {"src/a.cu": 1}


def test_options_replace_and_narrow_the_settings(project, tmp_path):
    project.write({"a.cu": KERNEL}).settings(macros={"A": [False, True]})
    config = (project.root / "everybuild.toml").rename(tmp_path / "outside.toml")
    report = project.check(config=config, toolkit="12.0,12.2", arch=["70", "80"], only="A or arch < 80", dry_run=True)
    assert report.configurations == 6


@pytest.mark.parametrize(
    ("pattern", "ignored"),
    [
        ("third/**", True),
        ("third", True),
        ("**/b.cu", True),
        ("./third/*/b.cu", True),
        ("*.cu", False),
        ("thir", False),
    ],
)
def test_ignore(pattern, ignored):
    assert matches("third/a/b.cu", [pattern]) == ignored
