"""Leave a linter's targets empty. Nothing that is checked needs them.

Where each generated source has such a target, the build file grows with the square of the sources, to gigabytes.
"""

import re
from pathlib import Path

from everybuild.buildsystems.cmake.syntax import project_commands
from everybuild.buildsystems.conventions import LINTERS
from everybuild.store.checkout import Checkout

_HOOK = "CMAKE_PROJECT_TOP_LEVEL_INCLUDES"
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
""".replace("NAMES", LINTERS)


def has_linter_targets(checkout: Checkout) -> bool:
    """Whether the project makes a linter target for each source, and `add_custom_target` can still be replaced."""
    found = False
    for command in project_commands(checkout, f"(?i)add_custom_target|{_HOOK}"):
        first = "".join(command.words[:1]).lower()
        if _HOOK in command.arguments or (command.name in ("function", "macro") and first == "add_custom_target"):
            return False  # a command can be replaced only once
        found |= command.name == "add_custom_target" and "${" in first and bool(re.search(LINTERS, first))
    return found


def emptying_linters(directory: Path) -> str:
    """Writes the script, and returns the argument that makes CMake run it. CMake before 3.24 ignores that."""
    script = directory / "empty-linters.cmake"
    script.write_text(_SCRIPT)
    return f"-D{_HOOK}={script}"
