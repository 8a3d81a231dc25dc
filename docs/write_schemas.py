"""Write the JSON Schemas in schemas/: the report's from its records, and that of the settings from the table here."""

import json
from pathlib import Path

import msgspec

from everybuild.model import Report

DIALECT = "https://json-schema.org/draft/2020-12/schema"
FOLDER = Path(__file__).parents[1] / "schemas"


def words(description, least=0, **item):
    return {"description": description, "type": "array", "items": {"type": "string", **item}, "minItems": least}


def table(description, keys):
    return {"description": description, "type": "object", "properties": keys, "additionalProperties": False}


def named(description, name, value):
    return {
        "description": description,
        "type": "object",
        "propertyNames": {"pattern": f"^{name}$"},
        "additionalProperties": value,
    }


def one_of(*choices):
    """Editors offer the examples. The pattern ignores case, as everybuild does."""
    spelled = ("".join(f"[{letter}{letter.upper()}]" for letter in choice) for choice in choices)
    return {"pattern": f"^({'|'.join(spelled)})$", "examples": list(choices)}


VALUES = {"type": "array", "items": {"type": ["boolean", "number", "string"]}, "minItems": 1}
SUBSETS = table("A list-valued option.", {"subsets": words("Every non-empty subset, joined by `;`.", 1)})
FLAG_SETS = {"type": "object", "additionalProperties": words("The flags of this value."), "minProperties": 1}
AXIS_NAME = r"[A-Za-z_][\w.+-]*"
MATRIX = {
    "toolkit": words("Toolkits by name, `system`, or paths.", 1, examples=["cuda-12.6", "rocm-6.2", "system"]),
    "arch": words("Architectures, lists built together, or `default`.", 1, examples=["sm_80", "sm_70+sm_90", "gfx90a"]),
    "std": words("C++ standards.", 1, examples=["c++17", "c++20"]),
    "host": words("Host compilers.", 1, examples=["gcc-12"]),
    "linker": words("Linkers.", 1, **one_of("bfd", "gold", "lld", "mold")),
    "exclude": words("Conditions under which a configuration is left out."),
    "macros": named("false: undefined, true: -DNAME, else -DNAME=value.", r"[A-Za-z_]\w*", VALUES),
    "options": named(
        "Options of the build system.", AXIS_NAME, {"anyOf": [VALUES, SUBSETS | {"required": ["subsets"]}]}
    ),
    "flags": named("Axes of named flag sets, such as a dependency's versions.", AXIS_NAME, FLAG_SETS),
}
BUILD = {
    "sources": words("Globs of the files to compile. With this key, no build system is asked."),
    "flags": words("Flags for each compile."),
    "link": {"description": "What to link the sources into.", "type": "string"}
    | one_of("none", "shared", "executable"),
    "link-flags": words("Flags for each link."),
    "ignore": words("Globs of the files not to check."),
    "configure-args": words("Arguments for the build system."),
    "env": named("Environment variables for the build.", r"\w+", {"type": ["string", "integer"]}),
    "pass-env": words("Names of further variables that the build scripts may see.", pattern=r"^[A-Za-z_]\w*$"),
    "python": {"description": "The Python that runs setup.py.", "type": "string"},
}
SETTINGS = {"matrix": table("The configurations.", MATRIX), "build": table("How to build one.", BUILD)}


def schemas():
    head = {"$schema": DIALECT, "$comment": "Written by `make docs`."}
    return {
        "report.schema.json": head | {"title": "everybuild check --format json"} | msgspec.json.schema(Report),
        "everybuild.schema.json": head | {"title": "everybuild.toml"} | table("Every key is optional.", SETTINGS),
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, schema in schemas().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n")
