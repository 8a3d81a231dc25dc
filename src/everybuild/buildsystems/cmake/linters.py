"""Leave a linter's targets empty. Nothing that is checked needs them.

Where each generated source has such a target, the build file grows with the square of the sources, to gigabytes.
"""

import re
from collections.abc import Iterable
from pathlib import Path

_NAMES = "tidy|cppcheck|iwyu"
_ONE_FOR_EACH = re.compile(rf"(?i)\badd_custom_target\s*\(\s*(?=[^\s)]*\$\{{)[^\s)]*(?:{_NAMES})")
# A command can be replaced only once.
_IN_THE_WAY = re.compile(r"(?i)\b(?:function|macro)\s*\(\s*add_custom_target\b|CMAKE_PROJECT_TOP_LEVEL_INCLUDES")
# Each argument is passed on by its own name, since a list would lose the empty ones and split others.
_SCRIPT = r"""
function(add_custom_target)
  if(ARGV0 MATCHES "NAMES")
    _add_custom_target("${ARGV0}")
  else()
    math(EXPR _last "${ARGC} - 1")
    set(_words "")
    foreach(_at RANGE ${_last})
      string(APPEND _words " \"\${ARGV${_at}}\"")
    endforeach()
    cmake_language(EVAL CODE "_add_custom_target(${_words})")
  endif()
endfunction()
""".replace("NAMES", _NAMES)


def has_linter_targets(texts: Iterable[str]) -> bool:
    text = "\n".join(texts)
    return bool(_ONE_FOR_EACH.search(text)) and not _IN_THE_WAY.search(text)


def emptying_linters(folder: Path) -> str:
    """The argument for CMake. One older than 3.24 ignores it."""
    script = folder / "empty-linters.cmake"
    script.write_text(_SCRIPT)
    return f"-DCMAKE_PROJECT_TOP_LEVEL_INCLUDES={script}"
