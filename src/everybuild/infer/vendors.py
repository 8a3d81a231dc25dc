"""Which vendors a project has code for, and which values of its options and macros belong to one of them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everybuild.buildsystems.conventions import OFF, VENDOR_FEATURES
from everybuild.buildsystems.gpu import vendors_in
from everybuild.buildsystems.texts import SOURCE, texts_of
from everybuild.infer.options import OptionTrials
from everybuild.project.enable_gpu import turns_on
from everybuild.space import TOOLKIT, Axis, Cond, Space
from everybuild.store.checkout import Checkout


class Tie(NamedTuple):
    """A value of an axis that makes sense only with one vendor's toolkits."""

    axis: str
    key: str
    vendor: str

    def broken(self, space: Space) -> Cond:
        at, others = space.index[self.axis], [n for n, key in enumerate(space.toolkits) if key.platform != self.vendor]
        return space.cells[at][space.axes[at].keys.index(self.key)] & space.among(TOOLKIT, others)


def vendors_used(checkout: Checkout) -> set[str]:
    used: set[str] = set()
    for name, text in texts_of(checkout, vendored=False):
        used |= vendors_in(name, text, VENDOR_FEATURES.keys() - used)
    return used


def is_offered(checkout: Checkout, vendor: str) -> bool:
    """Whether the build files speak of a vendor. The sources alone may have a branch for it that nothing can choose."""
    word = re.compile(rf"(?i)(?<![a-z])(?:{VENDOR_FEATURES[vendor]}|hipcc)(?![a-z])".encode())
    return any(word.search(text) for name, text in texts_of(checkout, vendored=False) if not SOURCE.search(name))


def option_ties(found: Sequence[OptionTrials], axes: Sequence[Axis]) -> Iterator[Tie]:
    """The values that turn on one vendor's code, and that the other vendor's default build does not have."""
    for own in found if len(found) > 1 else ():
        switched, offered = own.configures.switched[own.family], own.configures.offered
        for axis in (axis for axis in axes if axis.role == "option"):
            options = (other.options.get(axis.name) for other in found if other is not own)
            theirs = {option.values[0] for option in options if option}
            for key in (key for key in axis.keys if key not in theirs and not OFF.fullmatch(key)):
                takers = [
                    vendor for (vendor, name), option in offered.items() if name == axis.name and key in option.values
                ]
                if switched.get(axis.name) == key or turns_on(axis.name, key, own.family) or takers == [own.family]:
                    yield Tie(axis.name, key, own.family)
