"""Risks that make none of the checked configurations fail. They never change the exit code.

- `kernel-in-header`: a kernel that is not a template is in a header's unnamed namespace. Some toolkits still make it a
  global symbol, and a user's link then fails on duplicates.
- `kernel-signature`: a kernel has different parameters in the host pass and a device pass, or a parameter's type has
  a different definition or layout. It builds, and then the launch fails or the kernel misreads its arguments. Keep
  `__CUDA_ARCH__` out of everything that a kernel's signature names.
- `version-macro`: a version macro is compared where no header has defined it, so it counts as 0.
- `dead-branch`: no configuration compiles a branch that tests the architecture or the toolkit, so nothing checks it.
- `fails-to-load`: a shared library links with a symbol undefined; see `undefined-symbol`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from everybuild.model import Location
from everybuild.model.report import Hazard
from everybuild.outline.agreement import PassComparison
from everybuild.outline.records import UNNAMED
from everybuild.preprocessor.scan import WORD
from everybuild.rules.context import Context
from everybuild.space import format_condition

_VERSIONS = {
    r"CUDA_VERSION|CUDART_VERSION|(CUB|THRUST|CCCL)_\w*VERSION|CUBLAS_VER\w+|CUDNN_\w+|NCCL_VERSION_CODE": "__NVCC__",
    r"HIP_VERSION\w*|ROCM_VERSION\w*": "__HIP__",
}
_OF_THE_MATRIX = re.compile(r"__CUDA_ARCH__|CUDA(RT)?_VERSION|__CUDACC_VER_\w+")
_OTHER_PLATFORM = re.compile("HIP|ROCM|MUSA|MSC")


def hazards(context: Context) -> list[Hazard]:
    found = [*context.hazards, *_kernels_in_headers(context), *_version_macros(context), *_dead_branches(context)]
    with suppress(RecursionError, MemoryError):  # types that nest too deep, or conditions that grow too large
        found += _kernel_signatures(context)
    return sorted(dict.fromkeys(found), key=lambda h: (h.kind == "dead-branch", h.location.file, h.location.line))


def _kernels_in_headers(context: Context) -> Iterator[Hazard]:
    for outline, view in context.first_views():
        if outline.file in view.indexes[0].files:
            continue
        kernels = [d for d in outline.declarations if "__global__" in d.specifiers and d.defines and not d.is_template]
        for placed in view.placed(outline, kernels):
            kernel = placed.declaration
            if UNNAMED in placed.names and kernel.specifiers.isdisjoint(("static", "inline")):
                message = f"the kernel {kernel.name} in a header's unnamed namespace may link twice: make it a template"
                yield Hazard("kernel-in-header", message, Location(outline.file.name or "", kernel.line))


def _kernel_signatures(context: Context) -> Iterator[Hazard]:
    comparison = lru_cache(1)(PassComparison.of_view)
    for outline, view in context.first_views():
        kernels = [d for d in reversed(outline.declarations) if d.is_kernel and view.passes.count > 1]
        for kernel in {(d.scope.names, d.name): d for d in kernels}.values():
            if (where := comparison(view).of_signature(kernel) & context.space.universe).satisfiable():
                message = f"the host and device passes disagree on the parameters of the kernel {kernel.name}"
                message += f" when {format_condition(context.space, where)}" if where != context.space.universe else ""
                yield Hazard("kernel-signature", message, Location(outline.file.name or "", kernel.line))


def _version_macros(context: Context) -> Iterator[Hazard]:
    for index, view in context.indexes():
        for branch, name, when in index.summary.undefined:
            vendor = next((macro for pattern, macro in _VERSIONS.items() if re.fullmatch(pattern, name)), None)
            unset = when & view.defined(vendor or "") & ~view.opaque
            # An old release of a library is usually recognised by its missing version macro.
            old_release = not name.startswith(("CUDA", "HIP", "ROCM")) and any(c.macro for c in view.changes(name))
            # A test for another platform usually has the same purpose as `defined(name)`.
            asks = rf"defined\W*(?:{name}|\w*(?:HIP|ROCM|CUDA_?CC))"
            if unset.satisfiable() and not old_release and branch.guard and not re.search(asks, branch.guard.text):
                message = f"{name} is compared where no header has defined it, so it counts as 0: include its header"
                yield Hazard("version-macro", message, Location(branch.file.name or "", branch.guard.line))


def _dead_branches(context: Context) -> Iterator[Hazard]:
    entered = {block: None for outline, views in context.viewers.items() for block in views[0].blocks(outline.file)}
    for block in entered:
        for group in (item for item in block.items if isinstance(item, list)):
            tests = {word for branch in group if branch.guard for word in WORD.findall(branch.guard.text)}
            if any(map(_OF_THE_MATRIX.fullmatch, tests)) and not any(map(_OTHER_PLATFORM.search, tests)):
                for branch in group:
                    if branch not in entered and branch.guard and any(text[0] != "#" for text in branch.texts):
                        at = Location(block.file.name or "", branch.guard.line)
                        yield Hazard("dead-branch", "no configuration compiles this branch", at)
