"""After a kill, damage to the cache or a full disk, the next run finds all as it should be."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from everybuild.errors import Unavailable
from everybuild.model import Events
from everybuild.model.places import PROJECT, Places
from everybuild.store import Store
from everybuild.store.checkout import Checkout
from everybuild.store.copy import Copy
from everybuild.store.trees import IN_SOURCE, add_tree, is_whole, laid_out
from everybuild.toolchains.home import lay_out_home
from everybuild.toolchains.installer import Installer


def garbled(path):
    path.unlink()
    path.write_bytes(b"junk")


def made_a_folder(path):
    path.unlink()
    (path / "inside").mkdir(parents=True)


def folder_made_a_file(path):
    shutil.rmtree(path.parent)
    path.parent.touch()


def damage_all(folder, damage):
    for path in [path for path in folder.rglob("*") if path.is_symlink() or path.is_file()]:
        if os.path.lexists(path):
            damage(path)


DAMAGED = pytest.mark.parametrize("damage", [garbled, made_a_folder, folder_made_a_file, os.unlink])


@DAMAGED
def test_blobs_and_trees_are_mended(project, empty_cache, damage):
    project.write({"src/a.cu": "own", "made.h": "made"})
    store, places = Store(), Places({PROJECT: str(project.root)})
    checkout = Checkout(project.root, store.home)
    files = {f"{IN_SOURCE}/src/config.h": project.root / "made.h"}
    laid_out(store, tree := add_tree(store, files, places), places, checkout)
    damage_all(empty_cache / "blobs", damage)
    damage_all(empty_cache / "trees", damage)
    assert not is_whole(store, tree)
    folder = Path(laid_out(store, add_tree(store, files, places), places, checkout).paths[PROJECT])
    assert [(folder / name).read_text() for name in ("src/a.cu", "src/config.h")] == ["own", "made"]


@DAMAGED
def test_a_toolkits_home_is_mended(empty_cache, damage):
    home, files, links = empty_cache / "homes/one", {"bin/tool": "#!/bin/sh\necho ran\n"}, {"lib/sh": "/bin/sh"}
    lay_out_home(Store(), home, files, links)
    damage_all(home, damage)
    lay_out_home(Store(), home, files, links)
    assert subprocess.check_output([home / "lib/sh", "-c", home / "bin/tool"]) == b"ran\n"


def test_mending_removes_nothing_outside_the_shelves(project, empty_cache):
    store = Store()
    (empty_cache / "trees").mkdir()
    (empty_cache / "trees/out").symlink_to(project.write({"src/a.cu": "own"}).root)
    (empty_cache / "results").write_text("the user's")
    store.put("results", "00" * 20, 1)
    with pytest.raises(IsADirectoryError):
        store.layout.write(empty_cache / "trees/out/src", b"")
    assert (project.root / "src/a.cu").exists() and (empty_cache / "results").read_text() == "the user's"


@pytest.mark.tools
def test_a_damaged_toolchain_is_installed_again(tmp_path, monkeypatch):
    monkeypatch.delenv("EVERYBUILD_TOOLCHAINS")

    def installed(offline=False):
        return Installer(tmp_path, Events(), offline).ensure("ninja", ["ninja"]) / "bin/ninja"

    os.truncate(installed(), 1000)
    with pytest.raises(Unavailable, match="ninja is damaged"):
        installed(offline=True)
    assert subprocess.run([installed(), "--version"], capture_output=True).returncode == 0


def test_the_tools_of_a_killed_run_end(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    tool = ["/bin/sh", "-c", f"(read -r go; echo started; exec /bin/sleep 600) > {pipe}; exit"]
    code = f"from everybuild.store import Processes; Processes().run({tool}, {str(tmp_path)!r}, env={{}})"
    with subprocess.Popen([sys.executable, "-c", code]) as run, open(pipe) as said:
        assert said.readline() == "started\n"
        run.kill()
        assert subprocess.run(["cat"], stdin=said, timeout=60).returncode == 0  # nothing holds the pipe any more


@pytest.mark.parametrize("name", ["cache", "José's cache"])
def test_what_a_killed_run_left_goes_once_no_run_holds_the_cache(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    running = Store(tmp_path / name)
    with running.scratch() as left:
        pass
    left.mkdir()
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    Store(tmp_path / name)
    assert left.exists()
    del running
    Store(tmp_path / name)
    assert not left.exists()


def test_a_run_that_starts_leaves_the_copy_of_another_alone(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "a.cu").write_text("int a;")
    running = Store(tmp_path / "cache")
    with running.scratch() as scratch:
        copy = Copy(Checkout(project, running.home), scratch)
        Store(tmp_path / "cache")
        assert (copy.root / "a.cu").read_text() == "int a;"


def test_no_work_counts_that_filled_the_disk(empty_cache, monkeypatch):
    store, full = Store(), SimpleNamespace(f_blocks=1000, f_frsize=4096, f_bavail=1, f_bfree=1)
    with pytest.raises(Unavailable, match="the disk is full"), store.scratch():
        monkeypatch.setattr(os, "statvfs", lambda path: full)
    with pytest.raises(Unavailable, match="the disk is full"), store.scratch():
        pytest.fail("the work was begun")
