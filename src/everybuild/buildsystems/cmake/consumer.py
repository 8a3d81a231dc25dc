"""Add a target that links the project's libraries, so that CMake itself works out the flags of their users."""

from collections.abc import Iterable
from pathlib import Path

from everybuild.buildsystems.backend import Edge, Public

LIBRARIES = "EVERYBUILD_LIBRARIES"
_TARGET = "everybuild_user"
_SUFFIXES = {"CUDA": "cu", "HIP": "hip", "CXX": "cpp"}
_AT_THE_END = """
get_property(_everybuild_waits GLOBAL PROPERTY EVERYBUILD_WAITS)
if(NOT _everybuild_waits)
  set_property(GLOBAL PROPERTY EVERYBUILD_WAITS TRUE)
  if(EVERYBUILD_LANGUAGE)
    enable_language(${EVERYBUILD_LANGUAGE})
  endif()
  cmake_language(EVAL CODE
    "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]] CALL include [[${CMAKE_CURRENT_LIST_DIR}/user.cmake]])")
endif()
"""
_USER = """
file(WRITE "${CMAKE_BINARY_DIR}/TARGET_NAME.${EVERYBUILD_SUFFIX}" "")
add_library(TARGET_NAME OBJECT "${CMAKE_BINARY_DIR}/TARGET_NAME.${EVERYBUILD_SUFFIX}")
foreach(_everybuild_library ${EVERYBUILD_LIBRARIES})
  if(TARGET ${_everybuild_library})
    target_link_libraries(TARGET_NAME PRIVATE ${_everybuild_library})
  endif()
endforeach()
""".replace("TARGET_NAME", _TARGET)


def consumer_variables(public: Public, language: str) -> dict[str, str]:
    """Empty if there is no library, or if enabling the language early could change how it is built."""
    is_enabled = language in public.languages
    if not public.headers or not (is_enabled or public.is_header_only or language == "CXX"):
        return {}
    return {
        LIBRARIES: ";".join(sorted(public.libraries)),
        "EVERYBUILD_LANGUAGE": "" if is_enabled else language,
        "EVERYBUILD_SUFFIX": _SUFFIXES[language],
    }


def adding_consumer(words: Iterable[str], directory: Path) -> list[str]:
    """If the words have those variables: writes the scripts, and gives the argument that makes CMake run them."""
    if not any(word.startswith(f"-D{LIBRARIES}=") for word in words):
        return []
    (directory / "user.cmake").write_text(_USER)
    (hook := directory / "at-the-end.cmake").write_text(_AT_THE_END)
    return [f"-DCMAKE_PROJECT_INCLUDE={hook}"]


def is_consumer(edge: Edge) -> bool:
    return f"/{_TARGET}.dir/" in edge.name
