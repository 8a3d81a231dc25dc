"""Failures that may be due to flags which the project's real build would not have given. They are unchecked."""

from collections.abc import Sequence

from msgspec.structs import replace

from everybuild.engine.session import Session
from everybuild.model import Finding, Unchecked

_WITHOUT_FLAGS = "it fails in every configuration without the build system's flags"
_FROM_THE_FOLDER = "from the folder alone, without the build system's flags"
_OTHER_TOOLKIT = "its flags were written for another toolkit, so make it again with this one"


def blames_a_database(file: str) -> bool:
    """Only a compile database's own flags put an error there, and only the whole run tells whether that counts."""
    return file.endswith(".json")


def without_doubtful(findings: Sequence[Finding], session: Session) -> tuple[list[Finding], list[Unchecked]]:
    kept, unchecked = [], []
    is_database = session.inference.system == "compdb" and "toolkit" in session.settings.origins
    for finding in findings:
        file, always = finding.location.file, finding.condition == "always"
        if session.inference.is_fallback and always:
            unchecked.append(Unchecked(file, f"{_WITHOUT_FLAGS}: {finding.message}"))
        elif session.inference.is_fallback:
            kept.append(replace(finding, label=f"{finding.label} ({_FROM_THE_FOLDER})".strip()))
        elif is_database and blames_a_database(file) and not always:
            unchecked.append(Unchecked(file, f"{finding.message}: {_OTHER_TOOLKIT}", finding.condition))
        else:
            kept.append(finding)
    return kept, unchecked
