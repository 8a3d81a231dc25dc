import json

import pytest
from msgspec.structs import replace
from support import Workspace

from everybuild import EverybuildError
from everybuild.baseline import file
from everybuild.baseline.compare import _with_only
from everybuild.model.report import Gathered

ARCHS = ["sm_70", "sm_75", "sm_80"]
SOUND = "int sound;\n"


def fault(below=750, name="helper"):
    """`name` is used everywhere, and declared from an architecture on. As C++, it is read without CUDA's headers."""
    return f"#if __CUDA_ARCH_LIST__ >= {below}\nint {name}();\n#endif\nint use_{name}() {{ return {name}(); }}\n"


class Adopted(Workspace):
    def __init__(self, root, text, depth="predict", **settings):
        super().__init__(root)
        self.file, self.depth = root.parent / "known.json", depth
        self.write({"a.cpp": text, "b.cpp": "\n"}).settings(**settings)
        self.first = self.rewrite()
        self.text = self.file.read_text()

    def settings(self, **given):
        return super().settings(**{"arch": ARCHS, "sources": ["*.cpp"]} | given)

    def rewrite(self, **options):
        return self.check(**{"depth": self.depth, "write_baseline": self.file} | options)

    def against(self, **options):
        return self.check(**{"depth": self.depth, "baseline": self.file} | options)

    def entries(self):
        return json.loads(self.file.read_text())["findings"]


def counts(report):
    return len(report.findings), len(report.baseline.known), len(report.baseline.mended), report.baseline.not_checked


NEW, KNOWN, FIXED, NOT_CHECKED = (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)


@pytest.fixture
def old(tmp_path):
    return Adopted(tmp_path / "project", fault())


def test_the_file_is_laid_out_for_diffs_and_does_not_follow_moved_lines(old):
    assert old.first.exit_code() == 0
    assert old.text.splitlines()[:3] == ["{", '  "format": "everybuild-baseline",', '  "version": 1,']
    assert '        {"arch": ["sm_70"]}' in old.text.splitlines()
    old.write({"a.cpp": "// moved\n\n" + fault().replace("return ", "return   ")})
    done = old.run("check", "--depth", "predict", "--baseline", str(old.file), "--write-baseline", str(old.file))
    assert done.returncode == 0 and "1 known, 0 fixed" in done.stdout and "No new finding" in done.stdout
    assert old.file.read_text() == old.text


def test_an_entry_survives_an_edited_line_and_a_renamed_file(old):
    assert counts(old.write({"a.cpp": fault().replace("return ", "return 1 + ")}).against()) == KNOWN
    (old.root / "a.cpp").unlink()
    assert counts(old.write({"c.cpp": fault()}).against()) == KNOWN
    assert len(old.write({"a.cpp": fault()}).against().findings) == 1  # a copy is new


def test_an_entry_matches_whatever_its_message_says(old):
    baseline = file.read(old.file)
    file.write(old.file, replace(baseline, findings=[replace(baseline.findings[0], message="older words")]))
    assert counts(old.against()) == KNOWN


def test_a_fault_that_spreads_is_new(old):
    report = old.write({"a.cpp": fault(800)}).against()
    assert counts(report) == NEW and report.exit_code() == 1
    assert "a.cpp:4 is in the baseline, but has spread: it now also fails when arch == sm_75" in report.notes


def test_a_new_value_is_judged_by_its_neighbours(old):
    old.settings(arch=["SM_60", "7.0", "sm_72", *ARCHS[1:], "sm_90"], macros={"FAST": [False, True]})
    assert counts(old.against()) == KNOWN
    old.write({"a.cpp": fault().replace(">= 750", ">= 750 && __CUDA_ARCH_LIST__ < 900")})
    assert counts(old.against()) == NEW


def test_a_fixed_fault_is_reported_and_dropped(old):
    report = old.write({"a.cpp": SOUND}).against()
    assert counts(report) == FIXED and report.baseline.mended[0].file == "a.cpp"
    old.rewrite()
    assert old.entries() == []


@pytest.mark.parametrize("narrowed", [{"only": "arch >= sm_75"}, {"arch": "sm_80"}, {"budget": 0}, {"part": "b.cpp"}])
def test_a_run_that_did_not_look_neither_fixes_nor_drops(old, narrowed):
    old.write({"a.cpp": SOUND})
    if "part" in narrowed:
        old.root, narrowed = old.root / narrowed["part"], {}
    assert counts(old.against(**narrowed)) == NOT_CHECKED
    assert any("kept" in note or "was not written" in note for note in old.rewrite(**narrowed).notes)
    assert old.file.read_text() == old.text


def test_a_prediction_that_has_nothing_to_compare_with_fixes_nothing(old):
    assert not old.against(only="arch == sm_70").baseline.mended


def test_a_narrowed_rewrite_claims_only_what_it_tried(old):
    old.write({"b.cpp": fault(900, "other")}).rewrite(arch="sm_75", depth="cover")
    assert [entry["fails_in"] for entry in old.entries()] == [[{"arch": ["sm_70"]}], [{"arch": ["sm_75"]}]]


def test_what_is_unchecked_or_hidden_is_not_fixed(old):
    assert counts(old.write({"a.cpp": "#include <torch/extension.h>\n"}).against()) == NOT_CHECKED
    assert counts(old.write({"a.cpp": "#if __CUDA_ARCH_LIST__ < 800\n#error stop\n#endif\n"}).against()) == (1, 0, 0, 1)


def test_an_entry_leaves_with_its_configurations(old):
    assert counts(old.settings(arch=ARCHS[1:]).against()) == NOT_CHECKED
    assert any("left the matrix" in note for note in old.rewrite().notes) and old.entries() == []


@pytest.mark.tools
def test_a_switch_that_leaves_the_matrix(tmp_path):
    old = Adopted(tmp_path / "project", f"#ifdef LEGACY\n{fault()}#endif\n", macros={"LEGACY": [False, True]})
    assert counts(old.settings().against()) == NOT_CHECKED
    assert counts(old.write({"a.cpp": fault()}).against()) == NEW
    assert counts(old.write({"a.cpp": SOUND}).against()) == FIXED


def test_gathered_findings_follow_those_that_stay(old):
    report = old.write({"b.cpp": fault(800, "other")}).check("predict")
    groups = (Gathered("sm_75", "", (0,)), Gathered("sm_80", "", (1,)))
    rest = _with_only(replace(report, gathered=groups), [1])
    assert rest.findings == report.findings[1:] and rest.gathered == (Gathered("sm_80", "", (0,)),)


def test_a_remark_outlives_a_rewrite(old):
    baseline = file.read(old.file)
    file.write(old.file, replace(baseline, findings=[replace(baseline.findings[0], note="waits for Volta to go")]))
    old.write({"a.cpp": fault(800)}).rewrite()
    assert [(entry["note"], entry["condition"]) for entry in old.entries()] == [
        ("waits for Volta to go", "arch <= sm_75")
    ]


@pytest.mark.tools
def test_with_the_compiler(tmp_path):
    old = Adopted(tmp_path / "project", fault(), depth="cover", arch=ARCHS[:2], sources=["a.cpp"])
    assert counts(old.against(depth="predict")) == KNOWN
    hidden = fault() + "#if __CUDA_ARCH_LIST__ < 750\nint y = absent;\n#endif\n"
    report = old.write({"a.cpp": hidden}).against()
    assert counts(report) == NEW and any("comes with another error" in note for note in report.notes)
    old.write({"a.cpp": fault(700)})
    assert counts(old.against(depth="predict")) == NOT_CHECKED
    assert counts(old.against(depth="quick")) == counts(old.against()) == FIXED  # it was in the default configuration


@pytest.mark.tools
def test_a_link_fault(tmp_path):
    caller = "void gone();\nvoid call() { gone(); }\n"
    old = Adopted(tmp_path / "project", caller, "cover", arch=["sm_80"], sources=["a.cpp"], build={"link": "shared"})
    assert [(entry["name"], entry["stage"]) for entry in old.entries()] == [("gone", "link")]
    assert counts(old.write({"a.cpp": caller + "int x = absent;\n"}).against()) == (1, 0, 0, 1)
    assert counts(old.write({"a.cpp": caller + "void gone() {}\n"}).against()) == FIXED


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return Adopted(tmp_path_factory.mktemp("baseline") / "project", fault())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved(written, tmp_path, encoding):
    (tmp_path / "saved").write_bytes(written.text.replace("\n", "\r\n").encode(encoding))
    assert file.read(tmp_path / "saved") == file.read(written.file)


@pytest.mark.parametrize(
    ("old_text", "new_text", "said"),
    [
        ('"version": 1', '"version": 2, "more": 1', "format version 2.*upgrade everybuild"),
        ('"version": 1', '"version": true', "`version` is missing"),
        ("everybuild-baseline", "other", "is not a baseline"),
        ('  "findings"', '<<<<<<< HEAD\n  "findings"', ":8: it contains a merge conflict"),
        ("  ]\n}", "", "this is not JSON"),
        ('"stage"', '"stag"', r"unknown field `stag` - at `\$.findings\[0\]`"),
        ('{"arch"', '{"arc"', "names `arc`, which is not in `axes`"),
    ],
)
def test_a_bad_file_is_named_and_left_alone(written, tmp_path, old_text, new_text, said):
    (bad := tmp_path / "bad.json").write_text(text := written.text.replace(old_text, new_text))
    for option in ("baseline", "write_baseline"):
        with pytest.raises(EverybuildError, match=said):
            written.check(**{option: bad})
    assert bad.read_text() == text


def test_bad_usage(written, tmp_path):
    for said, options in {
        "does not exist: write it with --write-baseline": {"baseline": tmp_path / "none"},
        "cannot read the baseline": {"baseline": tmp_path},
        "give --write-baseline a file in an existing": {"write_baseline": tmp_path / "no/directory"},
        "--dry-run finds nothing": {"write_baseline": tmp_path / "new", "dry_run": True},
    }.items():
        with pytest.raises(EverybuildError, match=said):
            written.check(**options)
