"""Choose a few releases of a package: the oldest allowed, the newest, and both sides of each that the project tests."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, timedelta

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from everybuild.buildsystems.texts import SOURCE, texts_of
from everybuild.settings.packages import Package
from everybuild.space import names
from everybuild.store.checkout import Checkout
from everybuild.toolchains.supply import is_for

_MOST = 6
_AGE = timedelta(days=2 * 365)
"""Of the oldest release, if the project names none. It is counted from the newest, so that no date moves the space."""
_BACK = 8
"""The same in releases, if the registry gives no dates."""
_REQUIREMENTS = ("setup.py", "setup.cfg", "pyproject.toml", "requirements.txt")
_OPERATOR = r"(<=|>=|==|<|>|VERSION_[A-Z_]+\s|AT_LEAST)"
_ENDS_AT = (">", "<=", "VERSION_GREATER", "VERSION_LESS_EQUAL")
_PACKINGS = ((100000, 100), (10000, 100), (1000, 100))
"""What a major and a minor version are multiplied by, in a macro that has both."""


class Mentions:
    """What a project says about the versions of one package."""

    def __init__(self, checkout: Checkout, package: Package) -> None:
        spelled = "|".join(map(re.escape, {package.name, *package.names}))
        named = re.compile(rf"(?i)(?<![a-z\d])(?:{spelled})[\w.]*?(?:version|major|minor)[^\n]*".encode())
        wanted = re.compile(rf"(?i)find_package\s*\(\s*(?:{spelled})\s+(\d+(?:\.\d+)?)".encode())
        self._tests: list[str] = []
        self._allowed: list[str] = []
        words = [word.lower().encode() for word in (package.name, *package.names)]
        for name, text in texts_of(checkout, vendored=False):
            if not any(map(text.lower().__contains__, words)):  # much faster than the patterns
                continue
            lines = (line.decode("latin-1") for line in named.findall(text))
            self._tests += (line for line in lines if re.search(_OPERATOR, line))
            self._allowed += (f">={v.decode()}" for v in ([] if SOURCE.search(name) else wanted.findall(text)))
        required = re.compile(rf"""(?im)(?:^|["'])\s*{re.escape(package.wheel or "?!")}\s*([<>=~!]=?[^"'\n;#]*)""")
        for name in _REQUIREMENTS:
            with suppress(OSError):
                self._allowed += required.findall((checkout.root / name).read_text(errors="replace"))

    @property
    def has_tests(self) -> bool:
        return bool(self._tests)

    @property
    def has_floor(self) -> bool:
        return any(re.search(r">|[=~]=", each) for each in self._allowed)

    def allows(self, release: str) -> bool:
        """A bound on a patch allows its release."""
        specifiers = (
            re.sub(r"(\d+\.\d+)\.[\w.*+]+", r"\1", re.sub(r">(?=\s*\d+\.\d+\.)", ">=", a)) for a in self._allowed
        )
        with suppress(InvalidSpecifier):
            return SpecifierSet(",".join(specifiers).replace("~=", ">=")).contains(release)
        return True

    def boundaries(self, releases: Sequence[str]) -> Iterator[int]:
        """For each test, the position of the first release above it."""
        ranks = [names.release_rank(release)[1] for release in releases]
        for line in self._tests:
            for operator, version in _tested(line, ranks):
                yield sum(rank <= version if operator.strip() in _ENDS_AT else rank < version for rank in ranks)


def _tested(line: str, ranks: Sequence[tuple[float, ...]]) -> Iterator[tuple[str, tuple[float, ...]]]:
    majors = re.findall(rf"(?i)major\W*?{_OPERATOR}\s*(\d+)", line)
    if minors := re.findall(rf"(?i)minor\W*?{_OPERATOR}\s*(\d+)", line):
        major = int(majors[-1][1]) if majors else ranks[-1][0]
        yield from ((operator, (major, int(minor))) for operator, minor in minors)
    elif majors:
        yield from ((">=", (int(major) + (operator in _ENDS_AT), 0)) for operator, major in majors)
    else:
        for operator, major, minor in re.findall(
            rf"""{_OPERATOR}[\w.]*?[\s\w.]*?[("'\s]+(\d{{1,3}})(?:\.|, *)(\d+)""", line
        ):
            yield operator, (int(major), int(minor))
        for operator, packed in re.findall(rf"{_OPERATOR}\s*(\d{{4,7}})\b", line):
            versions = ((int(packed) // a, int(packed) % a // b) for a, b in _PACKINGS)
            yield from ((operator, version) for version in versions if version in ranks)


def chosen_releases(
    package: Package, offered: Mapping[str, str], mentions: Mentions, majors: Set[int]
) -> tuple[list[str], str]:
    """The releases, and why. `offered` gives the day of each, and `majors` are the major versions of CUDA."""
    able = [key for key in offered if not majors or any(is_for(package, key, major) for major in majors)]
    if not (allowed := list(filter(mentions.allows, able)) or able):
        return [], ""
    oldest = allowed[0] if mentions.has_floor else _two_years_back(allowed, offered)
    chosen, sides = {oldest, allowed[-1]}, list[str]()
    for boundary in dict.fromkeys(mentions.boundaries(allowed)):
        if 0 < boundary < len(allowed) and len(wider := chosen | {allowed[boundary - 1], allowed[boundary]}) <= _MOST:
            chosen, sides = wider, [*sides, allowed[boundary]]
    why = "the oldest that the project allows" if mentions.has_floor else "one of about two years ago"
    why += ", and the newest" + (f"; both sides of {', '.join(sides)}, which the project tests" if sides else "")
    return sorted(chosen, key=names.release_rank), why


def _two_years_back(releases: Sequence[str], days: Mapping[str, str]) -> str:
    if not all(days[release] for release in releases):
        return releases[-_BACK:][0]
    limit = str(date.fromisoformat(days[releases[-1]]) - _AGE)
    return next((release for release in reversed(releases) if days[release] <= limit), releases[0])
