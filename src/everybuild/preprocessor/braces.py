"""Count the braces in blocks of code."""

import re
from functools import lru_cache

from everybuild.preprocessor.scan import Block, SourceFile

_LITERAL = re.compile(r""""(?:[^"\\\n]++|\\.)*+"?|(?<!\w)'(?:[^'\\\n]++|\\.)*+'?""")


@lru_cache(1 << 14)  # each error of a failed compile asks again
def own_braces(block: Block) -> int:
    """The number of opening braces minus closing braces in a block, without its nested blocks."""
    code = _LITERAL.sub("", "\n".join(text for text in block.texts if not text.startswith("#")))
    return code.count("{") - code.count("}")


def lopsided(file: SourceFile) -> list[list[Block]]:
    """The conditionals whose branches leave different numbers of braces open."""
    net: dict[Block, int] = {}
    for block in reversed(file.blocks[1:]):  # inner ones first
        net[block] = own_braces(block) + sum(net[item[0]] for item in block.items if isinstance(item, list))

    def is_lopsided(group: list[Block]) -> bool:
        has_else = group[-1].guard is not None and group[-1].guard.kind == "else"
        return len({*map(net.get, group), *([] if has_else else [0])}) > 1

    return [block.siblings for block in file.blocks if block.siblings[:1] == [block] and is_lopsided(block.siblings)]
