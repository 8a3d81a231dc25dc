"""Write rules.md from the rules' own explanations."""

from pathlib import Path

from everybuild.rules import RULES, hazards

INTRODUCTION = """\
# Rules

<!-- Written by `make docs` from the docstrings in src/everybuild/rules. -->

Depth `predict` finds these kinds from the source alone. The rules know names and shapes, and no types, so they argue
from differences between configurations. Where one is unsure it keeps quiet, and `quick` builds its suspect.
`resource-limit` and `other` always take a compiler.
"""

sections = [f"## `{rule.KIND}`\n\n{rule.__doc__}" for rule in RULES] + [f"## Hazards\n\n{hazards.__doc__}"]
Path(__file__).with_name("rules.md").write_text("\n".join([INTRODUCTION, *sections]))
