"""Splitting CMake code into commands, and the options that are read from them."""

import pytest

from everybuild.buildsystems.cmake.options import Declarations
from everybuild.buildsystems.cmake.syntax import commands_of


def test_commands_keep_their_lines_and_words():
    text = 'IF((A) OR B) # note(\n  set(X -DN=\\"n [[a)]]\n    "b #c")\nendif()\n#[[\nset(Y)\n]]\n'
    test, setting, end = commands_of("CMakeLists.txt", text)
    assert (test.name, test.arguments, test.is_conditional, end.lines) == ("if", "( A ) OR B", False, range(4, 5))
    assert (setting.lines, setting.indent, setting.is_conditional) == (range(2, 4), "  ", True)
    assert setting.words == ("X", '-DN=\\"n', "[[a)]]", '"b #c"')


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("if(NOT (FAST AND (WIDE)))\nendif()", {"FAST": ("OFF", "ON"), "WIDE": ("OFF", "ON")}),
        ('if("${MODE}" STREQUAL "a")\nelseif(MODE STREQUAL b)\nendif()', {"MODE": ("", "a", "b")}),
        ('list(FIND KINDS "a" at)\nif("b" IN_LIST KINDS)\nendif()', {"KINDS": ("a", "b")}),
        ("set(FAST ON)\nif(FAST)\nendif()", {}),
        ('#[[\nif(FAST)\n]]\nmessage("if(WIDE)")', {}),
    ],
)
def test_variables_that_are_tested_and_never_set(text, options):
    _build_type, *found = Declarations("CMakeLists.txt").options({"CMakeLists.txt": text})
    assert {option.name: option.values for option in found} == options
