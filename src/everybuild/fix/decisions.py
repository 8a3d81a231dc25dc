"""What a person must decide, where no edit holds."""

from everybuild.model import Finding

_EXCLUDE = "or exclude those configurations in everybuild.toml"
_QUESTIONS = {
    "redefinition": "which definition of {name} holds when {condition}, and guard or rename the other",
    "conflicting-declaration": "which declaration of {name} is right, and make the other agree",
    "undeclared": f"what takes the place of {{name}} when {{condition}}: write that, {_EXCLUDE}",
    "no-matching-overload": f"how the call is to be made when {{condition}}: port it or add a fallback, {_EXCLUDE}",
    "missing-include": f"what the code does without {{name}} when {{condition}}: add a fallback, {_EXCLUDE}",
    "unsupported-instruction": f"what runs instead of this instruction when {{condition}}: add a fallback, {_EXCLUDE}",
    "unsupported-arch": "which architectures the project ships when {condition}, and change its list",
    "resource-limit": f"which sizes shrink when {{condition}}, {_EXCLUDE}",
    "unbalanced": "where the block is meant to end when {condition}, and put its brace or #endif there",
    "static-error": f"whether the requirement is right: change the code that breaks it when {{condition}}, {_EXCLUDE}",
    "unused": "whether {name} is needed when {condition}, if only for its effect: use it, or guard or remove it",
    "duplicate-symbol": "which unit owns {name}, and only declare it in the others",
    "undefined-symbol": "whether {name} is meant to exist when {condition}: define it there, or do without it",
    "other": f"what the code is meant to do when {{condition}}, {_EXCLUDE}",
}


def decision_for(finding: Finding) -> str:
    question = _QUESTIONS[finding.kind].format(name=finding.subject or "the name", condition=finding.condition)
    return f"decide {question}".replace(" when always", "")
