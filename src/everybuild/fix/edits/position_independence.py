"""Make a CMake library position independent, when its objects are linked into a shared library."""

from collections.abc import Iterator

from everybuild.buildsystems.cmake.syntax import commands_of
from everybuild.fix.faults import Fault
from everybuild.fix.records import Candidate, Edit

KINDS = ("other",)


def candidates(fault: Fault) -> Iterator[Candidate]:
    outputs = (stage.failure.output for stage in fault.failed_stages)
    if not (said := " ".join(output for output in outputs if "recompile with -fPIC" in output)):
        return
    for file in fault.context.project.build_files:
        for command in commands_of(file, fault.draft.text(file)):
            target = command.words[0] if command.name == "add_library" and command.words else ""
            if target and (f"/{target}.dir/" in said or f"lib{target}.a" in said):
                line = f"{command.indent}set_target_properties({target} PROPERTIES POSITION_INDEPENDENT_CODE ON)"
                edit = Edit.before(file, command.lines.stop, [line])
                yield Candidate(f"make {target} position independent, at {command}", (edit,))
