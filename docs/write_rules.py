"""Write rules.md from the rules' own explanations."""

from pathlib import Path

from everybuild.rules import RULES, hazards

INTRODUCTION = """\
# Rules

<!-- Written by `make docs` from the docstrings in src/everybuild/rules. -->

Depth `predict` finds these kinds of fault from the source alone. The rules know names and the form of declarations, but
no types, so they look for differences between configurations. An error that a rule is unsure of is not reported at
`predict`; `quick` compiles it to find out. `other` always needs a compiler.
"""

sections = [f"## `{rule.KIND}`\n\n{rule.__doc__}" for rule in RULES] + [f"## Hazards\n\n{hazards.__doc__}"]
Path(__file__).with_name("rules.md").write_text("\n".join([INTRODUCTION, *sections]))
