"""The result of any command, as JSON."""

import json

import msgspec

from everybuild.report.style import INLINE_COMMAND


def as_json(answer: object) -> str:
    text = json.dumps(msgspec.to_builtins(answer), indent=2) + "\n"
    return INLINE_COMMAND.sub(r"\\u0023", text)  # the same value, but not a command to a CI runner
