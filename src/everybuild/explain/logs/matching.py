"""Match the files, targets and errors of a log from another machine to those of the project."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from everybuild.diagnose.locate import SYMBOL_KINDS
from everybuild.explain.logs.commands import archs_in
from everybuild.explain.logs.reading import stem
from everybuild.model import Note, Target
from everybuild.model.explanation import FailedStep, LoggedError
from everybuild.preprocessor import Preprocessed
from everybuild.toolchains.kinds import base_name

_SHARED_WORDS = 0.6
_INSTALLED = re.compile(
    r"/usr/(?:include|lib)/|/(?:site|dist)-packages/|/targets/[\w-]+/include/|/cuda[\d.-]*/include/"
)


class Paths:
    """Maps a path in a log to the project's files that share the longest suffix with it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_base: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_base[_last_word(name)].append(name)

    def find(self, path: str) -> list[str]:
        parts = path.lower().split("/")[::-1]  # Windows ignores case

        def shared(name: str) -> int:
            own = name.lower().split("/")[::-1]
            return next((at for at, pair in enumerate(zip(own, parts, strict=False)) if pair[0] != pair[1]), len(own))

        named = self._by_base.get(_last_word(path), [])
        best = max(map(shared, named), default=0)
        return [] if best == 1 and _INSTALLED.search(path) else [name for name in named if shared(name) == best]


def _last_word(path: str) -> str:
    """The end of a file name. If a name contains a space, only this part can be read reliably from a log."""
    return re.split("[/ ]", path.lower())[-1]


class Matcher:
    """Matches the failed steps of a log to the project's targets and errors."""

    def __init__(self, preprocessed: Preprocessed) -> None:
        self.sources, self.project = preprocessed.unit_sources, preprocessed.project
        read = (file.name for source in self.sources.values() for file in source.own_files if file.name)
        self.paths = Paths({*read, *(unit.label for unit in self.project.units), *self.project.build_files})

    def files(self, error: LoggedError) -> list[str]:
        return [name for place in error.places for name in self.paths.find(place.file)]

    def targets(self, step: FailedStep) -> list[Target]:
        """The targets that the step may have been building. Empty if the log names nothing in the project."""
        if step.action == "link":
            return [link for link in self.project.links if stem(link.name) == stem(step.target)]
        units = [unit for unit in self.project.units if unit.checked]
        named, files = self.paths.find(step.target), {name for error in step.errors for name in self.files(error)}
        return (
            [unit for unit in units if unit.label in named]
            or [unit for unit in units if stem(unit.label) == stem(step.target)]
            or [unit for unit in units if any(file.name in files for file in self.sources[unit.name].own_files)]
        )

    def shows(self, step: FailedStep, kind: str, text: str, subject: str, places: Sequence[Note]) -> bool:
        """Whether the step has this error. The wording may differ by compiler, and the line by revision."""
        return any(self._is_same(error, kind, text, subject, places) for error in step.errors)

    def _is_same(self, logged: LoggedError, kind: str, text: str, subject: str, places: Sequence[Note]) -> bool:
        files = self.files(logged)
        if kind == logged.kind and subject and logged.subject:
            if kind == "unsupported-arch":
                return archs_in(subject) == archs_in(logged.subject)
            if kind in SYMBOL_KINDS and "<" in subject and "<" in logged.subject:
                return _words(subject) == _words(logged.subject)
            if kind in ("missing-include", "unsupported-instruction"):
                return subject == logged.subject
            return base_name(subject) == base_name(logged.subject)
        if files and not any(place.file in files for place in places):
            return False
        lines = {(name, place.line) for place in logged.places[:1] for name in self.paths.find(place.file)}
        if kind == logged.kind != "other" and any((place.file, place.line) in lines for place in places[:1]):
            return True
        ours, theirs = _words(text, paths=False), _words(logged.message, paths=False)
        return bool(ours) and len(ours & theirs) >= _SHARED_WORDS * len(ours | theirs)


def _words(text: str, paths: bool = True) -> set[str]:
    return set(re.findall(r"\w+", text if paths else re.sub(r"(?<!\S)\S*(?:[/\\]|\.o\b)\S*", "", text)))
