"""Write the JSON Schemas in schemas/: the report's from its records, and the one that validates the settings."""

import json
from pathlib import Path

import msgspec

from everybuild.model import Report
from everybuild.settings.schema import SCHEMA

DIALECT = "https://json-schema.org/draft/2020-12/schema"
DIRECTORY = Path(__file__).parents[1] / "schemas"


def schemas():
    head = {"$schema": DIALECT, "$comment": "Written by `make docs`."}
    return {
        "report.schema.json": head | {"title": "everybuild check --format json"} | msgspec.json.schema(Report),
        "everybuild.schema.json": head | {"title": "everybuild.toml"} | SCHEMA,
    }


if __name__ == "__main__":
    DIRECTORY.mkdir(exist_ok=True)
    for name, schema in schemas().items():
        (DIRECTORY / name).write_text(json.dumps(schema, indent=2) + "\n")
