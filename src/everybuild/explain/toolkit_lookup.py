"""Without a project: ask the toolkits' own headers and assemblers about the names in a log.

The headers are read as any project is, through a made-up source that includes them. A name from the log is looked up in
that reading. Only an instruction or a builtin, as one plain word, is put to a tool.
"""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from everybuild.diagnose.code import parameter_words, word_pattern
from everybuild.engine.session import Session, load_project
from everybuild.errors import Unavailable
from everybuild.model.explanation import LoggedError
from everybuild.model.kinds import FAULT_KINDS
from everybuild.outline import SymbolIndex, UnitSymbols
from everybuild.preprocessor.arithmetic import ZERO
from everybuild.preprocessor.providers import headers_declaring, qualifier_in
from everybuild.preprocessor.units import deep_work, preprocess
from everybuild.settings import FILE_NAME
from everybuild.space import ARCH, TOOLKIT, Cond, format_condition, names
from everybuild.toolchains.kinds import base_name
from everybuild.toolchains.libraries import package_of
from everybuild.toolchains.probes import assembler_of, complaints

KINDS = tuple(name for name, kind in FAULT_KINDS.items() if kind.toolkit_lookup)
"""The kinds of error that the toolkits alone can explain."""

_ENTRY_HEADERS = {
    "__NVCC__": ("cuda.h", "cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h", "cuda_fp4.h", "mma.h", "cuda_pipeline.h"),
    "__HIP__": ("hip/hip_runtime.h", "hip/hip_fp16.h", "hip/hip_bf16.h", "hip/hip_fp8.h", "hip/hip_bfloat16.h"),
}
_EVERYWHERE = {"always": "in all of the toolkits that were asked", "never": "in none of the toolkits that were asked"}
_OWNER = re.compile(r"""(?:class|struct|namespace|member of|' in) ["']?(?:struct )?(\w+)["']""")
_VENDORS_NAME = re.compile(r"(?i)__|cu|nv|hip|half|\w+\d$")
"""Any other word may be a mere parameter in a header, unless it is called."""
_REFUSAL = re.compile(r"not supported on|requires (?:\.target|PTX)|Not a name of any known")
"""An instruction without its operands is never right, so only these complaints count."""


class ToolkitAnswer(NamedTuple):
    """Where the toolkits would give an error, and why."""

    fails: Cond | None
    """None if the error does not depend on the configuration."""
    why: str


def write_probe(folder: Path) -> None:
    lines = [
        f"#if defined({compiler}) && __has_include(<{header}>)\n#include <{header}>\n#endif\n"
        for compiler, headers in _ENTRY_HEADERS.items()
        for header in headers
    ]
    (folder / "probe.cu").write_text("".join(lines))
    (folder / FILE_NAME).write_text('[matrix.macros]\n[build]\nsources = ["probe.cu"]\n')  # no macro is inferred


class ToolkitLookup:
    """Asks the toolkits' headers and assemblers about an error in a log."""

    def __init__(self, session: Session) -> None:
        self.session, self.space = session, session.matrix.space
        self.usable = session.matrix.usable

    @cached_property
    def _view(self) -> UnitSymbols:
        preprocessed = preprocess(self.session.services, load_project(self.session))
        for view in SymbolIndex(preprocessed).views.values():
            return view
        raise Unavailable(next((r.problem for r in preprocessed.unit_sources.values()), "no toolkit is available"))

    def answer(self, error: LoggedError) -> ToolkitAnswer | None:
        """Where the toolkits would give an error of one of `KINDS`. None if they have nothing to say of it."""
        askers = {"missing-include": self._header, "unsupported-instruction": self._instruction}
        with deep_work():
            return (askers | {"unsupported-arch": self._arch}).get(error.kind, self._name)(error)

    def missing_include(self, error: LoggedError) -> str:
        """The advice for a name that a standard or toolkit header declares, or nothing."""
        name = base_name(error.subject)
        if error.kind != "undeclared" or re.search(r"\b(?:class|struct) ", error.message):
            return ""
        paths = self._view.passes.paths[-1:]
        found = [
            h for path, _ in paths for h in headers_declaring(path.folders, qualifier_in(error.message, name), name)
        ]
        advice = "include that. Another header may have brought it in before"
        return f"<{found[0]}> declares {name}: {advice}" if found else ""

    def _exists(self, fact: str, where: Cond, is_the_fault: bool = False) -> ToolkitAnswer:
        condition = format_condition(self.space, where, self.usable)
        words = _EVERYWHERE.get(condition, f"when {condition}")
        return ToolkitAnswer((where if is_the_fault else ~where) & self.usable, f"{fact} {words}")

    def _in_device_code(self, where: Cond) -> Cond:
        """Where it holds in every device pass."""
        return ~self.space.sides(~where & self._view.passes.whole)[1]

    def _name(self, error: LoggedError) -> ToolkitAnswer | None:
        signature = error.subject + error.arguments
        if not error.subject or (error.kind == "no-matching-overload" and "(" not in signature):
            return None
        is_of_library = qualifier_in(error.message, base_name(signature)) in ("std", "thrust", "cub")
        if is_of_library or not (headers := list(self._declaring_headers(signature, error.message))):
            return None
        where = self._in_device_code(self.space.any(when for _, when in headers))
        if error.kind == "redefinition":
            return self._exists(
                f"a second {signature} clashes with the one that {headers[0][0]} has", where, is_the_fault=True
            )
        return self._exists(f"{headers[0][0]} declares {signature}", where)

    def _declaring_headers(self, signature: str, message: str) -> Iterator[tuple[str, Cond]]:
        """Each header that has the name as the message means it, and where it does.

        This goes by the text of the active blocks. An outline of one such header in every toolkit takes minutes.
        """
        view, name, owner = self._view, base_name(signature), _OWNER.search(message)
        if not name:
            return
        is_call = "(" in signature or not (owner or _VENDORS_NAME.match(name))
        pattern = re.compile(word_pattern(name).pattern + (r"\s*\(([^()]*)\)" if is_call else "()"))

        def is_alike(parameters: str) -> bool:
            as_many = parameters.count(",") == signature.count(",")
            return "(" not in signature or (as_many and parameter_words(signature) <= parameter_words(f"({parameters}"))

        for block, when in view.foreign_blocks("operator" if name.startswith("operator") else name):
            if (not owner or owner[1] in block.file.words) and any(
                map(is_alike, pattern.findall(" ".join(block.texts)))
            ):
                yield os.path.basename(block.file.path), when
        for change in view.changes(name) if not owner else ():
            if change.macro and change.file:
                yield os.path.basename(change.file.path), change.when

    def _header(self, error: LoggedError) -> ToolkitAnswer | None:
        header = error.subject
        if package := package_of(header, self.space.toolkits[0].platform):
            return ToolkitAnswer(
                None, f"{header} comes with {package}: install that, or add its directory to the flags"
            )
        if os.path.isabs(header) or ".." in header:
            return None
        found = self.space.any(
            when
            for preprocessor, when in self._view.passes.each
            for folder in preprocessor.start().folders
            if os.path.isfile(os.path.join(preprocessor.places.expand(folder), header))
        )
        return self._exists(f"{header} is there", self._in_device_code(found)) if found.satisfiable() else None

    def _instruction(self, error: LoggedError) -> ToolkitAnswer | None:
        name = error.subject
        if least := re.search(r"requires \.target (sm_\d+) or higher", error.message):
            ranks = enumerate(map(self.space.axes[ARCH].ranks, self.space.axes[ARCH].keys))
            high = [at for at, own in ranks if own and min(own) >= names.arch_rank(least[1])]
            return self._exists(f"by its own word, ptxas takes {name or 'it'}", self.space.among(ARCH, high))
        if re.fullmatch(r"__builtin_amdgcn_[a-z0-9_]+", name):
            view, question = self._view, f"__has_builtin({name})"
            oracle, passes = view.symbol_index.preprocessed.oracle, view.passes
            answers = oracle.answers(question, passes.whole, passes.oracles, view.unit_source.own_files[0])
            return self._exists(f"clang has {name}", self._in_device_code(~answers.get(ZERO, self.space.false)))
        if not re.fullmatch(r"[a-z][a-z0-9_]*(?:(?:\.|::)[a-z0-9_]+)*", name):
            return None
        asked = [(assembler, p, when) for p, when in self._view.passes.each if (assembler := assembler_of(p))]
        statement = (f"{name};", ())
        with ThreadPoolExecutor(self.session.services.processes.jobs) as pool:
            said = pool.map(lambda one: complaints(one[1], one[0], [statement])[statement], asked)
            lacking = [when for (_, _, when), text in zip(asked, said, strict=True) if _REFUSAL.search(text)]
        return self._exists(f"ptxas takes {name}", self._in_device_code(~self.space.any(lacking))) if lacking else None

    def _arch(self, error: LoggedError) -> ToolkitAnswer | None:
        if not error.arch:
            return None
        keys, toolbox = self.space.toolkits, self.session.services.toolbox
        at_hand = self.space.values_in(self.usable, TOOLKIT)
        knowing = [at for at in at_hand if toolbox.toolchain(keys[at]).supports(error.arch)]
        return self._exists(f"{error.arch} is known", self.space.among(TOOLKIT, knowing))
