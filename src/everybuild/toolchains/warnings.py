"""Which warnings about unused code a compile treats as errors."""

from everybuild.toolchains.preprocessors import Preprocessor

_GROUPS = {
    "variable": ("unused-variable", "unused", "all", "everything"),
    "alias": ("unused-local-typedef", "unused-local-typedefs", "unused", "all", "everything"),
    "function": ("unused-function", "unused", "all", "everything"),
    "parameter": ("unused-parameter", "extra", "everything"),
}
_NEVER_REFERENCED = ("177", "declared_but_not_referenced")


def fatal_if_unused(preprocessor: Preprocessor) -> frozenset[str]:
    """The sorts of declaration, as keys of `_GROUPS`, that fail the compile if they are unused."""
    front_ends = [stage.argv for stage in preprocessor.recipe.stages if stage.argv[0].endswith(("cicc", "cudafe++"))]
    if front_ends:  # these mark unused code in their output, so the host compiler does not warn about it
        words = " ".join(front_ends[0])
        suppressed = "suppress" in words and any(name in words for name in _NEVER_REFERENCED)
        silenced = suppressed or "--no_warnings" in words
        return frozenset(("variable", "function") if "--promote_warnings" in words and not silenced else ())
    flags = preprocessor.flags.bare
    return frozenset(sort for sort, groups in _GROUPS.items() if "-w" not in flags and _is_error(flags, groups))


def _is_error(flags: tuple[str, ...], groups: tuple[str, ...]) -> bool:
    enabled, fatal = False, "-Werror" in flags
    for group in groups:
        if f"-Wno-{group}" in flags or f"-Wno-error={group}" in flags:
            return False
        enabled |= f"-W{group}" in flags or f"-Werror={group}" in flags
        fatal |= f"-Werror={group}" in flags
    return enabled and fatal
