"""The verdict on generated projects, held against really building all of each. `SEEDS=150` tries more of them."""

import os

import pytest
from planted import ARCHS, Planted
from support import CUDA, CUDA_ID, Workspace

from everybuild.model import Events
from everybuild.store import Files, Processes, Store
from everybuild.toolchains import Toolbox


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """For the real builds. ccache spares them the files that an earlier configuration has compiled."""
    toolbox = Toolbox(Files(Store()), Processes(), Events(), offline=False, env={})
    path = [toolbox.env(toolbox.toolchain(CUDA_ID))["PATH"], os.path.dirname(toolbox.program("ninja"))]
    cache = {
        "CCACHE_DIR": str(tmp_path_factory.mktemp("ccache")),
        "CCACHE_BASEDIR": str(tmp_path_factory.getbasetemp()),
    }
    return {"PATH": os.pathsep.join(path), "CCACHE_NOHASHDIR": "1", **cache}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 4))))
def test_exit_0_means_that_all_builds_and_a_finding_that_something_fails(project, tmp_path, env, seed, record_property):
    planted, real = Planted(seed), Workspace(tmp_path / "real")
    for is_faulty in (False, True):
        project.write(planted.sources(is_faulty) | {planted.build_file_name: planted.build_file("80")})
        failure = next(planted.failing(real.write(planted.sources(is_faulty)), tmp_path / "build", env), None)
        assert is_faulty or not failure, f"the generator is wrong: {failure}"
        report = project.check("cover", toolkit=CUDA, arch=ARCHS)
        # A goal outside the default one that never builds is unchecked.
        allowed = (0,) if not failure else (1, 3) if planted.file == "side.cu" else (1,)
        assert report.exit_code() in allowed, f"{planted}\n{failure}\n{report.findings}\n{report.unchecked}"
    record_property("outcome", f"{planted.system}: exit {report.exit_code()}")
