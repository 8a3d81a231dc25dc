"""Known changes in toolkits, frameworks and compilers: one file in `known/` for each. docs/migrations.md lists them."""

import re
import tomllib
from functools import cache
from importlib.resources import files

import msgspec

from everybuild.model.kinds import Kind
from everybuild.model.report import KnownChange
from everybuild.space import ToolchainId
from everybuild.toolchains.kinds import base_name


class Port(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A rewrite of source code. `{0}`, `{1}` and so on stand for an argument, or for a part of a name."""

    old: str
    new: str
    guard: str = ""
    """If given, the new code is compiled only under this test, and the old code stays for the rest."""
    prelude: tuple[str, ...] = ()
    """Lines that the file then needs once, above its code."""
    review: str = ""


class Example(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A file before and after `fix`. The tests compile both."""

    before: str
    after: str = ""
    file: str = "a.cu"
    others: dict[str, str] = {}
    flags: tuple[str, ...] = ()
    toolkits: tuple[str, ...] = ()
    arch: str = "sm_80"
    torch: bool = False


class Migration(KnownChange, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One change, how its errors read, and how to port code."""

    error: str
    """One such error, for the manual."""
    starts: str = ""
    """The usual condition of its errors, as `AXIS >= VALUE`. It is only a first guess, which builds overrule."""
    kinds: tuple[Kind, ...] = ()
    names: str = ""
    """With `kinds`: a pattern for what the error is about."""
    messages: tuple[str, ...] = ()
    """Patterns, of which one in the message is enough whatever its kind."""
    near: str = ""
    """A pattern that the message or the code at it must have too."""
    vendor: str = ""
    gone_from: str = ""
    """For a library: the first toolkit that lacks it. That it is missing there is not the machine's fault."""
    ports: tuple[Port, ...] = ()
    build_ports: tuple[tuple[str, str], ...] = ()
    """Patterns for the build files, each with its replacement."""
    edit: str = ""
    """The name of an edit that needs code of its own, in `fix/edits`."""
    table: dict[str, str] = msgspec.field(default_factory=dict)
    example: Example | None = None

    @property
    def change(self) -> KnownChange:
        return KnownChange(**{name: getattr(self, name) for name in KnownChange.__struct_fields__})

    def explains(self, kind: Kind, subject: str, message: str, code: str) -> bool:
        name = subject if kind in ("missing-include", "unsupported-arch") else base_name(subject)
        is_named = kind in self.kinds and (not self.names or re.fullmatch(self.names, name))
        if not is_named and not any(re.search(pattern, message) for pattern in self.messages):
            return False
        return re.search(self.near, f"{message}\n{code}") is not None


@cache
def known_migrations() -> tuple[Migration, ...]:
    paths = sorted(files(__package__).joinpath("known").iterdir(), key=lambda path: path.name)
    tables = ({"name": path.name.removesuffix(".toml"), **tomllib.loads(path.read_text())} for path in paths)
    return tuple(msgspec.convert(table, Migration) for table in tables)


def migration_for(kind: Kind, subject: str, message: str, code: str = "", vendor: str = "") -> Migration | None:
    """`code` is the source at the error, or what a log shows below it. One that knows the name goes first."""
    able = (each for each in known_migrations() if not vendor or each.vendor in ("", vendor))
    fitting = (each for each in able if each.explains(kind, subject, message, code))
    return min(fitting, key=lambda each: not (each.names or each.messages), default=None)


def is_gone(message: str, toolkit: ToolchainId) -> bool:
    """Whether a tool misses a library that this toolkit no longer has."""
    found = migration_for("other", "", message)
    first = ToolchainId.named(found.gone_from) if found and found.gone_from else None
    return first is not None and first.platform == toolkit.platform and first.version <= toolkit.version
