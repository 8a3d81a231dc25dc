"""Which releases of a package are chosen."""

import pytest

from everybuild.infer.releases import Mentions, chosen_releases
from everybuild.settings.packages import Package
from everybuild.store.checkout import Checkout

ODD = Package("odd", headers=("odd.h",), wheel="odd", cuda={"12": ">=2.1", "13": ">=2.8"})
OFFERED = {f"2.{minor}": f"{2020 + minor // 2}-0{1 + minor % 2 * 6}-01" for minor in range(12)}


@pytest.mark.parametrize(
    ("files", "majors", "chosen"),
    [
        ({}, {12}, "2.7 2.11"),
        ({}, {13}, "2.8 2.11"),
        ({"setup.py": "setup(install_requires=['odd>=1.8', 'oddity>=2.9'])"}, {12, 13}, "2.1 2.11"),
        ({"requirements.txt": "odd >= 2.3.1, < 2.10  # not yet"}, {12}, "2.3 2.9"),
        ({"pyproject.toml": 'requires = ["odd==2.4.1"]'}, {12}, "2.4"),
        ({"CMakeLists.txt": "find_package(Odd 2.5 REQUIRED)"}, {12}, "2.5 2.11"),
        ({"a.cu": "#if ODD_VERSION_CODE >= ODD_VERSION(2, 4, 0)"}, {12}, "2.3 2.4 2.7 2.11"),
        ({"a.cu": "#if ODD_VERSION_CODE > 20400"}, {12}, "2.4 2.5 2.7 2.11"),
        ({"a.h": "#if ODD_VERSION_MAJOR == 2 && ODD_VERSION_MINOR < 10"}, {12}, "2.7 2.9 2.10 2.11"),
        ({"setup.py": 'if parse(odd.__version__) >= parse("2.9"):'}, {12}, "2.7 2.8 2.9 2.11"),
        ({"a.cu": "#if CODD_VERSION > 20400 || CUDA_VERSION > 12000"}, {12}, "2.7 2.11"),
    ],
)
def test_the_releases_that_are_chosen(tmp_path, files, majors, chosen):
    (root := tmp_path / "project").mkdir()
    for name, text in files.items():
        (root / name).write_text(text + "\n")
    mentions = Mentions(Checkout(root, tmp_path / "cache"), ODD)
    assert chosen_releases(ODD, OFFERED, mentions, majors)[0] == chosen.split()
