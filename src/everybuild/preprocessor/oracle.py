"""The answers of the real compilers to `__has_builtin(x)` and similar tests."""

import re
from collections.abc import Sequence

from everybuild.preprocessor.arithmetic import ExpressionValues, merge
from everybuild.preprocessor.scan import SourceFile
from everybuild.space import Cond
from everybuild.store import Store
from everybuild.toolchains.preprocessors import Preprocessor

_LIKELY = re.compile(r"(?i)has_(attribute|cpp_attribute|builtin|feature|extension)\s*\(\s*([\w:]+)\s*\)")
_REJECTED = ""


class Oracle:
    """Asks the real preprocessors for the value of a built-in test, and caches the answers."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._known: dict[str, dict[str, str]] = {}

    def answers(
        self, question: str, within: Cond, preprocessors: Sequence[tuple[Preprocessor, Cond]], file: SourceFile
    ) -> ExpressionValues:
        values: ExpressionValues = {}
        for preprocessor, where in preprocessors:
            if (part := within & where).satisfiable():
                answer = self._answer(question, preprocessor, file)
                merge(values, (int(answer), False) if answer else None, part)
        return values

    def _answer(self, question: str, preprocessor: Preprocessor, file: SourceFile) -> str:
        key = preprocessor.answers_key
        if key not in self._known:
            self._known[key] = self.store.get("facts", key, dict[str, str]) or {}
        known = self._known[key]
        if question not in known:
            # Starting a compiler is expensive, so also ask this file's other tests, and those of other compilers.
            tests = " ".join(block.guard.text for block in file.blocks if block.guard)
            likely = {f"__has_{test.lower()}({name})" for test, name in _LIKELY.findall(tests)}
            likely.update(*self._known.values())
            known |= preprocessor.answer([question, *sorted(likely - known.keys() - {question})])
            known.setdefault(question, _REJECTED)
            self.store.put("facts", key, known)
        return known[question]
