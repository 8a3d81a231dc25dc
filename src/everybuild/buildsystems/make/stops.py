"""Why autoreconf, configure or make failed, and whose fault that is."""

import os
import re
from collections.abc import Mapping

from everybuild.buildsystems.backend import ConfigureError
from everybuild.buildsystems.conventions import MISSING_DEPENDENCY
from everybuild.buildsystems.make.autotools import place_of
from everybuild.model import Note
from everybuild.store import Finished

_MAKE_STOPPED = re.compile(r"^(\S.*?):(\d+): \*\*\* (.*?)\.  Stop\.$", re.M | re.S)
_RECIPE_FAILED = re.compile(r"^\S*make(?:\[\d+\])?: \*\*\* \[(?:.*?:\d+: |<builtin>: )?(.*)\] .*", re.M)
NO_RULE = re.compile(r"\*\*\* No rule to make target '(.*?)'")
_REMEDY = "Install what is missing, or set configure-args or env under [build]"


def _last_lines(text: str, count: int) -> str:
    return " ".join(" ".join(text.strip().split("\n")[-count:]).split())[-400:]


def bootstrap_stop(done: Finished, command: str) -> ConfigureError:
    errors = "\n".join(re.findall(r"(?im)^.*(?:error|not found|failed).*", done.text)[:3]) or done.text
    at = Note("", 0, f"{command} made no configure script: {_last_lines(errors, 3)}")
    return ConfigureError(at, "machine", "Install autoconf, automake, libtool and pkg-config, and fetch any submodules")


def configure_stop(done: Finished, inputs: Mapping[str, str]) -> ConfigureError:
    errors = [said for said in re.findall(r"^configure: error: (.*)", done.text, re.M) if not said.startswith("in ")]
    if not errors:
        return ConfigureError(Note("", 0, _last_lines(done.text, 3)), "machine", _REMEDY)
    said, words = errors[0].strip(), errors[0].split()
    # The message may hold the values of variables, so look for ever shorter runs of its words.
    runs = (words[at : at + size] for size in range(len(words), 0, -1) for at in range(len(words) - size + 1))
    phrases = (r"\s+".join(map(re.escape, run)) for run in runs if run[1:] or not words[1:])
    patterns = (rf"AC_MSG_(?:ERROR|FAILURE)\([^)]*?{phrase}" for phrase in phrases)
    at = next(filter(None, (place_of(pattern, inputs, said) for pattern in patterns)), None)
    last_test = re.findall(r"^checking .*", done.stdout.decode(errors="replace"), re.M)[-1:]
    sought = any(re.fullmatch(r"checking for .*\.\.\. (no|not found)", test) for test in last_test)
    if at and not MISSING_DEPENDENCY.search(said) and not (sought and not re.search(r"--(en|dis)able|\d\.\d", said)):
        return ConfigureError(at, "requirement")
    return ConfigureError(at or Note("", 0, said), "machine", _REMEDY)


def make_stop(done: Finished, makefiles: Mapping[str, str]) -> ConfigureError | None:
    """The error, if make stopped while it read a makefile or expanded a recipe."""
    found = next(filter(None, map(_MAKE_STOPPED.match, re.split(r"(?m)^(?=\S+:\d+: \*\*\*)", done.stderr))), None)
    if not found:
        return None
    line, said = int(found[2]), " ".join(found[3].split())
    # It names the file from the directory of whichever make read it.
    files = [file for file in makefiles if os.path.basename(file) == os.path.basename(found[1])]
    code = {file: "".join(makefiles[file].split("\n")[line - 1 : line]) for file in files}
    stating = [file for file in files if re.search(r"\$[({](error|call)", code[file])]
    at = Note((stating or files or [""])[0], line if files else 0, said)
    if not files or (stating and MISSING_DEPENDENCY.search(said)):
        return ConfigureError(at, "machine", _REMEDY)
    return ConfigureError(at, "requirement" if stating else "project")


def failed_targets(done: Finished) -> dict[str, str]:
    """What make could not make, and why. Whatever needs it has not been recorded."""
    failed = dict.fromkeys(NO_RULE.findall(done.stderr), "make has no rule for it, so what needs it is unchecked")
    start = 0
    for found in _RECIPE_FAILED.finditer(done.stderr):
        said = re.sub(r"(?m)^\S*make(\[\d+\])?: (\*\*\*|Target ).*\n", "", done.stderr[start : found.start()])
        if said.strip() or not failed:  # else it only passes on the failure of a make that it started
            failed[found[1]] = f"its recipe failed, so what needs it is unchecked: {_last_lines(said or found[0], 2)}"
        start = found.end()
    if done.code and not failed:
        failed["make"] = _last_lines(done.stderr, 2)
    return failed
