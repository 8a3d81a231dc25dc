"""Put first the findings for the project's own architectures, and group those that only old architectures have."""

from collections.abc import Sequence

from everybuild.model import Finding
from everybuild.model.report import Gathered
from everybuild.space import Space, names, spell

_MANY = 3
_OLD_SHARE = 0.4
"""If the project lists no architectures, this share of a vendor's counts as too old."""


def ordered(findings: Sequence[Finding], space: Space, own: Sequence[str]) -> tuple[list[Finding], list[Gathered]]:
    axis = space.axes[space.index["arch"]]
    key_of = dict(zip(map(spell, axis.values), axis.keys, strict=True))
    single = sorted((key for key in axis.keys if len(names.arch_members(key)) == 1), key=names.arch_rank)

    def archs(finding: Finding) -> set[str]:
        return {key_of[spell(value)] for box in finding.fails_in for value in box.get("arch", axis.values)}

    inside = {*own, names.DEFAULT_ARCH} if own else set(axis.keys)
    rest = sorted(findings, key=lambda finding: inside.isdisjoint(archs(finding)))
    groups: list[tuple[list[Finding], str, str]] = []
    for family in dict.fromkeys(names.arch_rank(arch)[0] for arch in single):
        ranked = [arch for arch in single if names.arch_rank(arch)[0] == family]
        listed = [at for at, arch in enumerate(ranked) if arch in own]
        old = ranked[: listed[0] if listed else int(len(ranked) * _OLD_SHARE)]
        allowed = {*old} if listed else {*old, names.DEFAULT_ARCH}  # with no list, the compiler's default is an old one
        group = [finding for finding in rest if archs(finding) <= allowed and archs(finding) & set(old)]
        if len(group) >= _MANY:
            met = set().union(*map(archs, group))
            bound = ranked[max(at for at, arch in enumerate(ranked) if arch in met) + 1]
            or_default = " or arch == default" if names.DEFAULT_ARCH in met else ""
            groups.append((group, bound, f"arch < {bound}{or_default}"))
            rest = [finding for finding in rest if finding not in group]
    gathered = []
    for group, bound, exclude in groups:
        gathered.append(Gathered(bound, exclude, tuple(range(len(rest), len(rest) + len(group)))))
        rest += group
    return rest, gathered
