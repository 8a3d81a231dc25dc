"""A report as one self-contained page for a browser. It may load nothing else."""

import base64
import hashlib
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from everybuild.diagnose import Evidence
from everybuild.ledger import Ledger
from everybuild.model import Report
from everybuild.preprocessor.units import deep_work
from everybuild.report.output import StrPath
from everybuild.report.page.contents import contents_of
from everybuild.report.style import printable
from everybuild.space import Axis, Space

_SCRIPTS = ("dom.js", "matrix.js", "findings.js", "source.js", "main.js")


def write_page(
    path: StrPath, report: Report, root: Path, space: Space | None, evidence: Evidence | None, ledger: Ledger | None
) -> None:
    """Write the page. Without evidence, no configuration counts as checked, and only excerpts of source are shown."""
    # A run may be stopped before its space is known.
    nothing = Space([Axis.plain("toolkit", "toolkit", [""]), Axis.plain("arch", "arch", [""])])
    space = space or nothing.restricted(nothing.false)
    own = files(__name__)
    style = own.joinpath("page.css").read_text(encoding="utf-8")
    script = "\n".join(own.joinpath(name).read_text(encoding="utf-8") for name in _SCRIPTS)
    with deep_work():
        contents = _plain(contents_of(report, root, space, evidence, ledger))
    data = json.dumps(contents, separators=(",", ":")).replace("<", "\\u003c")
    template = Template(own.joinpath("page.html").read_text(encoding="utf-8"))
    hashes = {"style_hash": _hash(style), "script_hash": _hash(script)}
    Path(path).write_text(template.substitute(hashes, style=style, script=script, data=data), encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return printable(value.expandtabs(4)) if isinstance(value, str) else value
