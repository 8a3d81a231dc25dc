"""A report as JUnit XML: a failure for each finding, an error for what is unchecked, and one case for the plan."""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from everybuild.model import Finding, Report
from everybuild.report.style import INLINE_COMMAND, printable
from everybuild.report.wording import details, from_repository, hazard_line, outcome, unchecked_line


def as_junit(report: Report, root: Path) -> str:
    suite = Element("testsuite", name="everybuild")
    named: Counter[tuple[str, str]] = Counter()

    def case(group: str, name: str, **place: str) -> Element:
        named[group, name] += 1  # readers merge cases that have the same name
        again = f" ({named[group, name]})" if named[group, name] > 1 else ""
        return SubElement(suite, "testcase", place, classname=f"everybuild.{group}", name=name + again)

    def case_of(finding: Finding) -> Element:
        at = finding.location
        name = f"{at.file}: {finding.message}"
        return case(finding.kind, name, file=from_repository(root, at.file), line=str(at.line))

    for finding in report.findings:
        failure = SubElement(case_of(finding), "failure", type=finding.kind, message=finding.message)
        failure.text = f"{finding.location}: {details(finding, report)}"
    for finding in report.baseline.known if report.baseline else ():
        SubElement(case_of(finding), "skipped", message=f"in the baseline; fails when {finding.condition}")
    for item in report.unchecked:
        SubElement(case("unchecked", item.what), "error", type="unchecked", message=unchecked_line(item))
    plan, last_line = case("plan", f"the plan at depth {report.depth} is done"), outcome(report)
    if not report.complete:
        SubElement(plan, "skipped", message=last_line)
    hazards = [f"hazard: {hazard_line(hazard)}" for hazard in report.hazards]
    SubElement(suite, "system-out").text = "\n".join([*hazards, *(f"note: {note}" for note in report.notes), last_line])

    totals = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    counts = {name: str(len(suite.findall(path))) for name, path in totals.items()} | {"time": str(report.work.seconds)}
    suite.attrib |= counts | {"skipped": str(len(suite.findall("*/skipped")))}
    suites = Element("testsuites", counts, name="everybuild")
    suites.append(suite)
    return _serialized(suites)


def _serialized(top: Element) -> str:
    for element in top.iter():
        element.attrib = {name: printable(value) for name, value in element.attrib.items()}
        element.text = element.text and printable(element.text)
    indent(top)
    text = tostring(top, encoding="us-ascii").decode()
    # Escaped, they are the same characters in XML, but not commands to a CI runner that reads the log.
    text = INLINE_COMMAND.sub("&#35;", text).replace("::", "&#58;:")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'
