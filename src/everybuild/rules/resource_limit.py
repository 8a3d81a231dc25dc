"""A kernel's static shared arrays, or its parameters, are too large in some configurations.

Sizes are worked out if they are made of plain integer constants. The real ptxas says how much shared memory each
toolkit allows. Parameters may take 4,096 bytes, or 32,764 from CUDA 12.1 and sm_70 on. Reduce the size, use dynamic
shared memory, or pass a pointer.
"""

from collections.abc import Iterator
from typing import Final

from everybuild.model import Phase
from everybuild.outline import Declaration, Outline, UnitSymbols, note_at
from everybuild.outline.constants import Constants
from everybuild.rules.context import Context, Suspect
from everybuild.rules.instances import instances_of
from everybuild.space import Cond
from everybuild.toolchains.probes import assembler_of, complaints, using_shared_memory

KIND: Final = "resource-limit"
_SHARED_EVERYWHERE, _SHARED_ON_AMD = 48 << 10, 64 << 10
_PARAMETERS, _MORE_PARAMETERS = 4096, 32764
_HAS_MORE = "__CUDA_ARCH__ >= 700 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201"


def suspects(context: Context) -> Iterator[Suspect]:
    for outline, views in context.viewers.items():
        for kernel in {d.body: d for d in outline.declarations if d.is_kernel and d.defines}.values():
            yield from _of_shared_memory(context, outline, views, kernel)
            if not kernel.is_template:
                yield from _of_parameters(outline, views[0], kernel)


def _of_shared_memory(
    context: Context, outline: Outline, views: list[UnitSymbols], kernel: Declaration
) -> Iterator[Suspect]:
    used = {use.name for use in kernel.body.uses.values()}
    arrays = [each for each in kernel.body.expressions if each.role == "shared" and each.name in used]
    for instance in instances_of(context, views, kernel) if arrays else ():
        view, totals = instance.constants.view, {0: instance.when}
        for array in arrays:
            sizes = instance.constants.least_size([tuple(word for word in array.words if word != array.name)])
            totals = _added(totals, {size: when & array.when for size, when in sizes.items()})
        for total, when in (item for item in totals.items() if item[0] > _SHARED_EVERYWHERE):
            message = f"{kernel.name} uses too much shared memory: {total:,} bytes"
            at = note_at(outline.file, kernel.line)
            related = (note_at(outline.file, arrays[0].line, "shared memory"), *instance.related)
            on_amd = when & view.defined("__HIP_DEVICE_COMPILE__") if total > _SHARED_ON_AMD else view.space.false
            # Arrays in different blocks may lie in branches that a constant leaves out.
            is_plain = (
                len({local.block for local in kernel.body.locals.values() if "__shared__" in local.specifiers}) == 1
            )
            for where, sure in ((_refused(view, total, when), instance.sure and is_plain), (on_amd, False)):
                yield Suspect(KIND, message, at, where, view.unit, kernel.name, related, Phase.ASSEMBLE, sure)


def _added(totals: dict[int, Cond], sizes: dict[int, Cond]) -> dict[int, Cond]:
    """Where a size is not known, it counts as nothing."""
    added: dict[int, Cond] = {}
    for total, rest in totals.items():
        for size, when in (*sizes.items(), (0, rest)):
            if (both := rest & when).satisfiable():
                added[total + size], rest = added.get(total + size, both) | both, rest & ~when
    return added


def _refused(view: UnitSymbols, size: int, within: Cond) -> Cond:
    statement, refused = using_shared_memory(size), view.space.false
    for preprocessor, where in view.passes.each:
        if (where & within).satisfiable() and not preprocessor.is_clang and (assembler := assembler_of(preprocessor)):
            said = complaints(preprocessor, assembler, [statement])[statement]
            refused |= where & within if "shared" in said else view.space.false
    return refused


def _of_parameters(outline: Outline, view: UnitSymbols, kernel: Declaration) -> Iterator[Suspect]:
    types = [words for words in kernel.parameters if {"*", "&", "[", "<"}.isdisjoint(words)]
    if not any(view.own(word) for words in types for word in words):  # only a class can be that large
        return
    constants, space = Constants(view, kernel), view.space
    for size, when in (item for item in constants.least_size(types).items() if item[0] > _PARAMETERS):
        limits = constants.values(_HAS_MORE.split())
        where = when & kernel.sure & view.defined("__NVCC__")
        where &= space.any(limits.values()) if size > _MORE_PARAMETERS else limits.get(0, space.false)
        message = f"the parameters of {kernel.name} take too much space: at least {size:,} bytes"
        yield Suspect(KIND, message, note_at(outline.file, kernel.line), where, view.unit, kernel.name)
