"""Ask the real assemblers whether they take an instruction. They are given only code that is made up here."""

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


class Assembler(NamedTuple):
    tool: str
    target: str


def assembler_of(preprocessor: Preprocessor) -> Assembler | None:
    """What assembles the code of a device pass. Some PTX is only embedded, and then nothing does."""
    stage, stages = preprocessor.stage, preprocessor.recipe.stages
    if not stage.device:
        return None
    if preprocessor.is_clang:
        return Assembler(preprocessor.places.expand(stage.argv[0]), value_of(stage.argv, "-target-cpu") or "")
    ptx = {os.path.basename(value_of(other.argv, "-o") or "") for other in stages if stage.text in other.needs}
    for other in stages:
        if other.argv[0].endswith("ptxas") and not ptx.isdisjoint(other.needs):
            target = re.search(r"-arch[= ](?:sm|compute)_(\w+)", " ".join(other.argv))
            tool = shutil.which(preprocessor.places.expand(other.argv[0]), path=preprocessor.env["PATH"])
            return Assembler(tool, f"sm_{target[1]}") if target and tool else None
    return None


def complaints(
    preprocessor: Preprocessor, assembler: Assembler, statements: Sequence[Statement]
) -> dict[Statement, str]:
    """What the assembler says of each statement: nothing, if it takes it."""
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


def _ask_ptxas(
    preprocessor: Preprocessor, assembler: Assembler, statements: Sequence[Statement]
) -> dict[Statement, str]:
    toolbox = preprocessor.toolbox

    def assemble(text: str) -> str:
        with toolbox.files.store.scratch() as folder:
            (folder / "probe.ptx").write_text(text, errors="replace")
            argv = [assembler.tool, f"-arch={assembler.target}", "-O0", "probe.ptx"]
            return toolbox.processes.run(argv, folder, env=preprocessor.env).text

    def newest() -> tuple[str, list[str]]:
        said = re.search(r"current version is '([\d.]+)'", assemble(".version 99.9\n"))
        return said[1] if said else "7.0", [assembler.tool]

    version = toolbox.files.fact(key_of(ptx_version=assembler.tool), str, newest)
    lines = [f".version {version}", f".target {assembler.target}", ".address_size 64"]
    lines += [
        f".visible .entry probe{number}() {{ {_ptx(*statement)} }}" for number, statement in enumerate(statements)
    ]
    return _blamed(assemble("\n".join(lines) + "\n"), statements, first_line=4)


def _ptx(text: str, constraints: Sequence[str]) -> str:
    types = [_REGISTERS.get(constraint.strip("=+&")) for constraint in constraints]
    operands = [f"%operand{number}" if type_ else _ANY_CONSTANT for number, type_ in enumerate(types)]

    def operand(found: re.Match[str]) -> str:
        return "%" if found[1] == "%" else "".join(operands[int(found[1]) :][:1])

    registers = "".join(f".reg .{type_} {name}; " for type_, name in zip(types, operands, strict=True) if type_)
    return registers + " ".join(re.sub(r"%(%|\d+)", operand, re.sub(r"//.*", "", text)).split())


def _ask_clang(
    preprocessor: Preprocessor, assembler: Assembler, statements: Sequence[Statement]
) -> dict[Statement, str]:
    """Mnemonics alone: the assembler tells an instruction that the target lacks from one that lacks its operands."""
    mnemonics = [re.findall(r"(?m)^\s*([a-z]\w+)(?![\w:])", text) for text, _ in statements]
    with preprocessor.toolbox.files.store.scratch() as folder:
        flat = [(name, statement) for names, statement in zip(mnemonics, statements, strict=True) for name in names]
        (folder / "probe.s").write_text("".join(f"{name}\n" for name, _ in flat))
        argv = [assembler.tool, "-cc1as", "-triple", "amdgcn-amd-amdhsa", "-target-cpu", assembler.target, "probe.s"]
        said = preprocessor.toolbox.processes.run([*argv, "-o", "out"], folder, env=preprocessor.env).stderr
    lacking = [m.at.line for m in read_messages(said) if m.at and "not supported on this GPU" in m.text]
    return {flat[line - 1][1]: f"{flat[line - 1][0]}: instruction not supported on this GPU" for line in lacking}


def _blamed(output: str, statements: Sequence[Statement], first_line: int) -> dict[Statement, str]:
    errors: dict[Statement, str] = {}
    for message in sorted(read_messages(output), key=lambda message: message.kind != "unsupported-instruction"):
        if message.at and 0 <= message.at.line - first_line < len(statements):
            errors.setdefault(statements[message.at.line - first_line], message.text)
    return errors
