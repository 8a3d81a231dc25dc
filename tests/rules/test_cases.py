"""Runs the cases in cases/. Each is a source file, or a directory of them, and the real compilers judge it too.

A case in faults/ has exactly one finding. A case in quiet/ looks like a fault, but builds. These comments are read:

    // matrix.KEY = ...             a line of everybuild.toml; so is `// build.KEY = ...`
    // expect: KIND when CONDITION  ends the line of the finding; without `when`, it fails in every configuration
    // compiler says: TEXT          the reproduce command must print this
    // not predicted: REASON        only a compiler finds this fault
"""

import random
import re
import tomllib
from pathlib import Path

import pytest
from support import place


class Case:
    def __init__(self, path):
        self.name = path.stem
        named = {str(file.relative_to(path)): file for file in path.rglob("*.*")}
        self.files = {name: file.read_text() for name, file in (named or {f"a{path.suffix}": path}).items()}

    def comments(self, pattern):
        return [found for text in self.files.values() for found in re.findall(f"(?m)^// {pattern}", text)]

    def write(self, project):
        settings = tomllib.loads("\n".join(self.comments(r"((?:matrix|build)\..*)")))
        return project.write(self.files).settings(**settings.get("matrix", {}), build=settings.get("build"))

    def expected(self):
        """The kind, condition and place of the finding."""
        (expected,) = (
            (found[1], found[2] or "always", f"{name}:{number}")
            for name, text in self.files.items()
            for number, line in enumerate(text.splitlines(), 1)
            if (found := re.search(r"// expect: (\S+)(?: when (.+))?$", line))
        )
        return expected


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


CASES = Path(__file__).with_name("cases")
FAULTS, QUIET = ([Case(path) for path in sorted((CASES / name).iterdir())] for name in ("faults", "quiet"))


@each([case for case in FAULTS if not case.comments("not predicted:")])
def test_a_fault_is_predicted(project, case):
    report = case.write(project).check("predict")
    (finding,) = report.findings
    assert (finding.kind, finding.condition) == case.expected()[:2]
    assert (finding.proof, finding.extent, report.work.compiler_runs) == ("predicted", "estimated", 0)


@each(FAULTS)
def test_the_compiler_confirms_a_fault(project, case):
    before = case.write(project).contents()
    finding = project.finding()
    assert (finding.kind, finding.condition, place(finding.location)) == case.expected()
    assert (finding.proof, finding.extent) == ("confirmed", "proven")
    assert finding.builds_with or finding.condition == "always"
    shown = project.shell(finding.reproduce)
    assert shown.returncode and all(text in shown.stdout for text in case.comments("compiler says: (.*)"))
    assert project.contents() == before


@each(QUIET)
def test_a_look_alike_builds_and_raises_no_alarm(project, case):
    assert case.write(project).check("predict").findings == ()
    report = project.check()
    assert report.complete and not report.findings


@pytest.mark.parametrize("seed", range(3))
def test_mangled_code_never_breaks_a_prediction(project, seed):
    chance = random.Random(seed)
    code = re.sub(r"//.*", "", "\n".join(case.files.get("a.cu", "") for case in QUIET))
    words = [word for word in re.findall(r"#.*\n|\w+|\S", code) if not word.startswith("#")]
    words += ["\n#ifdef EXTRA\n{\n#endif\n", "operator", "<<<"]
    for number in range(60):
        start = chance.randrange(len(words))
        kept = [chance.choice(words) if chance.random() < 0.1 else word for word in words[start : start + 150]]
        project.write({f"unit{number}.cpp": " ".join(kept)})
    project.settings(macros={"EXTRA": [False, True]}, sources=["*.cpp"], build={"flags": ["-Xcompiler=-Wall,-Werror"]})
    report = project.check("predict")
    assert report.stopped is None and all(finding.proof == "predicted" for finding in report.findings)
