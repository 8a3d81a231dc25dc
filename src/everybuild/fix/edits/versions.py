"""Make the build files ask for an architecture or an option of nvcc only from the toolkits that have it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everybuild.buildsystems.cmake.syntax import commands_of
from everybuild.fix.faults import Fault
from everybuild.fix.records import Candidate, Edit, EditRank
from everybuild.space import TOOLKIT, ToolchainId, names

KINDS = ("unsupported-arch", "other")
_VERSION_TEST = re.compile(r"""(?i)((?:cuda|nvcc)\w*\}?"?\s+VERSION_GREATER)(?:_EQUAL)?(\s+"?)[\d.]+""")
_OPENS, _CLOSES = re.compile(r"(?i)\s*(?:else)?if\s*\("), re.compile(r"(?i)\s*endif\b")
_GENCODE = r"""(?:-gencode|--generate-code)[= ;]+\\?"?arch=compute_(?:{0})\b[^\s;)]*?(?:\\"|(?=["\s;)]|$))[ ;]?"""
_FIND_CUDA = re.compile(r"(?i:find_package)\s*\(\s*CUDA\b")
_ASKING_NVCC = (
    "# CMake does not know the compiler's version before CUDA is enabled.",
    "find_program(NVCC_PROGRAM NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc PATHS $ENV{CUDA_PATH}/bin)",
    "execute_process(COMMAND ${NVCC_PROGRAM} --version OUTPUT_VARIABLE NVCC_BANNER)",
)
_Choice = tuple[tuple[Edit, ...], EditRank]


class _Branch(NamedTuple):
    """The list of architectures for the toolkits from one major version on."""

    major: int
    lowest: int
    lines: list[str]


def candidates(fault: Fault) -> Iterator[Candidate]:
    edit, at = fault.migration.edit if fault.migration else "", fault.finding.location
    places = [(at.file, at.line), *((note.file, note.line) for note in fault.finding.related)]
    space, build_files = fault.space, fault.context.project.build_files
    failing = sorted(space.toolkits[at] for at in space.values_in(fault.fails, TOOLKIT))
    for file, line in dict.fromkeys(place for place in places if place[0] in build_files):
        if edit == "architecture-list":
            yield from _without_dropped(fault, file, line, failing)
        else:
            yield from _raised(fault, file, line, failing[-1])
            yield from _if_known(fault, file, line)


def _raised(fault: Fault, file: str, line: int, last_failing: ToolchainId) -> Iterator[Candidate]:
    later = [
        key for key in sorted(fault.space.toolkits) if key.platform == "cuda" and key.version > last_failing.version
    ]
    if not later:
        return
    version, nested = later[0].release, 0
    review = (f"{version} is the oldest toolkit that was seen to build; one after {last_failing.release} may do too",)
    for number in range(line - 1, 0, -1):
        text = fault.draft.line(file, number)
        if not nested and _OPENS.match(text) and _VERSION_TEST.search(text):
            edit = Edit.of_line(file, number, _VERSION_TEST.sub(rf"\1_EQUAL\g<2>{version}", text, count=1))
            yield Candidate(f"test for CUDA {version} at {file}:{number}", (edit,), EditRank.CORRECTS, review, True)
        nested = max(nested + bool(_CLOSES.match(text)) - bool(re.match(r"(?i)\s*if\s*\(", text)), 0)


def _if_known(fault: Fault, file: str, line: int) -> Iterator[Candidate]:
    """In a makefile, nvcc is asked whether it knows the architecture."""
    found = re.fullmatch(r"(?:compute|sm)_(\d+)", fault.finding.subject)
    if not found or file.endswith((".cmake", "CMakeLists.txt")) or not (lines := _continued_at(fault, file, line)):
        return
    old = [fault.draft.line(file, number) for number in lines]
    rest = re.sub(_GENCODE.format(found[1]), "", "\n".join(old))
    if old[0].startswith("\t") or rest.split("\n") == old:
        return
    otherwise = () if re.fullmatch(r"\s*\w+\s*\+=\s*(?:#.*)?", rest) else ("else", *rest.split("\n"))
    for nvcc in _spellings_of_nvcc(fault, file):
        test = f"ifneq ($(shell {nvcc} --list-gpu-arch | grep -x compute_{found[1]}),)"
        edit = Edit(file, lines.start, lines.stop, (test, *old, *otherwise, "endif"))
        review = (f"with an older nvcc, nothing is built for sm_{found[1]}",)
        yield Candidate(
            f"build for sm_{found[1]} only if nvcc knows it, at {file}:{lines.start}", (edit,), review=review
        )


def _spellings_of_nvcc(fault: Fault, file: str) -> list[str]:
    found = re.findall(r"\$[({]NVCC[)}]|\S*\bnvcc\b", fault.draft.text(file))
    return list(dict.fromkeys(each.rpartition("=")[2] for each in sorted(found, key=lambda each: each[0] != "$")))


def _without_dropped(fault: Fault, file: str, line: int, failing: Sequence[ToolchainId]) -> Iterator[Candidate]:
    """The old list stays for the old toolkits."""
    is_cmake = file.endswith((".cmake", "CMakeLists.txt"))
    lines = _command_at(fault, file, line) if is_cmake else _continued_at(fault, file, line)
    old = [fault.draft.line(file, number) for number in lines]
    branches: list[_Branch] = []
    for toolkit in failing if old else ():
        supported = fault.context.services.toolbox.installation(toolkit).archs
        lowest = int(names.number(min(supported, key=names.arch_rank)))
        if (new := _for_newer(old, lowest)) != (branches[0].lines if branches else old):
            branches.insert(0, _Branch(toolkit.version[0], lowest, new))
    if not branches:
        return
    review = tuple(f"with CUDA {b.major} and newer, nothing is built for GPUs below sm_{b.lowest}" for b in branches)
    left_out = " and ".join(f"below sm_{b.lowest} out with CUDA {b.major} and newer" for b in reversed(branches))
    for edits, rank in (_cmake_choices if is_cmake else _makefile_choices)(fault, file, lines, old, branches):
        yield Candidate(f"leave the architectures {left_out}, at {file}:{lines.start}", edits, rank, review)


def _makefile_choices(
    fault: Fault, file: str, lines: range, old: Sequence[str], branches: Sequence[_Branch]
) -> Iterator[_Choice]:
    for nvcc in _spellings_of_nvcc(fault, file):
        text: list[str] = []
        for major, _, new in branches:
            later = "|".join(str(each) for each in range(major, major + 8))
            text += [f"{'else ' * bool(text)}ifneq ($(shell {nvcc} --version | grep -E 'release ({later})'),)", *new]
        yield (Edit(file, lines.start, lines.stop, (*text, "else", *old, "endif")),), EditRank.KEEPS


def _cmake_choices(
    fault: Fault, file: str, lines: range, old: Sequence[str], branches: Sequence[_Branch]
) -> Iterator[_Choice]:
    """One for each way to learn the toolkit's version. Those that should work at this line go first."""
    indent = fault.draft.indent(file, lines.start)

    def choice(at_least: str, *before: str) -> tuple[str, ...]:
        text = [indent + line for line in before]
        for at, (major, _, new) in enumerate(branches):
            text += [f"{indent}{'else' * bool(at)}if({at_least} {major})", *(f"  {line}" for line in new)]
        return (*text, f"{indent}else()", *(f"  {line}" for line in old), f"{indent}endif()")

    def in_place(text: tuple[str, ...], is_likely: bool) -> _Choice:
        return (Edit(file, lines.start, lines.stop, text),), EditRank.KEEPS if is_likely else EditRank.LEAVES_OUT

    commands = commands_of(file, fault.draft.text(file))
    enabling = [command for command in commands if command.name in ("project", "enable_language")]
    enabled = next((command.lines.stop for command in enabling if "CUDA" in command.words), 0)
    is_early = enabled > lines.stop if enabled else any(command.lines.stop > lines.stop for command in enabling)
    finds_cuda = any(_FIND_CUDA.search(fault.draft.text(name)) for name in fault.context.project.build_files)
    by_language = choice("CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL")
    if is_early and enabled and not indent:
        yield (Edit(file, lines.start, lines.stop), Edit.before(file, enabled, by_language)), EditRank.KEEPS
    yield in_place(by_language, not is_early and not finds_cuda)
    yield in_place(choice("CUDA_VERSION VERSION_GREATER_EQUAL"), not is_early and finds_cuda)
    asked = 'NVCC_BANNER MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL'
    yield in_place(choice(asked, *_ASKING_NVCC), is_early)


def _command_at(fault: Fault, file: str, line: int) -> range:
    return next((c.lines for c in commands_of(file, fault.draft.text(file)) if line in c.lines), range(0))


def _continued_at(fault: Fault, file: str, line: int) -> range:
    first = last = line
    while fault.draft.line(file, first - 1).endswith("\\"):
        first -= 1
    while fault.draft.line(file, last).endswith("\\"):
        last += 1
    return range(first, last + 1) if not file.endswith((".py", ".build")) else range(0)


def _for_newer(lines: Sequence[str], lowest: int) -> list[str]:
    """Without the older architectures. If no other is named, the lowest takes their place."""
    text, older = "\n".join(lines), "|".join(map(str, range(20, lowest)))
    number = rf"(?<![a-zA-Z\d.])(?:{older})(?![\d.])"
    if not any(int(each) >= lowest for each in re.findall(r"(?<![a-zA-Z\d.])\d{2,3}(?![\d.])", text)):
        return re.sub(number, str(lowest), text).split("\n")
    text = re.sub(_GENCODE.format(older), "", text)
    text = re.sub(rf"(?<![\w.])(?:{older})(?:-real|-virtual)?(?:[ ;]+|(?=[\s)]|\"))", "", text)
    return [line for line in text.split("\n") if line.strip(" \t\\")]
