"""Inline PTX, AMD assembly or an AMD builtin is generated for a target that lacks it.

The real ptxas or clang is given a tiny probe of each statement, per toolkit and target, and its answer is kept. Only
code that a kernel reaches counts: an inline function that nobody calls, or one behind a constant condition, is never
assembled. `sm_90a` also makes plain `compute_90` code, which ptxas checks from 12.9 on. Guard the statement by what it
needs, such as `__CUDA_ARCH_FEAT_SM90_ALL`. Libraries in folders such as `third_party`, which may hold thousands of
statements, are left to the compiler.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from everybuild.infer.files import VENDORED
from everybuild.model import Phase
from everybuild.outline import Assembly, Declaration, Outline, UnitSymbols, Use
from everybuild.preprocessor.arithmetic import ZERO
from everybuild.rules.context import Context, Suspect, note_at
from everybuild.space import Cond, unite
from everybuild.toolchains.kinds import classify
from everybuild.toolchains.preprocessors import Preprocessor
from everybuild.toolchains.probes import Assembler, Statement, assembler_of, complaints

KIND = "unsupported-instruction"

_INTRINSIC = re.compile(r"__|cuda[A-Z]")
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
    """Where no unit has yet been seen to reach it."""
    message: str
    subject: str


def suspects(context: Context) -> Iterator[Suspect]:
    rejections = [_Rejection(*found) for found in (*_assembly(context), *_builtins(context))]
    yield from _reached(context, [replace(each) for each in rejections if each.site.gate is None], sure=True)
    yield from _reached(context, rejections, sure=False)


def _reached(context: Context, rejections: list[_Rejection], sure: bool) -> Iterator[Suspect]:
    """Unit by unit, so that each one's calls are followed once."""
    for view in context.views:
        for each in (each for each in rejections if each.when.satisfiable() and each.site.outline in view.parts):
            if (where := each.when & context.reach(view, sure).of(each.site.function)).satisfiable():
                each.when &= ~where
                at = note_at(each.site.outline.file, each.site.line)
                yield Suspect(
                    "unsupported-instruction",
                    each.message,
                    at,
                    where,
                    view.unit,
                    each.subject,
                    (),
                    Phase.ASSEMBLE,
                    sure,
                )


def _device_functions(context: Context) -> Iterator[tuple[Outline, UnitSymbols, Declaration]]:
    for outline, view in context.first_views():
        if not VENDORED.search(outline.file.name or ""):
            functions = (declaration for declaration in outline.declarations if declaration.space != {"__host__"})
            yield from ((outline, view, function) for function in functions)


def _builtins(context: Context) -> Iterator[tuple[_InstructionSite, Cond, str, str]]:
    for outline, view, function in _device_functions(context):
        for use in function.body.outer_uses:
            within = use.when & view.defined("__HIP_DEVICE_COMPILE__")
            if use.name.startswith("__builtin_amdgcn_") and within.satisfiable():
                question = f"__has_builtin({use.name})"
                answers = context.preprocessed.oracle.answers(question, within, view.passes.oracles, outline.file)
                if ZERO in answers:
                    site = _InstructionSite(outline, function, use.line, use.gate)
                    yield site, answers[ZERO], f"the target lacks {use.name}", use.name


def _in_intrinsic(context: Context, view: UnitSymbols, use: Use) -> list[Assembly]:
    """A toolkit may declare an intrinsic for every architecture, and define it as one instruction that few have."""
    key = ("intrinsic", use.name, id(view.passes))
    if key not in context.shared:
        pattern = re.compile(rf"{use.name}\s*\([^(){{}};]*\)\s*\{{[^{{}}]*?{_STATEMENT}")
        blocks = view.foreign_blocks(use.name) if _INTRINSIC.match(use.name) and not view.own(use.name) else ()
        matches = [
            ([m for text in block.texts for m in pattern.findall(text)], when)
            for block, when in blocks
            if "asm" in block.words
        ]
        context.shared[key] = [(each[0], when) for each, when in matches if len(each) == 1]
    return [
        Assembly(
            use.line,
            use.when & when,
            text.replace("\\n", "\n").replace("\\t", " "),
            tuple(re.findall(r'"([=+]?\w)"', operands)),
            None,
        )
        for (text, operands), when in cast("list[tuple[tuple[str, str], Cond]]", context.shared[key])
    ]


def _assembly(context: Context) -> Iterator[tuple[_InstructionSite, Cond, str, str]]:
    found: list[tuple[_InstructionSite, Assembly]] = []
    passes = {}
    for outline, view, function in _device_functions(context):
        for assembly in function.body.assembly.values():
            # A block that one statement opens and another closes cannot be probed alone.
            if assembly.text.strip() and assembly.text.count("{") == assembly.text.count("}"):
                found.append((_InstructionSite(outline, function, assembly.line, assembly.gate), assembly))
                passes[id(view.passes)] = view.passes
        for use in function.body.outer_uses:
            for assembly in (
                _in_intrinsic(context, view, use) if use.arguments is not None and use.form == "name" else ()
            ):
                found.append((_InstructionSite(outline, function, use.line, use.gate), assembly))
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
        # Any other complaint may be the probe's fault, unless another assembler takes the same probe.
        taken = any(not text for text, _ in said[statement])
        rejected = [
            (text, both)
            for text, where in said[statement]
            if text and (taken or "requires" in text or "not supported" in text)
            if (both := where & assembly.when).satisfiable()
        ]
        if rejected:
            yield site, context.space.any(where for _, where in rejected), rejected[0][0], classify(rejected[0][0])[1]
