"""CMake 4 prints less about presets, and refuses projects that were written for a CMake before 3.5."""

import json
import os

import pytest
from support import HEAD, ONE

import everybuild
from everybuild.model import Events
from everybuild.store import Files, Processes, Store
from everybuild.toolchains import Toolbox


@pytest.fixture(autouse=True)
def _cmake_4(project, tmp_path, monkeypatch):
    cmake = Toolbox(Files(Store()), Processes(), Events(), offline=False, env={}).cmake((4, 0))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cmake").symlink_to(cmake)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


def test_the_values_that_presets_give(project):
    lists = 'project(p CUDA)\nset(TILE 8 CACHE STRING "")\nadd_library(p OBJECT a.cu)\nadd_definitions(-DTILE=${TILE})'
    presets = {"version": 3, "configurePresets": [{"name": "big", "cacheVariables": {"TILE": "64"}}]}
    project.write({"CMakeLists.txt": HEAD + lists, "CMakePresets.json": json.dumps(presets), "a.cu": "int x[TILE];"})
    assert everybuild.matrix(project.root, **ONE).axes["TILE"] == ["8", "64"]


def test_a_project_for_a_very_old_cmake(project):
    lists = "cmake_minimum_required(VERSION 3.1)\nproject(p CUDA)\nadd_library(p OBJECT a.cu)\n"
    finding = project.write({"CMakeLists.txt": lists, "a.cu": "int x = nullptr;\n"}).settings(sources=None).finding()
    assert "nullptr" in project.shell(finding.reproduce).stdout
