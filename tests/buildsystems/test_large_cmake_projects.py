"""CMake projects whose trace or generated build would grow too large."""

import json
import tracemalloc

from support import cmake_project

from everybuild.buildsystems.cmake import configure, reply
from everybuild.buildsystems.cmake.trace import read_trace
from everybuild.model.places import BUILD, PROJECT, Places


def test_of_very_many_generated_files_the_needed_ones_are_made_a_few_at_a_time(project, monkeypatch, tmp_path):
    monkeypatch.setattr(reply, "_MOST_ASKED_ALONE", 2)
    monkeypatch.setattr(reply, "_GOALS_A_COMMAND", 2)
    lists = f"""
        add_custom_command(OUTPUT extra.h COMMAND touch {tmp_path}/ran extra.h)
        add_custom_target(extras DEPENDS extra.h)
        foreach(n RANGE 2)
          add_custom_command(OUTPUT made${{n}}.cu COMMAND touch made${{n}}.cu)
          target_sources(p PRIVATE made${{n}}.cu)
        endforeach()
    """
    report = cmake_project(project, lists).settings(sources=None).check("predict")
    assert report.complete and not (tmp_path / "ran").exists()


def test_a_configure_whose_trace_has_no_end_is_stopped(project, monkeypatch):
    monkeypatch.setattr(configure, "_LARGEST_FILE", 32 << 20)
    lists = 'string(REPEAT "x" 1000000 long)\nwhile(TRUE)\nset(copy "${long}")\nendwhile()'
    (unchecked,) = cmake_project(project, lists).settings(sources=None).check("predict").unchecked
    assert "its trace passed 32 MB" in unchecked.why


def test_a_linters_targets_are_left_empty_and_others_as_they_are(project):
    lists = """
        foreach(source a.cu)
          add_custom_target(tidy-${source} DEPENDS absent.cu COMMAND $<NO_SUCH_EXPRESSION>)
        endforeach()
        add_custom_target(header COMMAND printf "%s%s" "" "#error made" > made.h BYPRODUCTS made.h VERBATIM)
        add_dependencies(p header)
        target_include_directories(p PRIVATE ${CMAKE_BINARY_DIR})
    """
    cmake_project(project, lists).write({"a.cu": '#include "made.h"\n'})
    assert "made" in project.settings(sources=None).finding().message


def test_a_trace_of_long_values_is_read_in_little_memory(tmp_path):
    with open(tmp_path / "trace", "w") as trace:
        for turn in range(100):
            line = {"cmd": "string", "args": ["APPEND", "BYTES", f"{turn}, " + "0xab, " * 10_000], "file": "/p/a.cmake"}
            print(json.dumps(line), file=trace)
    tracemalloc.start()
    _, configured = read_trace(tmp_path / "trace", Places({PROJECT: "/p", BUILD: "/b"}), [], "/scratch")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "BYTES" in configured.reads and peak < (tmp_path / "trace").stat().st_size / 2
