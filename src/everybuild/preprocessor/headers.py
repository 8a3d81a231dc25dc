"""Whether a missing header is the project's fault."""

import re

from everybuild.model import Project
from everybuild.preprocessor.units import UnitSource
from everybuild.space import ToolchainId
from everybuild.toolchains.libraries import is_toolkit_library, package_of

_OF_TORCH_FOR_ROCM = re.compile(r"(?:ATen|c10)/(?:native/)?hip/")


def excuse_for(project: Project, unit_source: UnitSource | None, header: str, toolkit: ToolchainId) -> str | None:
    """Why it is unchecked, with the way out. None if it is a finding: only some configurations find it."""
    name, header = header, _readable(header)
    if any(path.endswith(f"/{header}") for path in project.generated):
        return f"{header} is made by a custom command that was not run: add a folder that has it to flags"
    if toolkit.platform == "rocm" and _OF_TORCH_FOR_ROCM.match(header):
        return f"{header} was not found: only a ROCm build of torch has it, so install that"
    summaries = unit_source.summaries if unit_source else ()
    absences = [absence for summary in summaries for absence in summary.absences if absence.header == name]
    if toolkit.platform == "rocm" and any("/torch/include/" in absence.block.file.path for absence in absences):
        return f"this torch is not built for ROCm, and its headers want {header}: install a ROCm build of torch"
    found = [path for absence in absences for path in absence.elsewhere]
    in_project = any(path.startswith(f"{project.root}/") for path in found)
    # One toolkit may have been installed with its libraries, and another without.
    if found and (in_project or not is_toolkit_library(header, toolkit.platform)):
        return None
    if package := package_of(header, toolkit.platform):
        return f"{header} was not found: install {package}, or add its folder to flags"
    return f"{header} was not found in any configuration: install what provides it, or add its folder to flags"


def _readable(header: str) -> str:
    """The source is scanned as Latin-1, whatever it is."""
    try:
        return header.encode("latin-1").decode()
    except UnicodeError:
        return header
