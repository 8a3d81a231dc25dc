"""Checking the files and directories that are named."""

import pytest
from support import CUDA, KERNEL

import everybuild
from everybuild import EverybuildError
from everybuild.engine.paths import lone_sources


def test_sources_with_a_build_of_their_own_are_named(project):
    rule = "all:\n\tnvcc -c {}.cu\n"
    project.write({"Makefile": rule.format("a"), "a.cu": KERNEL, "lab/Makefile": rule.format("b"), "lab/b.cu": KERNEL})
    way_out = "lab has a Makefile of its own: run `everybuild check` in that directory"
    (item,) = project.settings(sources=None).check("predict").unchecked
    assert (item.what, item.why) == ("lab/b.cu", f"no configuration compiles it; {way_out}")


def test_a_named_source_is_checked_with_the_makefile_that_builds_it(project):
    rule = "all:\n\tnvcc -DLAB -c {}.cu\n"
    files = {"Makefile": rule.format("a"), "a.cu": KERNEL, "lab/Makefile": rule.format("b")}
    project.write(files | {"lab/b.cu": "#ifdef LAB\nint x = nullptr;\n#endif\n"})
    words = ("check", "lab/b.cu", "--toolkit", CUDA, "--arch", "sm_80")
    done = project.run(*words)
    assert "the project is lab" in done.stderr and "--> b.cu:2" in done.stdout
    project.write({"Makefile": "all:\n\t$(MAKE) -C lab\n"})
    assert "--> lab/b.cu:2" in project.run(*words).stdout


def test_a_named_source_is_checked_in_each_unit_that_includes_it(project):
    project.write(
        {"a.cu": KERNEL, "b.cu": '#include "a.cu"\n', "c.cu": '#include "c.cuh"\n', "c.cuh": KERNEL}
    ).settings()
    assert lone_sources(project.root, [project.root / "c.cu"]) == {"c.cu"}
    for name, units in (("a.cu", {"a.cu", "b.cu"}), ("c.cu", {"c.cu"})):
        assert everybuild.check(project.root / name, dry_run=True).plan.runs.keys() == units
    project.write({"d.cpp": ""})
    with pytest.raises(EverybuildError, match="nothing that is checked"):
        everybuild.check(project.root / "d.cpp")
