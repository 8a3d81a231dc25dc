"""Answer a configure that stops until it is told something: a back end, an architecture, or where the toolkit is."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial

from everybuild.buildsystems.backend import Configured, Option, Request
from everybuild.buildsystems.conventions import ARCH_VARIABLE, SET_BY_CMAKE, VENDOR_WORDS
from everybuild.buildsystems.gpu import arch_lists, gpu_edges, vendors_in
from everybuild.buildsystems.texts import SOURCE, texts_of
from everybuild.model import Note
from everybuild.model.places import GPU_COMPILER, TOOLKIT
from everybuild.project.arch_route import SPELLINGS, joined
from everybuild.project.configures import ArchRoute, Configures
from everybuild.space import names

_MOST_TRIES = 16
_LINES_ABOVE = 3
_NAME = re.compile(r"\b[A-Z][A-Z\d_]{2,}\b")
_PATH_VARIABLE = re.compile(r"\w*(?:CUDA|ROCM|HIP)\w*(?:HOME|PATH|ROOT|DIR)")
_COMPILER_VARIABLE = re.compile(r"\w*(?:NVCC|HIPCC)\w*")
_NO_CHOICE = "everybuild-no-choice"
_USUAL_ARCH = {"cuda": "sm_80", "rocm": "gfx90a"}


class Choices:
    """Searches for the values with which one vendor's code is built. Names only suggest them; the build decides."""

    def __init__(self, configures: Configures, request: Request) -> None:
        self.configures, self.request, self.family = configures, request, request.toolkit.platform
        self._arch = next(iter(names.arch_members(request.arch)), _USUAL_ARCH[self.family])
        self._tries = 0

    def made(self) -> dict[str, str]:
        """Empty if the configure asks for nothing, or nothing satisfies it."""
        chosen = self._continued({}) or {}
        for name, value in chosen.items():
            if ARCH_VARIABLE.fullmatch(name):
                spell = next(spell for spell in SPELLINGS if spell(self._arch) == value)
                route = ArchRoute(name, partial(joined, self.configures.backend.list_separator, spell))
                self.configures.routes[self.family, False] = route
            elif "${" not in value and (
                others := [v for v in self._siblings(value) if self._works(chosen | {name: v})]
            ):
                at = self._ask({}).stop
                place = Note(at.at.file, at.at.line, "a choice that the build asks for") if at else Note("", 0, "")
                self.configures.offered[self.family, name] = Option(name, (value, *others), place)
        return chosen

    def _ask(self, chosen: Mapping[str, str]) -> Configured:
        return self.configures.as_built(self.request.with_options(dict(chosen)))

    def _works(self, chosen: Mapping[str, str]) -> bool:
        """An architecture that is not spelled as the build expects would give errors that are not the project's."""
        answer = self._ask(chosen)
        has_arch = not any(map(ARCH_VARIABLE.fullmatch, chosen)) or {self._arch} in arch_lists(answer)
        return has_arch and bool(gpu_edges(answer, self.family))

    def _continued(self, chosen: dict[str, str]) -> dict[str, str] | None:
        answer = self._ask(chosen)
        if not (stop := answer.stop):
            return chosen if self._works(chosen) else None
        if stop.missing or stop.blame == "project":
            return chosen if stop.missing else None  # the user must be told what the GPU code lacks
        for name in (name for name in self._asked_for(answer) if name not in chosen):
            for value in self._values(name, answer):
                self._tries += 1
                if self._tries > _MOST_TRIES:
                    return None
                if self._ask(more := chosen | {name: value}).stop == stop or not (found := self._continued(more)):
                    continue
                if "${" in value or ARCH_VARIABLE.fullmatch(name) or self._matters(name, found):
                    return found
        return None

    def _matters(self, name: str, chosen: dict[str, str]) -> bool:
        """If any value will do, it is no choice, and setting it only gets round a requirement."""
        one, other = self._ask(chosen), self._ask(chosen | {name: _NO_CHOICE})
        return (one.stop, one.edges) != (other.stop, other.edges)

    def _asked_for(self, answer: Configured) -> list[str]:
        """The variables that the message names, or that are tested just above it, and that the files do not set."""
        assert answer.stop
        at, text = answer.stop.at, "\n".join(self.configures.texts(answer))
        near = {f"{at.file}:{at.line - back}" for back in range(_LINES_ABOVE)}
        tested = [name for name, places in (answer.reads or {}).items() if near.intersection(places)]
        found = [name for name in dict.fromkeys([*_NAME.findall(at.note), *tested]) if _NAME.fullmatch(name)]
        free = (name for name in found if name not in self.configures.taken and not SET_BY_CMAKE.fullmatch(name))
        is_variable = r"\$[({{]{0}[)}}]|(?:DEFINED|NOT|ifn?def|if ?\()\s*{0}\b"
        is_computed = r"(?m)^\s*{0}\s*:?=\s*\S|(?i:set)\s*\(\s*{0}\s(?![^)]*CACHE)"
        return [
            n for n in free if re.search(is_variable.format(n), text) and not re.search(is_computed.format(n), text)
        ]

    def _values(self, name: str, answer: Configured) -> Iterator[str]:
        if ARCH_VARIABLE.fullmatch(name):
            yield from (spell(self._arch) for spell in (SPELLINGS[::-1] if self.family == "cuda" else SPELLINGS[-1:]))
        elif _PATH_VARIABLE.fullmatch(name):
            yield TOOLKIT
        elif _COMPILER_VARIABLE.fullmatch(name):
            yield GPU_COMPILER
        else:
            listed = (value for option in answer.options if option.name == name for value in option.values)
            folders = (os.path.basename(name) for name, entered in self.configures.services.checkout.listing if entered)
            words = [*listed, *folders, *re.findall(r"\w+", "\n".join(self.configures.texts(answer)))]
            yield from filter(re.compile(VENDOR_WORDS[self.family], re.I).fullmatch, dict.fromkeys(words))

    def _siblings(self, value: str) -> list[str]:
        """Where each back end has a directory: the others that have code for this vendor."""
        checkout = self.configures.services.checkout
        parents = {
            os.path.dirname(name) for name, entered in checkout.listing if entered and os.path.basename(name) == value
        }
        files = (
            (os.path.split(os.path.dirname(name)), name, text)
            for name, text in texts_of(checkout)
            if SOURCE.search(name)
        )
        own = (folder for (up, folder), name, text in files if up in parents and self.family in vendors_in(name, text))
        is_vendors = re.compile("|".join(VENDOR_WORDS.values()), re.I).fullmatch
        return sorted({folder for folder in own if folder and not is_vendors(folder)})
