"""The flags that a release of PyTorch gives to extensions. They are read from its code, which runs with no other."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

from everybuild.toolchains.supply import EXTENSION_SUPPORT


class TorchFlags(NamedTuple):
    """What torch adds by itself."""

    std: str
    for_nvcc: tuple[str, ...]


@cache
def flags_of(torch: Path) -> TorchFlags:
    text = (torch / EXTENSION_SUPPORT).read_text(errors="replace")
    standards = Counter(re.findall(r"""['"][^'"\n]*?(c\+\+\d\d)['"]""", text)).most_common(1)
    common = "".join(re.findall(r"(?ms)^COMMON_NVCC_FLAGS = \[(.*?)\]", text))
    return TorchFlags(standards[0][0] if standards else "", tuple(re.findall(r"""['"](-[^'"]+)['"]""", common)))
