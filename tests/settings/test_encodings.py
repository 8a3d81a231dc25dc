"""Paths, locales and files as people have them give the result of the clean form."""

import json
import os
import stat

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import Workspace

from everybuild.baseline import file as baseline
from everybuild.settings import load
from everybuild.settings.encoding import text_of
from everybuild.store.checkout import Checkout
from everybuild.store.copy import Copy

ASCII_LOCALE = {"LC_ALL": "C", "LANGUAGE": "de", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
FAULTY = "#ifdef FAST\n#error too fast\n#endif\n"
SAVED = pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "latin-1"])


def saved(path, text, encoding):
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    return path


def assert_found_and_reproduced(project, file):
    done = project.run("check", "--depth", "quick", "--format", "json", env=os.environ | ASCII_LOCALE)
    report = json.loads(done.stdout)
    (finding,) = report["findings"]
    assert (finding["location"]["file"], finding["proof"], report["unchecked"]) == (file, "confirmed", [])
    assert "#error too fast" in project.shell(finding["reproduce"]).stdout


@pytest.mark.tools
def test_nvcc_in_a_directory_with_quotes_under_a_locale_without_accents(tmp_path):
    project = Workspace(tmp_path / 'José\'s "project", (1)')
    project.write({"été a.cu": "#include <ça va.cuh>\n", "real é/ça va.cuh": FAULTY})
    (project.root / "include").symlink_to("real é")
    entry = {"directory": "/old", "file": "été a.cu", "command": "nvcc -I/old/include -DFAST -c '/old/été a.cu'"}
    saved(project.root / "compile_commands.json", json.dumps([entry], ensure_ascii=False), "utf-16")
    assert_found_and_reproduced(project.settings(sources=()), "include/ça va.cuh")


@pytest.mark.tools
def test_cmake_in_a_directory_that_a_shell_would_expand(tmp_path):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\ninclude_directories(é)\nadd_library(p a.cpp)\n"
    project = Workspace(tmp_path / 'the "$HOME" project')
    project.write({"CMakeLists.txt": lists, "a.cpp": "#include <a.h>\n", "é/a.h": FAULTY})
    assert_found_and_reproduced(project.settings(macros={"FAST": [False, True]}, sources=()), "é/a.h")


WORDS = ["é", "Größe", "µ", "\xa0", "设置", "настройки", "🙂", "\x1b[31mred\x1b[0m", "\x01", "+AGE-", "coding: utf-16"]
WORDS += ['<?xml version="1.0" encoding="cp1251"?>', '<meta charset="koi8-r">']
TEXTS = st.builds(
    str.format,
    st.sampled_from(["# {}", "# {}\n[build]\n", '[build]\nsources = ["{}"]\n', '[{{"file": "{}"}}]']),
    st.lists(st.sampled_from(WORDS) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=4)).map(" ".join),
)


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["no mark", "mark"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@given(TEXTS)
@example("")
@example("\n")
@example("[]")
def test_short_unicode_files_are_read_exactly(encoding, mark, text):
    assert text_of((mark + text).encode(encoding)) == text


@settings(max_examples=300)
@given(TEXTS)
@example("# é")
def test_latin_1_is_read_exactly_unless_it_is_valid_utf_8(text):
    data = text.encode("latin-1", "ignore")
    is_utf_8 = data.decode("utf-8", "ignore").encode() == data
    assert text_of(data) == data.decode("utf-8" if is_utf_8 else "latin-1")


@SAVED
def test_settings(tmp_path, encoding):
    saved(tmp_path / "everybuild.toml", '# Réglages\n[build]\nsources = ["été/*.cu"]', encoding)
    assert load(tmp_path, None).build.sources == ("été/*.cu",)


@SAVED
def test_a_baseline(tmp_path, encoding):
    known = baseline.Baseline(axes={"MODE": ["déjà"]}, findings=[])
    baseline.write(path := tmp_path / "baseline.json", known)
    assert baseline.read(saved(path, path.read_text(encoding="utf-8"), encoding)) == known


def test_the_copy_of_a_read_only_repository_is_writable(project, tmp_path):
    assert project.write({"a.cu": ""}).shell("git init -q . && chmod -R a-w .").returncode == 0
    copy = Copy(Checkout(project.root, tmp_path / "cache"), tmp_path / "copy").root
    project.shell("chmod -R u+w .")
    assert (copy / ".git/HEAD").is_file() and all(path.stat().st_mode & stat.S_IWUSR for path in copy.rglob("*"))
