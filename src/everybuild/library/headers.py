"""Which headers are public, which of them a user may include alone, and how a user spells them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from everybuild.buildsystems.gpu import vendors_in
from everybuild.infer.tree import Tree, included
from everybuild.model import Project
from everybuild.model.places import FRAGMENT
from everybuild.preprocessor import UnitSource
from everybuild.preprocessor.scan import Directive, SourceFile
from everybuild.project.matrix import by_vendor
from everybuild.settings import Settings
from everybuild.settings.globs import matches
from everybuild.space import Cond, Space, implies

_SPELLABLE = re.compile(r"[^<>\n\r]+")
_NAMED_AS_PART = re.compile(r"(?i)(?:^|[/_.-])(?:details?|impl|internal|private|inl|bits)[/_.-]|(?:^|/)_")
_SAYS_SO = re.compile(
    rb"(?i)IWYU pragma: private"
    rb"|(?:\bnot|n't|\bnever)\b[^.;\n]{0,40}(?:includ[^.;\n]{0,40}(?:directly|alone|own)|directly includ)"
)


def public_headers(project: Project, settings: Settings, tree: Tree) -> dict[str, Cond]:
    """Each with the configurations in which it is public."""
    public = dict(project.public)
    if (patterns := settings.library.headers) is not None:
        public = {name: project.space.true for name in sorted(tree.names) if matches(name, patterns)}
        for pattern in (each for each in patterns if not any(matches(name, [each]) for name in public)):
            problem = f"`{pattern}` matches no file; globs start from the project's root, {project.root}"
            settings.document.reject(("library", "headers"), problem, pattern)
    wanted = (name for name in public if _SPELLABLE.fullmatch(name) and not matches(name, settings.build.ignore))
    return {name: public[name] for name in wanted}


def parts_among(public: Iterable[str], tree: Tree) -> set[str]:
    """The headers that are checked only through those that include them. `tree` has followed all of them."""
    includers: defaultdict[str, list[tuple[SourceFile, Directive]]] = defaultdict(list)
    for name, file in tree.files.items():
        for directive, header, angled in included(file.blocks):
            if (found := tree.find(name, header, angled)) and found != name:
                includers[found].append((file, directive))
    names = {name for name in public if name in tree.files}
    top = os.path.commonpath([os.path.dirname(name) for name in names] or [""])

    def is_part(name: str) -> bool:
        if FRAGMENT.search(name) or not includers[name]:
            return bool(FRAGMENT.search(name))
        if _NAMED_AS_PART.search(name.removeprefix(top)) or _SAYS_SO.search((tree.root / name).read_bytes()):
            return True
        return all(_is_prepared_by(tree.files[name], *each) for each in includers[name])

    return set(filter(is_part, names))


def _is_prepared_by(header: SourceFile, includer: SourceFile, directive: Directive) -> bool:
    """Whether code stands before the #include, or a macro that the header uses, as for a list of X-macros."""
    texts = (item for block in includer.blocks for item in zip(block.starts, block.texts, strict=True))
    if any(start < directive.line and not text.startswith("#") for start, text in texts):
        return True
    before = {change.text for block in includer.blocks for change in block.changes if change.line < directive.line}
    own = {change.text for block in header.blocks for change in block.changes if change.macro}
    return not header.words.isdisjoint(before - own)


def folder_of(header: str, folders: Sequence[str]) -> str | None:
    """The include directory from which a user names a header. Directories start from the project's root."""
    return max(
        (folder for folder in folders if folder == "." or header.startswith(f"{folder}/")), key=len, default=None
    )


def usual_folder(header: str) -> str:
    above = re.match(r"(?:.*/)?include(?=/)", header)
    return above[0] if above else os.path.dirname(header) or "."


def refusing(space: Space, alone: UnitSource) -> Cond:
    """Where a header says that it is not to be included so: by an #error, or as one for another vendor."""
    errors = (when for summary in alone.summaries for block, when in summary.errors if block.file.name)
    refused, stopped = space.in_any_pass(space.any(errors)), stopping(space, alone)
    for vendor in by_vendor(space, alone.unit.when):
        if implies(vendor, stopped) and _vendors(alone) - {space.toolchain(space.pick(vendor)).platform}:
            refused |= vendor
    return refused


def stopping(space: Space, alone: UnitSource) -> Cond:
    """Where the preprocessor stops."""
    errors = (when for summary in alone.summaries for block, when in summary.errors if block.guard)
    return space.in_any_pass(space.any([*errors, *(a.when for summary in alone.summaries for a in summary.absences)]))


def _vendors(alone: UnitSource) -> set[str]:
    """Those whose headers the library includes here."""
    named = [a.header for summary in alone.summaries for a in summary.absences if a.block.file.name]
    for inclusion in (each for each in alone.inclusions if each.block.file.name and not each.file.name):
        named += (header for directive, header, _ in included([inclusion.block]) if directive.line == inclusion.line)
    return vendors_in("", "".join(f"#include <{name}>\n" for name in named).encode("latin-1", "replace"))


def by_condition(headers: Mapping[str, Cond]) -> dict[Cond, list[str]]:
    groups: dict[Cond, list[str]] = {}
    for header, when in headers.items():
        groups.setdefault(when, []).append(header)
    return groups
