"""Turn the TOML into `Settings`, or name the key, the line and the likely spelling of what is wrong."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from everybuild.errors import EverybuildError, suggestion
from everybuild.settings.document import Document, SettingsKey
from everybuild.settings.records import SYSTEM, Build, Settings
from everybuild.space import Axis, Role, Value, names, spell
from everybuild.space.language import KEYWORDS

FILE_NAME = "everybuild.toml"

_TABLES = {
    "matrix": ("toolkit", "arch", "std", "host", "linker", "exclude", "macros", "options", "flags"),
    "build": ("sources", "flags", "link", "link-flags", "ignore", "configure-args", "env", "pass-env", "python"),
}
_LINKERS = ("bfd", "gold", "lld", "mold")
_LINKS = ("none", "shared", "executable")
_RESERVED = KEYWORDS | {"toolkit", "arch", "std", "host", "linker"}

T = TypeVar("T")


def load(root: Path, config: Path | None) -> Settings:
    path = config or root / FILE_NAME
    if config is None and not os.path.lexists(path):
        return Settings(Document(FILE_NAME), root)
    return _SettingsReader(Document.read(path, str(config or FILE_NAME))).settings(path.absolute().parent)


def toolkit_list(words: Iterable[str]) -> tuple[str, ...]:
    return _distinct(words, _toolkit)


def arch_list(words: Iterable[str]) -> tuple[str, ...]:
    return _distinct(words, _arch)


def _distinct(words: Iterable[str], key: Callable[[str], str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for word in words:
        first.setdefault(key(word), word)
    return tuple(first.values())


def _toolkit(word: str) -> str:
    if word.lower() == SYSTEM or "/" in word:
        return word
    if key := names.toolkit_key(word):
        return key
    version = re.search(r"\d+(\.\d+)?", word)
    vendor = "rocm" if re.search("roc|hip", word.lower()) else "cuda"
    likely = f"did you mean `{vendor}-{version[0]}{'' if version[1] else '.0'}`? " if version else ""
    raise EverybuildError(f"`{word}` is no toolkit; {likely}Write `cuda-12.6`, `rocm-6.2`, `system` or a path")


def _arch(word: str) -> str:
    if key := names.arch_key(word):
        return key
    digits = re.search(r"\d[\da-f.]+", word.lower())
    guess = digits and names.arch_key(("gfx" if word.lower().startswith("g") else "") + digits[0])
    likely = f"did you mean `{guess}`? " if guess else ""
    raise EverybuildError(f"`{word}` is no architecture; {likely}Write `sm_80`, `gfx90a`, `sm_70+sm_90` or `default`")


def _std(word: str) -> str:
    if key := names.std_key(word):
        return key
    raise EverybuildError(f"`{word}` is no C++ standard; {suggestion(word, ('c++14', 'c++17', 'c++20', 'c++23'))}")


def _host(word: str) -> str:
    if key := names.host_key(word):
        return key
    raise EverybuildError(f"`{word}` is no host compiler; write its name and major version, as `gcc-12` or `clang-15`")


def _one_of(choices: Sequence[str]) -> Callable[[str], str]:
    def chosen(word: str) -> str:
        if word.lower() not in choices:
            raise EverybuildError(f"`{word}` is not known; {suggestion(word, choices)}")
        return word.lower()

    return chosen


class _SettingsReader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.data = document.parse()

    def settings(self, folder: Path) -> Settings:
        self.check_keys()
        flag_sets = {
            name: {label: self.words("matrix", "flags", name, label) for label in self.table("matrix", "flags", name)}
            for name in self.table("matrix", "flags")
        }
        return Settings(
            self.document,
            folder,
            toolkits=self.choices("toolkit", _toolkit),
            archs=self.choices("arch", _arch),
            axes=tuple(self.axes(flag_sets)),
            exclude=self.words("matrix", "exclude"),
            flag_sets=flag_sets,
            build=self.build(),
            is_open=self.table("matrix").keys() <= {"toolkit", "host", "exclude"},
        )

    def check_keys(self) -> None:
        for name in self.data:
            if name not in _TABLES:
                self.unknown((name,), _TABLES)
            for key in self.table(name):
                if key not in _TABLES[name]:
                    self.unknown((name, key), _TABLES[name])

    def unknown(self, key: SettingsKey, choices: Iterable[str]) -> None:
        homes = [f"[{table}]" for table, keys in _TABLES.items() if key[-1] in keys]
        hint = f"it belongs under {' or '.join(homes)}" if homes else suggestion(key[-1], choices)
        self.document.reject(key, f"unknown key; {hint}")

    def get(self, *key: str) -> Any:
        return self.table(*key[:-1]).get(key[-1])

    def table(self, *key: str) -> dict[str, Any]:
        value = self.get(*key) if key else self.data
        if value is not None and not isinstance(value, dict):
            self.document.reject(key, f"expected a table: write [{'.'.join(key)}] and its keys below")
        return value or {}

    def words(self, *key: str) -> tuple[str, ...]:
        value = self.get(*key)
        if value is not None and not (isinstance(value, list) and all(isinstance(word, str) for word in value)):
            example = spell(value[0] if isinstance(value, list) else value) if not isinstance(value, dict) else "…"
            self.document.reject(key, f'expected a list of strings, as in {key[-1]} = ["{example}"]')
        if any("\0" in word for word in value or ()):
            self.document.reject(key, "a value holds a NUL character; remove it")
        return tuple(value or ())

    def text(self, *key: str) -> str | None:
        value = self.get(*key)
        if value is not None and not isinstance(value, str):
            self.document.reject(key, "expected one string")
        return value

    def checked(self, key: SettingsKey, word: str, validate: Callable[[str], T]) -> T:
        try:
            return validate(word)
        except EverybuildError as error:
            self.document.reject(key, str(error), word)

    def choices(self, name: str, canonical: Callable[[str], str]) -> tuple[str, ...]:
        key = ("matrix", name)
        if self.get(*key) == []:
            self.document.reject(key, "the list is empty; give a value or remove the key")
        return _distinct(self.words(*key), lambda word: self.checked(key, word, canonical))

    def axes(self, flag_sets: dict[str, dict[str, tuple[str, ...]]]) -> list[Axis]:
        axes = []
        fixed: list[tuple[Role, Callable[[str], str]]] = [("std", _std), ("host", _host), ("linker", _one_of(_LINKERS))]
        for role, canonical in fixed:
            if values := self.choices(role, canonical):
                axes.append(Axis(role, role, values, tuple(map(canonical, values))))
        taken: set[str] = set()
        for table in ("macros", "options", "flags"):
            for name in self.table("matrix", table):
                key = ("matrix", table, name)
                if name in taken or name.lower() in KEYWORDS or name in _RESERVED:
                    self.document.reject(key, "this name is taken by another axis or by the condition language")
                if not re.fullmatch(r"[A-Za-z_]\w*" if table == "macros" else r"[A-Za-z_][\w.+-]*", name):
                    self.document.reject(key, "a name is letters, digits and `_`; the values go in the list")
                taken.add(name)
                if table == "flags":
                    axes.append(Axis.plain(name, "flags", self.values(key, list(flag_sets[name]))))
                elif table == "options" and isinstance(self.get(*key), dict):
                    axes += self.members(key)
                else:
                    role = "macro" if table == "macros" else "option"
                    axes.append(Axis.plain(name, role, self.values(key, self.get(*key))))
        return axes

    def values(self, key: SettingsKey, values: Any) -> list[Value]:
        if not isinstance(values, list) or not values or not all(isinstance(value, Value) for value in values):
            self.document.reject(key, "expected one or more values, as in [false, true] or [32, 128]")
        if any("\0" in spell(value) for value in values):
            self.document.reject(key, "a value holds a NUL character; remove it")
        return list({spell(value): value for value in values}.values())

    def members(self, key: SettingsKey) -> list[Axis]:
        for inner in self.table(*key):
            if inner != "subsets":
                self.unknown((*key, inner), ["subsets"])
        members = dict.fromkeys(self.words(*key, "subsets"))
        if not members or not all(re.fullmatch(r"[^;\[\]]+", member) for member in members):
            self.document.reject(key, 'expected members without `;`, as in { subsets = ["fp32", "fp16"] }')
        return [Axis.member_of(key[-1], member) for member in members]

    def build(self) -> Build:
        env = self.table("build", "env")
        for name, value in env.items():
            if (
                not isinstance(value, str | int)
                or isinstance(value, bool)
                or not re.fullmatch(r"\w+=[^\0]*", f"{name}={value}")
            ):
                self.document.reject(("build", "env", name), 'expected a variable and a string, as in MAX_JOBS = "1"')
        for name in self.words("build", "pass-env"):
            if not re.fullmatch(r"[A-Za-z_]\w*", name):
                problem = 'expected names of variables, as in pass-env = ["MY_TOKEN"]; values go under `env`'
                self.document.reject(("build", "pass-env"), problem, name.partition("=")[0])
        has_sources = self.get("build", "sources") is not None
        given = self.text("build", "link")
        link = "none" if given is None else self.checked(("build", "link"), given, _one_of(_LINKS))
        return Build(
            sources=self.words("build", "sources") if has_sources else None,
            flags=self.words("build", "flags"),
            link=link,
            link_flags=self.words("build", "link-flags"),
            ignore=self.words("build", "ignore"),
            configure_args=self.words("build", "configure-args"),
            env={name: str(value) for name, value in env.items()},
            pass_env=self.words("build", "pass-env"),
            python=self.text("build", "python"),
        )
