"""Measure and clear the cache."""

import math

from msgspec import Struct
from msgspec.structs import replace

from everybuild.store.cache import cache_home
from everybuild.store.upkeep import SHELVES, Upkeep, entries, size_limit


class Usage(Struct, frozen=True, kw_only=True):
    """The size of the cache and of its parts, in bytes."""

    schema: int = 1
    folder: str
    size: int
    limit: int | None
    parts: dict[str, int]
    removed: int | None = None


def cache_usage() -> Usage:
    home, limit, parts = cache_home(), size_limit(), dict.fromkeys(SHELVES, 0)
    for entry in entries(home):
        parts[entry.shelf] += entry.size
    bound = None if limit == math.inf else int(limit)
    return Usage(folder=str(home), size=sum(parts.values()), limit=bound, parts=parts)


def clear_cache() -> Usage:
    """Remove all entries but those that a running check may be using."""
    before = cache_usage().size
    if before:
        Upkeep(cache_home()).close(clearing=True)
    after = cache_usage()
    return replace(after, removed=max(before - after.size, 0))
