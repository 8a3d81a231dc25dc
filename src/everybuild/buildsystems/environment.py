"""The environment variables that a project's build scripts see.

Scripts log their environment, and what they write is cached. So they get a short list, and the variables that their own
text names. A token that has nothing to do with the build reaches neither them nor the cache.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from everybuild.store.checkout import Checkout

_READ_BY_BUILD_TOOLS = re.compile(
    r"CMAKE_(?!\w+_LAUNCHER)\w+|PKG_CONFIG\w*|ACLOCAL_PATH|CONFIG_SITE|PERL5LIB"
    r"|CC|CXX|FC|(?:C|CXX|CPP|F|LD|CUDA|NVCC|HIP)FLAGS|LIBS|CUDA\w*|ROCM_\w+|(?:OMPI|MPICH|OPAL|CRAY|SPACK)_\w+|PE_ENV"
    r"|PYTHON(?:PATH|HOME|USERBASE|NOUSERSITE)|PYENV_VERSION|VIRTUAL_ENV|SETUPTOOLS_\w+"
    r"|CONDA_(?:PREFIX|DEFAULT_ENV|BUILD_SYSROOT|EXE)|USER|LOGNAME"
)
_FOR_DOWNLOADS = re.compile(
    r"(?i:(?:https?|ftp|all|no)_proxy)|SSL_CERT_(?:FILE|DIR)|(?:CURL|REQUESTS)_CA_BUNDLE|SSH_AUTH_SOCK|XDG_CONFIG_HOME"
    r"|GIT_(?:CONFIG_(?!PARAMETERS)\w+|SSH\w*|SSL_\w+|ASKPASS|PROXY_\w+|HTTP_\w+|ALLOW_PROTOCOL|TERMINAL_PROMPT)"
)
_PACKAGE_DIRECTORY = re.compile(r"(?!XDG_|S?CCACHE_)\w+(?:ROOT|_DIR|_HOME)")
_SECRET = re.compile(r"(?i)TOKEN|SECRET|PASSW|CREDENTIAL|_KEY$")
_OF_THE_CALLER = re.compile(
    r"GIT_(?:DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|EDITOR|EXEC_PATH|REFLOG_ACTION|CONFIG_PARAMETERS|NAMESPACE"
    r"|QUARANTINE_PATH|\w*OBJECT_DIRECTOR\w+|AUTHOR_\w+)"
    r"|HOME|TMPDIR|TMP|TEMP|PATH|PWD|OLDPWD|SHELL|SHLVL|_|LANG\w*|LC_\w+|TERM|XDG_(?:CACHE|STATE|RUNTIME)_\w+"
    r"|(?:GNU)?MAKE(?:FLAGS|LEVEL|OVERRIDES|FILES|_TERM\w+)?|MFLAGS|EVERYBUILD_\w+"
)
"""Set by the git hook, shell or make that started everybuild. They would lead a script to the user's own files."""

CMAKE_CODE = r"CMakeLists\.txt|[^/]*\.cmake(?:\.in)?"
MAKE_CODE = r"(?:GNU)?makefile[^/]*|configure|[^/]*\.(?:mk|mak|am|ac|m4)(?:\.in)?"
MESON_CODE = r"meson\.build|meson\.options|meson_options\.txt"
CMAKE_FILES = rf"(?:.*/)?(?:{CMAKE_CODE}|CMake\w*Presets\.json)"
_MAKE_HELPERS = r"make\.[^/]+|autogen\.\w+|bootstrap(\.sh)?|[^/]*\.make(\.in)?"
BUILD_FILES = rf"{CMAKE_FILES}|(?:.*/)?(?i:{MAKE_CODE}|{_MAKE_HELPERS}|{MESON_CODE})"
_SCRIPT = re.compile(r"(?:.*/)?(?:[^/.]+|[^/]*\.(?:sh|bash|py|pl|awk|conf|config))")
_LARGEST_SCRIPT = 4 << 20
_COMMENT = re.compile(r"(?m)^\s*(?:#|dnl\b).*")
_IN_CMAKE = re.compile(r"(?i:ENV)\{(\w+)|\bENV\s+(\w+)|\$(\w+)\b(?!\{)")
_IN_PYTHON = re.compile(r"""(?:environ(?:\.\w+)?|env\w*)\s*[(\[]\s*["'](\w+)|["'](\w+)["'] (?:not )?in (?:os\.)?env""")
_IN_SHELL_OR_MAKE = re.compile(r"(?m)\$(?:ENV)?[({]?(\w+)|\b(?:ifn?def|origin)\s+(\w+)|^(?:export )? *(\w+) *[?+]=")


def may_be_passed(name: str) -> bool:
    return not _OF_THE_CALLER.fullmatch(name)


def usual_names() -> set[str]:
    """The variables that are set and that build tools read by themselves."""
    for_tools = {
        name
        for name, value in os.environ.items()
        if _READ_BY_BUILD_TOOLS.fullmatch(name) or (_PACKAGE_DIRECTORY.fullmatch(name) and value.startswith("/"))
    }
    return {name for name in for_tools if not _SECRET.search(name)} | set(filter(_FOR_DOWNLOADS.fullmatch, os.environ))


def secrets(passed: dict[str, str], given: Iterable[str]) -> set[str]:
    """The values that must not be cached: those of the variables `given` in the settings, and any credentials."""
    is_given = set(given).__contains__
    return {
        value
        for name, value in passed.items()
        if is_given(name) or _SECRET.search(name) or name.startswith("GIT_CONFIG_VALUE") or re.search(r"//.*@", value)
        if len(value) >= 8 and not os.path.exists(value)
    }


def is_build_file(name: str) -> bool:
    return re.fullmatch(BUILD_FILES, name) is not None


def text_of_script(path: str) -> str:
    """A script's text without comments. Empty for a program, or for anything else that is not a script."""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SCRIPT:
            with open(path, encoding="latin-1") as file:
                text = file.read()
            return "" if "\0" in text else _COMMENT.sub("", text)
    return ""


def named_in(path: str, text: str) -> set[str]:
    """The environment variables that a build file or script may read."""
    is_cmake = re.fullmatch(CMAKE_FILES, path)
    pattern = _IN_CMAKE if is_cmake else _IN_PYTHON if path.endswith(".py") else _IN_SHELL_OR_MAKE
    return {name for found in pattern.findall(text) for name in found if name}


def build_scripts(checkout: Checkout, build_files: str) -> Iterator[tuple[str, str]]:
    """The path and text of the project's build files, and of each script in the repository that they lead to."""
    own = [f"{checkout.root}/{name}" for name, entered in checkout.listing if not entered]
    above = [f"{directory}/{name}" for directory, names in checkout.above.items() for name in names]
    waiting = [path for path in own if re.fullmatch(build_files, checkout.name(path))]
    others: dict[str, list[str]] = {}
    for path in {*own, *above}.difference(waiting):
        if _SCRIPT.fullmatch(path) or (is_build_file(path) and "." in os.path.basename(path)):
            others.setdefault(os.path.basename(path), []).append(path)
    while waiting:
        text = text_of_script(path := waiting.pop())
        yield path, text
        imported = (name for line in re.findall(r"(?m)^\s*(?:import|from) .*| -m \S+", text) for name in line.split())
        modules = {f"{part}.py" for name in imported for part in name.strip(",").split(".")}
        for name in (set(re.findall(r"[\w.+-]+", text)) | modules) - {"CMakeLists.txt"}:
            found = others.pop(name, [])
            waiting += (path for path in found if "." in name or os.access(path, os.X_OK))
