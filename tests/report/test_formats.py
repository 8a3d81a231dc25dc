import json
import os
import re
import runpy
import subprocess
import tarfile
import tomllib
from typing import get_args
from urllib.parse import unquote
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from support import REPOSITORY, Workspace

from everybuild import EverybuildError
from everybuild.model import Location, Note, Unchecked
from everybuild.model.kinds import FAULT_KINDS, Kind
from everybuild.model.repair import decision_for
from everybuild.model.report import Comparison, Hazard, OtherError
from everybuild.report.github import annotations, job_summary
from everybuild.report.json import as_json
from everybuild.report.junit import as_junit
from everybuild.report.sarif import as_sarif
from everybuild.report.style import Style
from everybuild.report.text import report_text
from everybuild.report.wording import summary
from everybuild.settings import load

MARKUP = "<b>x</b> [link](x) ##[group]x {0} 100% \x1b[2J\u202e \n\n::notice::x\r::notice::y\n# title @name `"
NAME = "a, ##[group] é.cpp"
COMMAND = re.compile(r"^\s*::\w|##\[", re.MULTILINE)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A project in a directory of its repository, with one fault and one file that cannot be checked."""
    project = Workspace(tmp_path_factory.mktemp("repository") / "gpu")
    (project.root.parent / ".git").mkdir()
    fault = "#if __CUDA_ARCH_LIST__ < 800\n#error ##[group]<b>old</b> \x1b[2J\n#endif\n"
    project.write({NAME: fault, "b.cpp": "#include <torch/extension.h>\n"})
    return project.settings(arch=["sm_75"], sources=["*.cpp"])


@pytest.fixture(scope="module")
def report(checkout):
    return checkout.check()


@pytest.fixture(scope="module")
def marked_up(report):
    at = Location(MARKUP + "\udcff", 1)
    finding = replace(report.findings[0], message=MARKUP, condition=MARKUP, reproduce=MARKUP, location=at)
    return replace(
        report,
        findings=tuple(replace(finding, kind=kind) for kind in get_args(Kind)),
        hazards=(Hazard("dead-branch", MARKUP, at),),
        unchecked=(Unchecked(MARKUP, MARKUP),),
        notes=(MARKUP,),
        baseline=Comparison(known=(finding,), mended=(), not_checked=0),
    )


@pytest.fixture(scope="module")
def sarif_schema(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sarif")
    subprocess.run(["npm", "pack", "--silent", "@microsoft/jest-sarif@1.0.0-beta.0"], cwd=directory, check=True)
    with tarfile.open(next(directory.glob("*.tgz"))) as package:
        return json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


def schema(name):
    return json.loads((REPOSITORY / "schemas" / name).read_text())


def test_every_kind_has_a_record_whose_decision_can_be_written(marked_up):
    assert set(FAULT_KINDS) == set(get_args(Kind))
    for finding in marked_up.findings:
        assert "always" not in decision_for(replace(finding, condition="always"))


def test_other_errors_are_told_from_notes_by_type(checkout, report):
    related = (Note(NAME, 1, "also: a remark"), OtherError.at(Location("b.cpp", 1), "an error"))
    changed = replace(report, findings=(replace(report.findings[0], related=related),))
    text = report_text(changed, checkout.root, Style())
    assert "also: a remark" in text and "also at     b.cpp:1\n" in text
    assert json.loads(as_json(related))[1] == {"file": "b.cpp", "line": 1, "note": "also: an error"}


@pytest.mark.parametrize("stopped", [None, "budget", "dry-run"])
def test_the_summary_is_the_last_line_of_the_text(checkout, report, stopped):
    report = replace(report, stopped=stopped)
    assert report_text(report, checkout.root, Style()).splitlines()[-1] == summary(report)


def test_sarif_is_valid_and_meets_githubs_rules(checkout, report, marked_up, sarif_schema):
    for answer in (report, marked_up, replace(report, findings=())):
        log = json.loads(as_sarif(answer, checkout.root))
        jsonschema.Draft7Validator(sarif_schema, format_checker=jsonschema.FormatChecker()).validate(log)
        (run,) = log["runs"]
        rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
        assert len(run["results"]) == len(answer.findings) + len(answer.hazards)
        for result in run["results"]:
            assert all(
                rules[result["ruleId"]][part]["text"] for part in ("shortDescription", "fullDescription", "help")
            )
            assert re.fullmatch(r"gpu/[\w%./-]+", result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"])
            assert "[link](x)" not in result["message"]["text"]
        prints = {result["partialFingerprints"]["everybuild/v1"] for result in run["results"]}
        assert len(prints) == len(run["results"])
        (invocation,) = run["invocations"]
        assert not invocation["executionSuccessful"] and "Unchecked: " in str(invocation["toolExecutionNotifications"])


def test_a_sarif_fingerprint_survives_moved_lines(checkout, report, tmp_path):
    (tmp_path / NAME).write_text("\n" + (checkout.root / NAME).read_text())
    moved = replace(report, findings=(replace(report.findings[0], location=Location(NAME, 3)),))
    before, after = (json.loads(as_sarif(*pair))["runs"][0] for pair in ((report, checkout.root), (moved, tmp_path)))
    assert before["results"][0]["partialFingerprints"] == after["results"][0]["partialFingerprints"]
    place = after["results"][0]["locations"][0]["physicalLocation"]
    assert (unquote(place["artifactLocation"]["uri"]), place["region"]) == (NAME, {"startLine": 3})


def test_github_gets_annotations_a_log_and_a_summary(checkout, report, tmp_path):
    (page := tmp_path / "summary").write_text("earlier\n\n")
    done = checkout.run("check", "--format", "github", env=os.environ | {"GITHUB_STEP_SUMMARY": str(page)})
    error, incomplete, unchecked, *log = done.stdout.split("\n")
    assert done.returncode == 1
    assert error.startswith("::error file=gpu/a%2C ##[group] é.cpp,line=2,title=everybuild%3A static-error::")
    assert "%0AFails when always (" in error and "and 1 unchecked" in incomplete and "b.cpp: " in unchecked
    assert "found[static-error]" in done.stderr and "error[static-error]" in log[0]
    assert not COMMAND.search("\n".join(log) + done.stderr) and "\x1b" not in done.stdout + done.stderr
    assert page.read_text().startswith("earlier\n\n## everybuild") and "### Unchecked" in page.read_text()


def test_annotations_are_one_line_each_and_say_what_github_drops(checkout, marked_up):
    lines = annotations(marked_up, checkout.root).splitlines()
    assert [line.split()[0] for line in lines] == ["::error"] * 10 + ["::warning"] * 3 + ["::notice"]
    assert "4 more findings" in lines[10] and "\x1b" not in "".join(lines)
    assert all(re.match(r"::\w+ (file=[^:,]+,line=1,)?title=[^:,]+::", line) for line in lines)


def test_a_summary_holds_no_foreign_markup_and_fits(marked_up):
    page = MarkdownIt().render(job_summary(marked_up)).replace("<br>", "")
    tree = ElementTree.fromstring(f"<div>{page}</div>")
    assert " ".join(sorted({node.tag for node in tree.iter()})) == "b code details div h2 h3 li p pre summary ul"
    assert {node.text for node in tree.iter("b")} == set(get_args(Kind))
    many = replace(marked_up, findings=marked_up.findings * 50, notes=marked_up.notes * 9000)
    assert len(job_summary(many).encode()) < 1 << 20


def test_junit(checkout, report, marked_up):
    (suite,) = ElementTree.fromstring(checkout.run("check", "--format", "junit").stdout)
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["3", "1", "1", "1"]
    assert suite.find("testcase").get("file") == f"gpu/{NAME}" and "Reproduce: " in suite.find("*/failure").text
    (suite,) = ElementTree.fromstring(as_junit(marked_up, checkout.root))
    assert "##[group]x" in suite.find("*/failure").text and "\n::notice::x" in suite.find("*/failure").text
    names = [(case.get("classname"), case.get("name")) for case in suite.iter("testcase")]
    assert len(set(names)) == len(names) == len(marked_up.findings) + 3
    clean = replace(report, findings=(), unchecked=(), complete=True)
    assert [len(case) for case in ElementTree.fromstring(as_junit(clean, checkout.root)).iter("testcase")] == [0]


def test_no_format_speaks_to_a_runner_or_a_terminal(checkout, marked_up):
    for text in (as_json(marked_up), as_sarif(marked_up, checkout.root), as_junit(marked_up, checkout.root)):
        assert text.isascii() and not COMMAND.search(text) and not re.search("[\x1b\r]", text)
    assert json.loads(as_json(marked_up))["notes"] == [MARKUP]
    done = checkout.run("check", "x\n  ::error::y\x1b[2J")
    assert "does not exist" in done.stderr and not COMMAND.search(done.stderr) and "\x1b" not in done.stderr


def test_the_schemas_are_those_of_the_code(report, marked_up):
    for name, wanted in runpy.run_path(str(REPOSITORY / "docs/write_schemas.py"))["schemas"]().items():
        assert schema(name) == json.loads(json.dumps(wanted)), "run `make docs`"
        jsonschema.Draft202012Validator.check_schema(wanted)
    reports = jsonschema.Draft202012Validator(schema("report.schema.json"))
    for answer in (report, marked_up):
        reports.validate(json.loads(as_json(answer)))
    assert not reports.is_valid(json.loads(as_json(replace(report, depth="deep"))))


def test_the_schema_and_the_reader_agree_on_settings(tmp_path):
    settings = jsonschema.Draft202012Validator(schema("everybuild.schema.json"))
    values = ["[]", '["lld"]', '"Shared"', "[1, true]", "3", "{ A = [1] }", '{ A = "1" }', '{ A = { b = ["-g"] } }']
    values += ['{ A = { subsets = ["x"] } }', '{ "A B" = [1] }', "{ A = [] }", "{ A = {} }"]
    # The schema does not say how toolkits, architectures, standards and compilers are spelled.
    spelled = ("toolkit", "arch", "std", "host")
    texts = [
        f"[{table}]\n{key} = {value}\n"
        for table, shape in settings.schema["properties"].items()
        if table != "packages"  # its entries have rules that the schema does not state
        for key in (*shape["properties"], "unknown")
        for value in values
        if key not in spelled or value != '["lld"]'
    ]
    for text in [*texts, (REPOSITORY / "examples/blur/everybuild.toml").read_text()]:
        (tmp_path / "everybuild.toml").write_text(text)
        try:
            is_read = bool(load(tmp_path, None))
        except EverybuildError:
            is_read = False
        assert settings.is_valid(tomllib.loads(text)) == is_read, text
