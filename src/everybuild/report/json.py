"""Any of the answers, as JSON."""

import json

import msgspec


def as_json(answer: object) -> str:
    return json.dumps(msgspec.to_builtins(answer), indent=2) + "\n"
