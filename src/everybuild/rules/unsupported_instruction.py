"""Inline PTX, AMD assembly or an AMD builtin is generated for a target that does not support it.

The real ptxas or clang is given a tiny probe of each statement, per toolkit and target, and its answer is cached. Only
code that a kernel reaches counts: an inline function that nobody calls, or one behind a constant condition, is never
assembled. `sm_90a` also makes plain `compute_90` code, which ptxas checks from 12.9 on. Guard the statement by what it
needs, such as `__CUDA_ARCH_FEAT_SM90_ALL`. Libraries in directories such as `third_party`, which may have thousands of
statements, are left to the compiler.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

from everybuild.buildsystems.conventions import VENDORED
from everybuild.model import Phase
from everybuild.outline import Assembly, Declaration, Outline, UnitSymbols, Use, note_at
from everybuild.preprocessor.arithmetic import ZERO
from everybuild.rules.context import Context, Suspect
from everybuild.space import Cond, unite
from everybuild.toolchains.kinds import classify
from everybuild.toolchains.preprocessors import Preprocessor
from everybuild.toolchains.probes import Assembler, Statement, assembler_of, complaints

KIND: Final = "unsupported-instruction"

_INTRINSIC = re.compile(r"__|cuda[A-Z]")
_UNKNOWN = re.compile(r"Unknown modifier|Not a name of any known instruction")
_STATEMENT = r'\basm\s*(?:volatile|__volatile__)?\s*\(\s*"([^"{}]*)"\s*((?::[^;]*)?)\)\s*;'


class _InstructionSite(NamedTuple):
    outline: Outline
    function: Declaration
    line: int
    gate: frozenset[str] | None


@dataclass
class _Rejection:
    site: _InstructionSite
    when: Cond
    """The configurations in which no unit has been found to reach it yet."""
    message: str
    subject: str


def suspects(context: Context) -> Iterator[Suspect]:
    rejections = [*_assembly(context), *_builtins(context)]
    yield from _reached(context, [replace(each) for each in rejections if each.site.gate is None], sure=True)
    yield from _reached(context, rejections, sure=False)


def _reached(context: Context, rejections: list[_Rejection], sure: bool) -> Iterator[Suspect]:
    """Yields the rejected statements that code reaches. It goes unit by unit, to follow each one's calls only once."""
    for view in context.views:
        for each in (each for each in rejections if each.when.satisfiable() and each.site.outline in view.parts):
            if (where := each.when & context.reach(view, surely=sure).of(each.site.function)).satisfiable():
                each.when &= ~where
                at = note_at(each.site.outline.file, each.site.line)
                yield Suspect(KIND, each.message, at, where, view.unit, each.subject, phase=Phase.ASSEMBLE, sure=sure)


def _device_functions(context: Context) -> Iterator[tuple[Outline, UnitSymbols, Declaration]]:
    for outline, view in context.first_views():
        if not VENDORED.search(outline.file.name or ""):
            functions = (declaration for declaration in outline.declarations if declaration.space != {"__host__"})
            yield from ((outline, view, function) for function in functions)


def _builtins(context: Context) -> Iterator[_Rejection]:
    for outline, view, function in _device_functions(context):
        for use in function.body.outer_uses:
            within = use.when & view.defined("__HIP_DEVICE_COMPILE__")
            if use.name.startswith("__builtin_amdgcn_") and within.satisfiable():
                question = f"__has_builtin({use.name})"
                answers = context.preprocessed.oracle.answers(question, within, view.passes.oracles, outline.file)
                if ZERO in answers:
                    site = _InstructionSite(outline, function, use.line, use.gate)
                    yield _Rejection(site, answers[ZERO], f"the target does not support {use.name}", use.name)


def _in_intrinsic(context: Context, view: UnitSymbols, use: Use) -> Iterator[Assembly]:
    """The assembly in a called intrinsic. A toolkit may declare it for every architecture, although few support it."""
    if use.arguments is None or use.form != "name" or not _INTRINSIC.match(use.name):
        return
    if (key := ("intrinsic", use.name, id(view.passes))) not in context.shared:
        pattern = re.compile(rf"{use.name}\s*\([^(){{}};]*\)\s*\{{[^{{}}]*?{_STATEMENT}")
        blocks = [] if view.own(use.name) else [(b, w) for b, w in view.foreign_blocks(use.name) if "asm" in b.words]
        matches = [([m for text in block.texts for m in pattern.findall(text)], when) for block, when in blocks]
        context.shared[key] = [(each[0], when) for each, when in matches if len(each) == 1]
    for (text, operands), when in context.shared[key]:
        constraints = tuple(re.findall(r'"([=+]?\w)"', operands))
        yield Assembly(use.line, use.when & when, text.replace("\\n", "\n").replace("\\t", " "), constraints, None)


def _assembly(context: Context) -> Iterator[_Rejection]:
    found: list[tuple[_InstructionSite, Assembly]] = []
    passes = {}
    for outline, view, function in _device_functions(context):
        # A block that one statement opens and another closes cannot be probed alone.
        whole = (a for a in function.body.assembly.values() if a.text.count("{") == a.text.count("}"))
        inline = [(assembly, assembly.gate) for assembly in whole if assembly.text.strip()]
        called = [(a, use.gate) for use in function.body.outer_uses for a in _in_intrinsic(context, view, use)]
        for assembly, gate in (*inline, *called):
            found.append((_InstructionSite(outline, function, assembly.line, gate), assembly))
            passes[id(view.passes)] = view.passes
    targets: dict[Assembler, Cond] = {}
    askers: dict[Assembler, Preprocessor] = {}
    for preprocessor, where in (one for each in passes.values() for one in each.each):
        if assembler := assembler_of(preprocessor):
            unite(targets, assembler, where)
            askers.setdefault(assembler, preprocessor)
    statements = [(assembly.text, assembly.constraints) for _, assembly in found]
    guards = [assembly.when for _, assembly in found]

    def ask(assembler: Assembler) -> dict[Statement, str]:
        met = [s for s, when in zip(statements, guards, strict=True) if (when & targets[assembler]).satisfiable()]
        return complaints(askers[assembler], assembler, met)

    with ThreadPoolExecutor(context.services.processes.jobs) as pool:
        answers = list(pool.map(ask, targets))
    said: defaultdict[Statement, list[tuple[str, Cond]]] = defaultdict(list)
    for answer, where in zip(answers, targets.values(), strict=True):
        for statement, text in answer.items():
            said[statement].append((text, where))
    for (site, assembly), statement in zip(found, statements, strict=True):
        # Any other error may be caused by the probe itself, unless another assembler accepts the same probe.
        accepted = any(not text for text, _ in said[statement])
        is_known = any(not _UNKNOWN.search(text) for text, _ in said[statement])
        rejected = [
            (text, both)
            for text, where in said[statement]
            if text
            and (accepted or "requires" in text or "not supported" in text or (is_known and _UNKNOWN.search(text)))
            if (both := where & assembly.when).satisfiable()
        ]
        if rejected:
            message = rejected[0][0]
            yield _Rejection(site, context.space.any(where for _, where in rejected), message, classify(message)[1])
