"""The answers of the real compilers to `__has_builtin(x)` and similar tests."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from everybuild.preprocessor.arithmetic import ExpressionValues, merge
from everybuild.preprocessor.scan import SourceFile
from everybuild.space import Cond
from everybuild.store import Store
from everybuild.toolchains.preprocessors import Preprocessor

_SPELLED_OUT = re.compile(r"(?i)has_(attribute|cpp_attribute|builtin|feature|extension)\s*\(\s*([\w:]+)\s*\)")
_ARGUMENT = re.compile(r"\b(?!defined\b)\w+\s*\(\s*([A-Za-z_][\w:]*)\s*\)")
_REJECTED = ""


class Oracle:
    """Asks the real preprocessors for the value of a built-in test, and caches the answers."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._known: dict[str, dict[str, str]] = {}

    def answers(
        self, question: str, within: Cond, preprocessors: Sequence[tuple[Preprocessor, Cond]], file: SourceFile
    ) -> ExpressionValues:
        parts = [(each, part) for each, where in preprocessors if (part := within & where).satisfiable()]
        if unasked := [each for each, _ in parts if question not in self._answers_of(each)]:
            # Starting a compiler is expensive, so also ask this file's other tests, and those of other compilers.
            likely = _likely(question, file).union(*self._known.values()) - {question}
            with ThreadPoolExecutor(unasked[0].toolbox.processes.jobs) as pool:
                list(pool.map(lambda each: self._ask(each, question, likely), unasked))
        values: ExpressionValues = {}
        for each, part in parts:
            answer = self._answers_of(each)[question]
            merge(values, (int(answer), False) if answer else None, part)
        return values

    def _answers_of(self, preprocessor: Preprocessor) -> dict[str, str]:
        if (key := preprocessor.answers_key) not in self._known:
            self._known[key] = self.store.get("facts", key, dict[str, str]) or {}
        return self._known[key]

    def _ask(self, preprocessor: Preprocessor, question: str, likely: set[str]) -> None:
        known = self._answers_of(preprocessor)
        known |= preprocessor.answer([question, *sorted(likely - known.keys())])
        known.setdefault(question, _REJECTED)
        self.store.put("facts", preprocessor.answers_key, known)


def _likely(question: str, file: SourceFile) -> set[str]:
    """The file's other tests. If a macro has made this one from its argument, it is tried with each argument."""
    guards = " ".join(block.guard.text for block in file.blocks if block.guard)
    likely = {f"__has_{test.lower()}({name})" for test, name in _SPELLED_OUT.findall(guards)}
    arguments, (test, _, operand) = set(_ARGUMENT.findall(guards)), question.partition("(")
    if question not in likely and (own := max((a for a in arguments if a in operand), key=len, default="")):
        likely |= {f"{test}({operand.replace(own, other)}" for other in arguments}
    return likely
