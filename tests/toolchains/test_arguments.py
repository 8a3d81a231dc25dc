"""The syntax of compiler commands."""

import pytest

from everybuild.buildsystems.gpu import archs_in
from everybuild.explain.logs.commands import call_in
from everybuild.toolchains.arguments import ARCH_FLAGS, arguments, find_flags, tool_of


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("-DA=1 -D B --define-macro=C", [("-D", "A=1"), ("-D", "B"), ("-D", "C")]),
        ("-Xcompiler -DA --ptxas-options -v", [("-Xcompiler", "-DA"), ("-Xptxas", "-v")]),
        ("-Werror all-warnings -Werror -g", [("-Werror", "all-warnings"), ("-Werror", ""), ("-g", "")]),
        ("-g a.cu -lineinfo -lm", [("-g", ""), ("", "a.cu"), ("-lineinfo", ""), ("-l", "m")]),
        ("-g ${source} -o ${output}", [("-g", ""), ("", "${source}"), ("-o", "${output}")]),
    ],
)
def test_a_command_splits_into_flags_and_values_and_loses_no_word(command, expected):
    found = arguments(command.split())
    assert [(argument.flag, argument.value) for argument in found] == expected
    assert [word for argument in found for word in argument.words] == command.split()


def test_a_flag_for_another_tool_is_not_picked_out():
    found = find_flags(["-DA", "-Xcompiler", "-DB", "-D", "C"], ["-D"])
    assert [value for flag, value, _ in found if flag] == ["A", "C"]


@pytest.mark.parametrize("separator", [" ", "="])
@pytest.mark.parametrize("flag", ARCH_FLAGS)
def test_builds_and_logs_know_every_architecture_flag(flag, separator):
    value = "arch=compute_80,code=sm_80" if "gen" in flag else "sm_80"
    command = f"nvcc {flag}{separator}{value} -c a.cu"
    assert archs_in(command.split()) == set(call_in(command).setup.archs) == {"sm_80"}


def test_a_program_is_known_by_its_name():
    tools = {"/opt/bin/nvcc": "cuda", "hipcc.pl": "rocm", "g++-12": "cxx", "clang": "other", "gcc-ar": "ar", "ls": None}
    assert {program: tool_of(program) for program in tools} == tools
