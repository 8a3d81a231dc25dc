"""Directives and comments that give no tokens, and that a real preprocessor still objects to."""

import pytest

from everybuild.preprocessor.macros import Macros
from everybuild.preprocessor.scan import SourceFile

FLAWED = [
    "#define NAME(x) #y", "#define A(x) x ##", "#define A ## x", "#define A(x, x) x", "#define A(x,) x", "#define A(x",
    "#define defined 1", "#define A __VA_ARGS__", "#define A+1", "#define 1A", "#undef A B",
    "#ifdef A B\n#endif", "#if 1\n#else junk\n#endif", "#if 1\n#endif junk", "#include <stddef.h> junk",
]  # fmt: skip
SOUND = """\
#define EMPTY
#define TEXT(x, ...) #x #__VA_ARGS__ x##_end "it's"
#define NAMED(rest...) rest
#define HASH # plain
#if defined(EMPTY) /* why */
#include <stddef.h> // why
#endif // EMPTY
/**/ /* a * b / c */
"""


def flaws(text):
    return [flaw for block in SourceFile("a.h", "a.h", text.encode(), Macros()).blocks for flaw in block.flaws]


def test_sound_code_has_no_flaw():
    assert flaws(SOUND) == []


@pytest.mark.parametrize(
    "text", ["/* open", "/*/", "/* a /* b */", "// goes on \\\nint x;", "int x; \\ \n", "??=", "#if 0\nit's\n#endif"]
)
def test_flawed_comments_and_characters(text):
    assert flaws(text)


def test_exact_finds_each_flaw_in_a_branch_that_has_no_tokens(project):
    files = {f"f{number}.cpp": f"#ifdef M\n{text}\n#endif\nint x;\n" for number, text in enumerate(FLAWED)}
    project.write(files).settings(
        sources=["*.cpp"], macros={"M": [False, True]}, build={"flags": ["-Xcompiler=-Werror"]}
    )
    findings = project.check().findings
    assert {unit for finding in findings for unit in finding.units} == set(files)
    assert {finding.condition for finding in findings} == {"M"}
