"""A report as SARIF 2.1.0, within the rules of GitHub's code scanning."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

from everybuild.model import Finding, Location, Note, Report
from everybuild.model.kinds import FAULT_KINDS
from everybuild.model.report import Hazard
from everybuild.report.json import as_json
from everybuild.report.style import printable
from everybuild.report.wording import details, from_repository, lines_of, outcome, unchecked_line
from everybuild.store import digest_of
from everybuild.toolchains.kinds import base_name
from everybuild.version import __version__

Json = dict[str, Any]

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_MOST_RESULTS = 5000
"""GitHub keeps only this many results of a run."""
_LONGEST_TEXT = 4000


def as_sarif(report: Report, root: Path) -> str:
    results = _Results(root)
    for finding in report.findings:
        results.add_finding(finding, report)
    for hazard in report.hazards:
        results.add_hazard(hazard)
    notices = [("warning", f"Unchecked: {unchecked_line(item)}") for item in report.unchecked]
    notices += [("note", note) for note in report.notes]
    notices.insert(0, ("note" if report.complete else "warning", outcome(report)))
    if (dropped := len(results.results) - _MOST_RESULTS) > 0:
        notices.insert(1, ("warning", f"{dropped:,} results are left out: see --format json"))
    invocation = {
        "executionSuccessful": report.complete,
        "toolExecutionNotifications": [{"level": level, "message": _message(text)} for level, text in notices],
    }
    driver = {"name": "everybuild", "version": __version__, "rules": list(results.rules.values())}
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "results": results.results[:_MOST_RESULTS],
        "properties": {"depth": report.depth, "configurations": report.configurations, "complete": report.complete},
    }
    return as_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _message(text: str) -> Json:
    """An escaped message. Even in plain text, SARIF reads `[words](target)` as a link and `{0}` as a placeholder."""
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", text) if "](" in text else text
    return {"text": re.sub(r"\{\d+\}", r"{\g<0>}", printable(text[:_LONGEST_TEXT]))}


class _Results:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.rules: dict[str, Json] = {}
        self.results: list[Json] = []
        self._alike: Counter[str] = Counter()

    def add_finding(self, finding: Finding, report: Report) -> None:
        title = FAULT_KINDS[finding.kind].title
        meaning = f"{title}, so some configurations of the project fail to build."
        advice = "The message says which configurations fail. Its command, run in the project's root, shows the error."
        self._rule(finding.kind, "error", title, meaning, advice)
        result = self._result(finding.kind, details(finding, report), finding.location, base_name(finding.subject))
        result["relatedLocations"] = [
            {"id": number, **self._location(note), "message": _message(note.note or "related")}
            for number, note in enumerate(finding.related, 1)
        ]
        shown = ("condition", "fails_in", "extent", "witness", "proof", "reproduce", "setup")
        result["properties"] = {name: getattr(finding, name) for name in shown}

    def add_hazard(self, hazard: Hazard) -> None:
        rule, title = f"hazard/{hazard.kind}", f"Hazard: {hazard.kind.replace('-', ' ')}"
        meaning = "A risk that makes no checked configuration fail."
        self._rule(rule, "note", title, meaning, "A hazard never changes the exit code. The message says what to do.")
        self._result(rule, hazard.message, hazard.location, "")

    def _rule(self, name: str, level: str, title: str, meaning: str, advice: str) -> None:
        self.rules[name] = {
            "id": name,
            "shortDescription": {"text": title},
            "fullDescription": {"text": meaning},
            "help": {"text": f"{meaning} {advice}"},
            "defaultConfiguration": {"level": level},
        }

    def _result(self, rule: str, text: str, at: Location, name: str) -> Json:
        code = "".join("".join(lines_of(self.root / at.file)[at.line - 1 : at.line]).split())
        identity = digest_of(ascii((rule, at.file, name or code)).encode())[:16]
        self._alike[identity] += 1
        result = {
            "ruleId": rule,
            "level": self.rules[rule]["defaultConfiguration"]["level"],
            "message": _message(text),
            "locations": [self._location(at)],
            # GitHub computes `primaryLocationLineHash` itself, and warns about any other value.
            "partialFingerprints": {"everybuild/v1": f"{identity}:{self._alike[identity]}"},
        }
        self.results.append(result)
        return result

    def _location(self, at: Location | Note) -> Json:
        artifact = {"uri": quote(os.fsencode(from_repository(self.root, at.file))), "uriBaseId": "%SRCROOT%"}
        return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": max(at.line, 1)}}}
