"""Which vendors a project has code for, and which values of its options and macros belong to one of them."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from everybuild.buildsystems.backend import Configured
from everybuild.buildsystems.conventions import OFF, VENDOR_FEATURES
from everybuild.buildsystems.gpu import vendors_in
from everybuild.buildsystems.texts import SOURCE, texts_of
from everybuild.infer.options import OptionTrials
from everybuild.project.enable_gpu import turns_on
from everybuild.space import TOOLKIT, Axis, Cond, Space
from everybuild.store.checkout import Checkout
from everybuild.toolchains.libraries import LIBRARIES

_GPU_LIBRARY = re.compile(
    rf"(?:-l|.*/lib)({'|'.join(library.linked_as for library in LIBRARIES.values())})(?:_static)?(?:\.a|\.so[.\d]*)?"
)


class Tie(NamedTuple):
    """A value of an axis that makes sense only with one vendor's toolkits."""

    axis: str
    key: str
    vendor: str

    def broken(self, space: Space) -> Cond:
        at, others = space.index[self.axis], [n for n, key in enumerate(space.toolkits) if key.platform != self.vendor]
        return space.cells[at][space.axes[at].keys.index(self.key)] & space.among(TOOLKIT, others)

    @property
    def why(self) -> str:
        return f"that value is for {self.vendor}"


class Need(NamedTuple):
    """A value of an option that links a GPU library, and so makes sense only with the back end turned on."""

    axis: str
    key: str
    library: str
    back_end: str

    def broken(self, space: Space) -> Cond:
        at, switch = space.index[self.axis], space.index[self.back_end]
        off = space.among(switch, [n for n, key in enumerate(space.axes[switch].keys) if OFF.fullmatch(key)])
        return space.cells[at][space.axes[at].keys.index(self.key)] & off

    @property
    def why(self) -> str:
        return f"that value links {self.library}, which is of no use without the GPU back end"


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


def option_needs(found: Sequence[OptionTrials], axes: Sequence[Axis]) -> Iterator[Need]:
    """Only if one option turns on the back end for all vendors, so that nothing else gives GPU code."""
    keys = {axis.name: axis.keys for axis in axes if axis.role == "option"}
    switches = {
        name
        for own in found
        for name, value in own.configures.switched[own.family].items()
        if name in keys and not OFF.fullmatch(value)
    }
    for own, back_end in product(found, switches if len(switches) == 1 else ()):
        for trial in own.kept():
            name, before, after = trial.option.name, own.configures.ask(trial.start), own.configures.ask(trial.request)
            is_on = name != back_end and trial.value in keys.get(name, ()) and not OFF.fullmatch(trial.value)
            if is_on and trial.option.values[0] != trial.value and (gained := _linked(after) - _linked(before)):
                yield Need(name, trial.value, min(gained), back_end)


def _linked(configured: Configured) -> set[str]:
    """The GPU libraries that the build links."""
    links = {edge.argv for edge in configured.edges if not edge.source}
    return {found[1] for argv in links for word in argv if (found := _GPU_LIBRARY.fullmatch(word))}
