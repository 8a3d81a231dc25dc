import os
from pathlib import Path

import pytest
from hypothesis import settings
from support import Workspace

from everybuild.infer import inference
from everybuild.store import Processes
from everybuild.store.cache import cache_home

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Toolchains are shared with the user's, since they are large. Results and facts are not."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVERYBUILD_TOOLCHAINS", os.environ.get("EVERYBUILD_TOOLCHAINS", str(cache_home() / "toolchains")))
        patch.setenv("EVERYBUILD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def project(tmp_path):
    return Workspace(tmp_path / "project")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVERYBUILD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def _one_host_and_standard(request, monkeypatch):
    """Each further host and standard costs configures and compiles, so only the tests with `mark.riders` infer them."""
    if not request.node.get_closest_marker("riders"):
        monkeypatch.setattr(inference, "host_axis", lambda *_: None)
        monkeypatch.setattr(inference, "std_axis", lambda *_: None)


@pytest.fixture
def configures(monkeypatch):
    started, run = [], Processes.run

    def watched(self, argv, *scratch, **options):
        started.extend([argv] * ("-GNinja" in argv))
        return run(self, argv, *scratch, **options)

    monkeypatch.setattr(Processes, "run", watched)
    return started


def pytest_collection_modifyitems(items):
    """A test that has a project on disk starts real tools, and so does one whose module prepares a fixture for it."""
    long = set(Path(__file__).with_name("long.txt").read_text().splitlines())
    for item in items:
        if item.nodeid in long:
            item.add_marker("long")
        if any(name == "project" or hasattr(item.module, name) for name in item.fixturenames):
            item.add_marker("tools")


@pytest.fixture(autouse=True)
def _no_unmarked_tools(request, monkeypatch):
    """So that `make test-fast` keeps working on a machine with no compiler."""
    if not request.node.get_closest_marker("tools"):
        monkeypatch.setattr(Processes, "run", lambda _, argv, *__, **___: pytest.fail(f"{argv[0]} needs mark.tools"))
