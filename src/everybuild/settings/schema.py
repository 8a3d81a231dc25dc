"""The shape of `everybuild.toml` as a JSON Schema. Editors get it from schemas/, and `validate` enforces it."""

import re
from typing import Any

from everybuild.errors import suggestion
from everybuild.settings.document import Document, SettingsKey
from everybuild.space import spell
from everybuild.space.names import COMPILERS, LINKERS

Schema = dict[str, Any]


def _strings(description: str, least: int = 0, **item: object) -> Schema:
    return {"description": description, "type": "array", "items": {"type": "string", **item}, "minItems": least}


def _table(description: str, keys: dict[str, Schema]) -> Schema:
    return {"description": description, "type": "object", "properties": keys, "additionalProperties": False}


def _named(description: str, pattern: str, value: Schema) -> Schema:
    """A table whose keys the user chooses."""
    name = {"type": "string", "pattern": f"^{pattern}$", "errorMessage": _BAD_NAME}
    return {"description": description, "type": "object", "propertyNames": name, "additionalProperties": value}


def _one_of(*choices: str) -> Schema:
    """A string from a fixed list, in any case. Editors offer the examples."""
    spelled = ("".join(f"[{letter}{letter.upper()}]" for letter in choice) for choice in choices)
    return {"type": "string", "pattern": f"^({'|'.join(spelled)})$", "examples": list(choices)}


_BAD_NAME = "a name consists of letters, digits and `_`; the values go after the `=`"
_NO_VALUES = {"errorMessage": "expected one or more values, as in [false, true] or [32, 128]"}
_NO_MEMBERS = {"errorMessage": 'expected members without `;`, as in { subsets = ["fp32", "fp16"] }'}
_NO_NAMES = {"errorMessage": 'expected names of variables, as in pass-env = ["MY_TOKEN"]; values go under `env`'}
_AXIS_NAME = r"[A-Za-z_][\w.+-]*"
_VALUES = {"type": "array", "items": {"type": ["boolean", "integer", "number", "string"]}, "minItems": 1, **_NO_VALUES}
_MEMBERS = _strings("Every non-empty subset, joined by `;`.", 1, pattern=r"^[^;\[\]]+$", **_NO_MEMBERS) | _NO_MEMBERS
_SUBSETS = _table("A list-valued option.", {"subsets": _MEMBERS}) | {"minProperties": 1, **_NO_MEMBERS}
_FLAG_SETS = {"type": "object", "additionalProperties": _strings("The flags of this value."), "minProperties": 1}
_VARIABLE = {"type": ["string", "integer"], "errorMessage": 'expected a variable and a string, as in MAX_JOBS = "1"'}
_RELEASE = {"pattern": r"^\d{1,9}\.\d{1,9}$", "errorMessage": 'expected a major and a minor version, as in "2.6"'}
_MATRIX = {
    "toolkit": _strings("Toolkits by name, `system`, or paths.", 1, examples=["cuda-12.6", "rocm-6.2", "system"]),
    "arch": _strings("Architectures, lists built together, or `default`.", 1, examples=["sm_70+sm_90", "gfx90a"]),
    "std": _strings("C++ standards, or `default`.", 1, examples=["c++17", "c++20"]),
    "host": _strings("Host compilers.", 1, examples=["gcc-12"]),
    "linker": _strings("Linkers.", 1, **_one_of(*LINKERS)),
    "compiler": _strings("Compilers of CUDA code.", 1, **_one_of(*COMPILERS)),
    "packages": _named("The releases of each package.", _AXIS_NAME, _strings("As in `2.6`.", 1, **_RELEASE)),
    "exclude": _strings("Conditions under which a configuration is left out."),
    "macros": _named("false: undefined, true: -DNAME, else -DNAME=value.", r"[A-Za-z_]\w*", _VALUES),
    "options": _named("Options of the build system.", _AXIS_NAME, {"anyOf": [_VALUES, _SUBSETS]}),
    "flags": _named("Axes of named flag sets, such as a dependency's versions.", _AXIS_NAME, _FLAG_SETS),
}
_BUILD = {
    "sources": _strings("Globs of the files to compile. With this key, no build system is run."),
    "flags": _strings("Flags for each compile."),
    "link": {"description": "What to link the sources into."} | _one_of("none", "shared", "executable"),
    "link-flags": _strings("Flags for each link."),
    "ignore": _strings("Globs of the files not to check."),
    "known-gaps": _strings("Unchecked items to accept, as a report prints them.", 0, examples=["a.cu when WITH_MPI"]),
    "configure-args": _strings("Arguments for the build system."),
    "env": _named("Environment variables for the build.", r"\w+", _VARIABLE),
    "pass-env": _strings("More variables that the build scripts may see.", 0, pattern=r"^[A-Za-z_]\w*$", **_NO_NAMES),
    "python": {"description": "The Python that runs setup.py.", "type": "string"},
}
NEIGHBOURS = ("std", "half", "cublas", "thrust", "cub", "libcu++", "torch")
_LIBRARY = {
    "headers": _strings("Globs of the headers that users include. An empty list turns these checks off."),
    "beside": _strings("What users include beside them.", 0, **_one_of(*NEIGHBOURS)),
}
_FILE = {"pattern": r"^\w[\w.+-]*$", "errorMessage": "expected a plain name, without a directory or a space"}
_INCLUDED = {
    "pattern": r"^\w[\w.+-]*(/\w[\w.+-]*)*/?$",
    "errorMessage": 'expected what follows #include, as in "foo.h" or "foo/"',
}
_BELOW = _INCLUDED | {"errorMessage": 'expected a path below `include`, as in "eigen3"'}
_SPEC = {"pattern": r"^\w[\w.+=<>,*-]*$", "errorMessage": 'expected a package of conda-forge, as in "foo" or "foo=1.2"'}
_RELEASES = {"pattern": r"^([<>]=?\d+\.\d+,?)+$", "errorMessage": 'expected a range of releases, as in ">=2.1,<2.8"'}
_PACKAGE = {
    "headers": _strings("Its headers, or with a final `/` their directories.", 1, **_INCLUDED),
    "names": _strings("What build files call it.", 1, **_FILE),
    "conda": _strings("Its packages on conda-forge.", 1, **_SPEC),
    "wheel": {"description": "The wheel that has its headers.", "type": "string", **_FILE},
    "libraries": _strings("Its libraries, as after -l.", 1, **_FILE),
    "folders": _strings("Directories below `include` that are searched too.", 1, **_BELOW),
    "homes": _strings("Variables that are set to its directory.", 1, pattern=r"^[A-Za-z_]\w*$", **_NO_NAMES),
    "ignores": _strings("CMake variables that its own CMake files do not get.", 1, **_FILE),
    "programs": _strings("Its programs, if it is a build tool.", 1, **_FILE),
    "cuda": _named("Its releases for each major version of CUDA.", r"\d+", {"type": "string", **_RELEASES}),
    "wrappers": _named("Compiler wrappers, each with what it calls.", _AXIS_NAME, {"type": "string", **_FILE}),
}
_TABLES = {
    "matrix": _table("The configurations.", _MATRIX),
    "build": _table("How to build one.", _BUILD),
    "library": _table("How others include the project's headers.", _LIBRARY),
}
_PACKAGES = _named("Further packages that may be fetched.", _AXIS_NAME, _table("One package.", _PACKAGE))
SCHEMA = _table("Every key is optional.", _TABLES | {"packages": _PACKAGES})

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


def validate(document: Document, value: Any, schema: Schema = SCHEMA, key: SettingsKey = ()) -> None:
    """Rejects the first thing that does not fit, with its line. Only the keywords that are used above are known."""
    if "anyOf" in schema:  # a list or a table
        schema = schema["anyOf"][isinstance(value, dict)]
    if not _has_type(value, schema):
        document.reject(key, schema.get("errorMessage") or _expected(key, value, schema))
    if not value and (schema.get("minItems") or schema.get("minProperties")):
        document.reject(key, schema.get("errorMessage", "the list is empty; give a value or remove the key"))
    if isinstance(value, dict):
        for name, inner in value.items():
            known = schema.get("properties", {})
            if not (inner_schema := known.get(name, schema["additionalProperties"])):
                tables = " or ".join(f"[{table}]" for table in _TABLES if name in _TABLES[table]["properties"])
                hint = f"it belongs under {tables}" if tables else suggestion(name, known)
                document.reject((*key, name), f"unknown key; {hint}")
            if "propertyNames" in schema:
                validate(document, name, schema["propertyNames"], (*key, name))
            validate(document, inner, inner_schema, (*key, name))
    elif isinstance(value, list):
        for item in value:
            validate(document, item, schema["items"], key)
    elif "\0" in str(value):
        document.reject(key, "a value contains a NUL character; remove it")
    elif "pattern" in schema and not re.fullmatch(schema["pattern"], value):
        problem = schema.get("errorMessage") or f"`{value}` is not known; {suggestion(value, schema['examples'])}"
        document.reject(key, problem, value)


def _has_type(value: object, schema: Schema) -> bool:
    names = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    if _JSON_TYPES.get(type(value)) not in names:
        return False
    return not isinstance(value, list) or all(_has_type(item, schema["items"]) for item in value)


def _expected(key: SettingsKey, value: Any, schema: Schema) -> str:
    if schema["type"] == "object":
        return f"expected a table: write [{'.'.join(key)}] and its keys below"
    if schema["type"] == "string":
        return "expected one string"
    example = "…" if isinstance(value, dict) else spell(value[0] if isinstance(value, list) else value)
    return f'expected a list of strings, as in {key[-1]} = ["{example}"]'
