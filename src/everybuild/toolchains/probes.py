"""Ask the real assemblers whether they accept an instruction. They are given only small generated files."""

import os
import re
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from everybuild.store import key_of
from everybuild.toolchains.flags import value_of
from everybuild.toolchains.messages import read_messages
from everybuild.toolchains.preprocessors import Preprocessor

_REGISTERS = {"c": "b8", "h": "b16", "r": "b32", "l": "b64", "q": "b128", "f": "f32", "d": "f64"}
_ANY_CONSTANT = "16"
_MAX_ROUNDS = 40

Statement = tuple[str, tuple[str, ...]]
"""Inline assembly: its text and its operands' constraints."""
_Errors = dict[Statement, str]


class Assembler(NamedTuple):
    """An assembler program and the architecture that it assembles for."""

    tool: str
    target: str


def assembler_of(preprocessor: Preprocessor) -> Assembler | None:
    """The assembler of a device pass. None if the PTX is only embedded, or is made by clang."""
    stage, stages = preprocessor.stage, preprocessor.recipe.stages
    if not stage.device:
        return None
    if preprocessor.is_clang:
        if not (cpu := value_of(stage.argv, "-target-cpu") or "").startswith("sm_"):
            return Assembler(preprocessor.places.expand(stage.argv[0]), cpu)
        return None
    ptx = {os.path.basename(value_of(other.argv, "-o") or "") for other in stages if stage.text in other.needs}
    for other in stages:
        if other.argv[0].endswith("ptxas") and not ptx.isdisjoint(other.needs):
            target = re.search(r"-arch[= ](?:sm|compute)_(\w+)", " ".join(other.argv))
            tool = shutil.which(preprocessor.places.expand(other.argv[0]), path=preprocessor.env["PATH"])
            return Assembler(tool, f"sm_{target[1]}") if target and tool else None
    return None


def complaints(preprocessor: Preprocessor, assembler: Assembler, statements: Sequence[Statement]) -> _Errors:
    """The assembler's error for each statement; empty if it accepts the statement."""
    toolbox = preprocessor.toolbox
    key = key_of(assembler=assembler, stamp=toolbox.identities.stamp([assembler.tool], preprocessor.env))
    known = toolbox.files.store.get("facts", key, dict[str, str]) or {}
    left = [statement for statement in dict.fromkeys(statements) if repr(statement) not in known]
    asked = bool(left)
    for _ in range(_MAX_ROUNDS):  # a syntax error hides the statements after it
        errors = (_ask_clang if preprocessor.is_clang else _ask_ptxas)(preprocessor, assembler, left) if left else {}
        known |= {repr(statement): errors.get(statement, "") for statement in (errors or left)}
        if not (left := [statement for statement in left if repr(statement) not in known]):
            break
    if asked:
        toolbox.files.store.put("facts", key, known)
    return {statement: known.get(repr(statement), "") for statement in statements}


def _ask_ptxas(preprocessor: Preprocessor, assembler: Assembler, statements: Sequence[Statement]) -> _Errors:
    toolbox = preprocessor.toolbox

    def assemble(text: str) -> str:
        with toolbox.files.store.scratch() as scratch:
            (scratch / "probe.ptx").write_text(text, errors="replace")
            argv = [assembler.tool, f"-arch={assembler.target}", "-O0", "probe.ptx"]
            return toolbox.processes.run(argv, scratch, env=preprocessor.env).text

    def newest() -> tuple[str, list[str]]:
        found = re.search(r"current version is '([\d.]+)'", assemble(".version 99.9\n"))
        return found[1] if found else "7.0", [assembler.tool]

    version = toolbox.files.fact(key_of(ptx_version=assembler.tool), str, newest)
    head = [f".version {version}", f".target {assembler.target}", ".address_size 64"]
    entries = [f".visible .entry probe{at}() {{ {_ptx(*statement)} }}" for at, statement in enumerate(statements)]
    by_line, output = dict(enumerate(statements, len(head) + 1)), assemble("\n".join([*head, *entries, ""]))
    errors: _Errors = {}
    for message in sorted(read_messages(output), key=lambda message: message.kind != "unsupported-instruction"):
        if message.at and message.at.line in by_line:
            errors.setdefault(by_line[message.at.line], message.text)
        elif entry := re.fullmatch(r"probe(\d+)", message.subject):
            errors.setdefault(statements[int(entry[1])], message.text)
    return errors


def using_shared_memory(size: int) -> Statement:
    return f".shared .b8 tile[{size}]; st.volatile.shared.b8 [tile], 0;", ()


def _ptx(text: str, constraints: Sequence[str]) -> str:
    types = [_REGISTERS.get(constraint.strip("=+&")) for constraint in constraints]
    operands = [f"%operand{number}" if type_ else _ANY_CONSTANT for number, type_ in enumerate(types)]

    def operand(found: re.Match[str]) -> str:
        return "%" if found[1] == "%" else "".join(operands[int(found[1]) :][:1])

    registers = "".join(f".reg .{type_} {name}; " for type_, name in zip(types, operands, strict=True) if type_)
    return registers + " ".join(re.sub(r"%(%|\d+)", operand, re.sub(r"//.*", "", text)).split())


def _ask_clang(preprocessor: Preprocessor, assembler: Assembler, statements: Sequence[Statement]) -> _Errors:
    """Try the mnemonics alone: an unsupported instruction gives a different error than missing operands."""
    mnemonics = [re.findall(r"(?m)^\s*([a-z]\w+)(?![\w:])", text) for text, _ in statements]
    with preprocessor.toolbox.files.store.scratch() as scratch:
        flat = [(name, statement) for names, statement in zip(mnemonics, statements, strict=True) for name in names]
        (scratch / "probe.s").write_text("".join(f"{name}\n" for name, _ in flat))
        argv = [assembler.tool, "-cc1as", "-triple", "amdgcn-amd-amdhsa", "-target-cpu", assembler.target, "probe.s"]
        output = preprocessor.toolbox.processes.run([*argv, "-o", "out"], scratch, env=preprocessor.env).stderr
    unsupported = [m.at.line for m in read_messages(output) if m.at and "not supported on this GPU" in m.text]
    return {flat[line - 1][1]: f"{flat[line - 1][0]}: instruction not supported on this GPU" for line in unsupported}
