"""Read from a tool's output which writes were denied. The kernel reports that to the tool alone."""

import re
from collections.abc import Iterator

_ERRNO = r"Permission denied(?! \(publickey)|Read-only file system"
_CMAKE_WRITE = "file failed to open for writing"
_DENIED = re.compile(
    rf"{_ERRNO}|{_CMAKE_WRITE}"
    # These give no reason.
    r"|problem (?:creating|touching) (?:directory|file)|failed to create directory|\(check permissions\)"
    r"|Error (?:creating directory|copying (?:file|directory))|open file for write|[Cc]ould not open output file"
    r"|cannot open \S+\.gcno"
)
_OTHER_CAUSE = re.compile(r"No such file|Not a directory|Is a directory|File exists|#\s*error|static.assert")
_CMAKE_MESSAGE = re.compile(r"^CMake (?:Error|Warning).*(?:\n(?: .*)?)*", re.M)
_QUOTED = re.compile(r"""(?<!\w)['"`‘]([^'"`‘’]+)['"’]""")  # noqa: RUF001
_UNQUOTED = re.compile(
    rf"(?:cannot (?:create|open(?: \w+ file)?)|(?:temporary|output) file|line \d+:) (.+?)(?: for writing)?"
    rf": (?:{_ERRNO})|(\S+): (?:{_ERRNO})|cannot open (\S+)$"
)
_ABSOLUTE = re.compile(r"(?<=\s)/.*?(?=\.?$| because:|: )")


def denied_paths(output: str) -> list[str]:
    """Each as the tool spelled it. A denial that names no path gives the empty string."""
    return list(dict.fromkeys(map(_path_in, _denials(output))))


def _denials(output: str) -> Iterator[str]:
    # CMake indents and wraps its messages. What a compiler indents is the project's own text.
    wrapped = [" ".join(message.split()) for message in _CMAKE_MESSAGE.findall(output)]
    lines = [line for line in _CMAKE_MESSAGE.sub("", output).splitlines() if not line[:1].isspace()]
    for message in *(re.sub(r"^CMake \w+ at .*?:\d+ \(\w+\):", "", text) for text in wrapped), *lines:
        # file(WRITE) makes the directories that it needs. If it could not, it only says that they do not exist.
        if _CMAKE_WRITE in message or (_DENIED.search(message) and not _OTHER_CAUSE.search(message)):
            yield message


def _path_in(message: str) -> str:
    """The last one, since `cp` and `mv` name their source first."""
    if quoted := [text for text in _QUOTED.findall(message) if not re.fullmatch(_ERRNO, text)]:
        return str(quoted[-1])
    if found := _UNQUOTED.search(message):
        return found[found.lastindex or 1]
    return str(next(reversed(_ABSOLUTE.findall(message)), ""))


def why_denied(path: str) -> str:
    """For the report: what happened, and what the user can do."""
    return (
        f"the sandbox denied a write to {path or 'a file outside the copy of the project'}. "
        "Make the build write into its own directories or $TMPDIR, or allow the write with --no-sandbox"
    )
