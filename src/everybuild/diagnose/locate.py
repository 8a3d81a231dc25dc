"""Find an error's place in the project, also where the tool names a temporary file, a symbol or nothing."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field

from everybuild.diagnose import code
from everybuild.model import Failure, Note, Phase, Target
from everybuild.model.kinds import FAULT_KINDS, Kind
from everybuild.model.places import BUILD, PROJECT, in_project, resolved
from everybuild.model.report import DeclaredHere, OtherDeclaration
from everybuild.plan import InputClasses, Task
from everybuild.preprocessor import UnitSource
from everybuild.store import Damaged
from everybuild.toolchains.kinds import base_name, demangled
from everybuild.toolchains.messages import Mention, Message
from everybuild.toolchains.services import Services

SYMBOL_KINDS = tuple(name for name, kind in FAULT_KINDS.items() if kind.about_symbol)
SYNTAX = re.compile(
    r"expected|not allowed|unexpected|is not permitted|expects|no storage class|stray|unrecognized token"
)
_FROM_A_DEVICE_LINK = re.compile(r"__cudaRegisterLinkedBinary|__hip_(?:fatbin|gpubin_handle)")
_RELOCATABLE = r"(?<![\w-])(?:-dc|--device-c|-rdc|--relocatable-device-code|-fgpu-rdc)\b|SEPARABLE_COMPILATION"


@dataclass
class Error:
    """One error of a tool, with its place in the project."""

    kind: Kind
    text: str
    subject: str
    at: Note
    related: list[Note] = field(default_factory=list)
    placed: bool = True
    """False if `at` is only the unit or target that failed."""
    foreign: bool = False
    """The compiler reported it in a header that is not the project's."""

    @property
    def key(self) -> tuple[object, ...]:
        """Identifies the error: it is the same in every translation unit, configuration and tool."""
        if self.kind in (*SYMBOL_KINDS, "unsupported-arch") and self.subject:
            return self.kind, self.subject
        if self.kind == "unbalanced":
            return self.kind, self.at.file
        return (self.at.file, self.at.line) if self.placed else (self.kind, re.sub(r"\S*[/\d]\S*", "", self.text))


class Locator:
    """Finds the place in the project of each error of one failed stage."""

    def __init__(self, services: Services, classes: InputClasses, task: Task, failure: Failure) -> None:
        self.services, self.classes, self.task, self.failure = services, classes, task, failure
        self.project, self.preprocessed = classes.project, classes.preprocessed
        self.point = classes.space.point(classes.witness(task))
        self.unit_sources = [self.preprocessed.unit_sources[unit.name] for unit in self._units(task)]

    def _units(self, task: Task) -> list[Target]:
        if task.target.source:
            return [task.target]
        return [unit for need in self.classes.needs(task) for unit in self._units(need)]

    def error(self, message: Message) -> Error:
        text = re.sub(r"\$\{\w+\}/|\{project\}/", "", demangled(message.text))
        error = Error(message.kind, text, message.subject, Note("", 0, ""))
        if message.kind == "undefined-symbol" and _FROM_A_DEVICE_LINK.match(message.subject):
            return self._without_device_link(message)
        places = self._in_ptx(message) or self._in_asm(message) or self._of_symbol(message) or self._named(message)
        places = places or self._of_name(message) or self._of_clash(message)
        places = places or self._of_flag(message) or self._through_include(message) or self._of_any_name(message)
        if not places:
            places, error.placed = self._of_target(message), False
        error.at, *error.related = places
        error.foreign = bool(message.at) and self.failure.phase != Phase.ASSEMBLE and not self._own(message.at)
        self._check_braces(error)
        return error

    def comes_from_code(self, message: Message) -> bool:
        """Whether the tool names a line of the project, other than an #include, that led to the error."""
        notes = filter(None, map(self._own, message.trail))
        files = ((self.preprocessed.library.known(str(self.project.root / note.file)), note.line) for note in notes)
        return any(file and re.match(r"\s*[^#\s]", "".join(file.lines[line - 1 : line])) for file, line in files)

    def _of_clash(self, message: Message) -> list[Note]:
        """An error in a neighbour of a library belongs to the name for which the two were compiled together."""
        target = self.task.target
        if not target.user or not target.user.control or not message.at:
            return []
        return [Note(at.file, at.line, f"the error is at {_short(message.at)}") for at in target.origin]

    def _without_device_link(self, message: Message) -> Error:
        """The symbol's name is a hash, which tells nobody anything."""
        text = "the device link is missing: relocatable device code is linked by the host linker alone"
        asking = self.project.in_build_files(_RELOCATABLE, "makes relocatable device code", ("everybuild.toml",))
        at, *related = [*self.task.target.origin[:1], *asking] or self._of_target(message)
        return Error(
            message.kind, text, "", Note(at.file, at.line, "link with the GPU compiler, or add a device link"), related
        )

    def _of_any_name(self, message: Message) -> list[Note]:
        """Any symbol in the message. One that a macro has pasted together is found by its longest part."""
        symbols = [message.subject, *map(demangled, re.findall(r"\b_Z\w+|(?<=symbol [`'])[^']+", message.text))]
        for parts in (name.split("_") for name in map(base_name, symbols) if name):
            spans = (
                "_".join(parts[at : at + size])
                for size in range(len(parts), 0, -1)
                for at in range(len(parts) - size + 1)
            )
            for word in (word for word in spans if len(word) > 2 or word == "_".join(parts)):
                hits = list(code.search(self.unit_sources, code.word_pattern(word), self.point))
                if hit := min(hits, key=lambda hit: hit.role != "definition", default=None):
                    return [_note(hit, ""), *self._declared(message)]
        return []

    def _own(self, mention: Mention | None) -> Note | None:
        if mention is None:
            return None
        path = resolved(mention.file.replace("{project}", PROJECT).replace("$$", "$"), self.failure.cwd)
        places = self.services.tool_places(self.task.target.case_at(self.point).command.toolkit)
        name = in_project(path) or in_project(places.conceal_path(path))
        if not name and path == resolved(self.task.target.source or "/", self.failure.cwd) and BUILD not in path:
            name = os.path.relpath(places.expand(path), self.project.root)  # a source beside the project
        said = mention.note  # the compiler's own words
        role = (
            DeclaredHere
            if said == "declared here"
            else OtherDeclaration
            if re.search("definition|declar", said)
            else Note
        )
        return role(name, max(mention.line, 1), said) if name and (self.project.root / name).is_file() else None

    def _named(self, message: Message) -> list[Note]:
        """The places in the project that the tool itself names."""
        others, trail = ([note for m in group if (note := self._own(m))] for group in (message.others, message.trail))
        foreign = [m for m in (message.at, *message.others) if m and not self._own(m)]
        clash = FAULT_KINDS[message.kind].declarations_clash
        if at := self._own(message.at):
            label = f"{_short(foreign[0])} has it too" if clash and foreign else ""
            if clash and not message.others:
                others = self._earlier(message, at)
            if clash and not others and not label:
                header = code.header_that_declares(self.unit_sources[0], message.subject, self.point)
                label = f"{header} has it too" if header else ""
            return [Note(at.file, at.line, label), *others, *trail]
        places = [*(others or self._of_name(message)), *trail] if clash else [*trail, *others]
        if places and message.at:
            places[0] = Note(places[0].file, places[0].line, f"the error is at {_short(message.at)}")
        return places

    def _earlier(self, message: Message, at: Note) -> list[Note]:
        """Search for the other declaration of a clash, which older compilers do not name."""
        hits = [h for h in self._hits(message) if h.role != "use" and (h.file.name, h.line) != (at.file, at.line)]
        hits = [hit for hit in hits if code.parameter_words(message.subject) <= set(re.findall(r"\w+", hit.text))]
        hits = [hit for hit in hits if "(" not in message.subject or hit.text.count(",") == message.subject.count(",")]
        return [_note(hit, f"another {hit.role}", OtherDeclaration) for hit in hits[:1]]

    def _hits(self, message: Message, units: list[UnitSource] | None = None, anywhere: bool = False) -> list[code.Hit]:
        if not (name := base_name(message.subject)):
            return []
        return list(code.search(units or self.unit_sources, code.word_pattern(name), None if anywhere else self.point))

    def _of_name(self, message: Message) -> list[Note]:
        if not FAULT_KINDS[message.kind].declarations_clash and message.kind != "resource-limit":
            return []
        definitions = [hit for hit in self._hits(message) if hit.role != "use"]
        definitions.sort(key=lambda hit: hit.role != "definition")
        places = [_note(hit, "") for hit in definitions[:1]]
        if places and "shared" in message.text:
            arrays = code.search(self.unit_sources, re.compile(r"(?<!extern )__shared__"), self.point)
            after = [hit for hit in arrays if hit.file is definitions[0].file and hit.line >= definitions[0].line]
            places += [_note(hit, "shared memory") for hit in after[:1]]
        return places

    def _in_ptx(self, message: Message) -> list[Note]:
        """ptxas names a line of its input: look for that instruction in the source, or else for its function."""
        digest = self.failure.inputs.get(os.path.basename(message.at.file)) if message.at else None
        if not message.at or not digest or not message.at.file.endswith(".ptx"):
            return []
        lines: list[str] = []
        with suppress(Damaged):
            ptx = self.services.store.blob(digest)
            lines = ptx.decode(errors="replace").split("\n")[: message.at.line]
        functions = re.findall(r"\.(?:entry|func)\s+(?:\(.*?\)\s*)?([\w$]+)", "\n".join(lines))
        kernel = Message("", subject=demangled(functions[-1]) if functions else "", kind="resource-limit")
        callers = [Note(note.file, note.line, "in this function") for note in self._of_name(kernel)]
        opcodes = re.findall(r"(?<![\w%.$])[a-z]\w*(?:\.[\w:]+)+|^\s*[a-z]\w+(?=[\s;])", "".join(lines[-1:]))
        for opcode in sorted(map(str.strip, opcodes), key=lambda opcode: message.subject not in opcode):
            parts = opcode.split(".")
            for size in range(len(parts), min(len(parts), 2) - 1, -1):  # its end may come from a macro or an operand
                pattern = re.compile(rf'"(?:[^"]*(?:[^\w."]|\\[nt]))?{re.escape(".".join(parts[:size]))}(?!\w)')
                if hit := next(code.search(self.unit_sources, pattern, self.point), None):
                    return [_note(hit, ""), *callers]
        return callers

    def _in_asm(self, message: Message) -> list[Note]:
        """clang's new offload driver assembles in the linker, which knows no source lines."""
        mnemonics = message.instruction.split()[:1]
        patterns = (re.compile(rf'"(?:[^"]*(?:[^\w"]|\\[nt]))?{re.escape(word)}(?!\w)') for word in mnemonics)
        return [_note(hit, "") for pattern in patterns for hit in code.search(self.unit_sources, pattern, self.point)][
            :1
        ]

    def _blamed(self, message: Message) -> list[UnitSource]:
        """The translation units of the object files that a linker names."""
        return [u for u in self.unit_sources if any(_same_file(u.unit.name, found) for found in message.objects)]

    def _of_symbol(self, message: Message) -> list[Note]:
        if message.kind not in SYMBOL_KINDS:
            return []
        blamed = self._blamed(message) or self.unit_sources
        hits = self._hits(message, blamed)
        if message.kind == "duplicate-symbol":
            definitions = [hit for hit in hits if hit.role == "definition"] or hits
            definitions.sort(key=lambda hit: re.search(r"template\s*<\s*[^>\s]", hit.text) is not None)
            definitions.sort(key=lambda hit: -sum(hit.file in unit_source.own_files for unit_source in blamed))
            if not definitions:
                return []
            header = definitions[0].file
            includes = [i for unit_source in blamed for i in unit_source.inclusions if i.file is header]
            includes = [i for i in includes if (i.when & self.point).satisfiable()]
            others = [Note(i.block.file.name, i.line, "included here") for i in includes if i.block.file.name]
            others = others or [_note(hit, "also defined here") for hit in definitions[1:3]]
            return [_note(definitions[0], ""), *others]
        # Of several calls to one template, take the one whose arguments are the symbol's.
        words = set(re.findall(r"\w+", " ".join(re.findall(r"<(.*)>", message.subject.partition("(")[0]))))
        uses = [hit for hit in hits if hit.role == "use"]
        uses.sort(key=lambda hit: -len(words & set(re.findall(r"\w+", hit.text))))
        declarations = [_note(hit, "declared here", DeclaredHere) for hit in hits if hit.role == "declaration"]
        everywhere = self._hits(message, list(self.preprocessed.unit_sources.values()), anywhere=True)
        definitions = [hit for hit in everywhere if hit.role == "definition"][:2]
        places = [*(_note(hit, "") for hit in uses[:1]), *declarations[:1]]
        places += [_note(hit, "a definition that this compile or link does not include") for hit in definitions]
        linked = {unit_source.unit for unit_source in self.unit_sources}
        absent = [unit for unit in self.project.units if unit not in linked and self.failure.phase == Phase.LINK]
        owners = [unit for unit in absent if any(hit.file.name == unit.label for hit in definitions)]
        return [*places, *(note for unit in owners for note in self.project.mentions(unit))]

    def _of_flag(self, message: Message) -> list[Note]:
        if not message.at and (flag := re.search(r"(?i)(?:option|argument):? '(-[^']+)'", message.text)):
            spellings = "|".join(map(re.escape, re.findall(r"-[^\s()]+", flag[1])))  # as in '--ptx (-ptx)'
            return self.project.in_build_files(rf"(?<![\w-])(?:{spellings})(?![\w-])", "", ("everybuild.toml",))
        if message.kind == "unsupported-arch":
            return [*self.project.naming_arch(message.subject), *self.task.target.origin]
        return []

    def _through_include(self, message: Message) -> list[Note]:
        """The project's #include that leads to the header in which the error lies."""
        if not message.at or not self.task.target.source:
            return []
        command = self.task.target.case_at(self.point).command
        path = self.services.places(command).expand(resolved(message.at.file, command.cwd))
        active = [i for i in self.unit_sources[0].inclusions if (i.when & self.point).satisfiable()]
        reaching = {self.preprocessed.library.known(path)}
        while outer := [i for i in active if i.file in reaching and i.block.file not in reaching]:
            for inclusion in outer:
                if inclusion.block.file.name:
                    return [Note(inclusion.block.file.name, inclusion.line, f"the error is at {_short(message.at)}")]
            reaching.update(inclusion.block.file for inclusion in outer)
        return []

    def _concerned(self, message: Message) -> list[Target]:
        return [*(unit_source.unit for unit_source in self._blamed(message)), self.task.target]

    def _declared(self, message: Message) -> list[Note]:
        """Where the build files make those targets: a wrong flag is mended there."""
        return [note for target in self._concerned(message) for note in target.origin]

    def _of_target(self, message: Message) -> list[Note]:
        targets, declared = self._concerned(message), self._declared(message)
        units = [*targets, *(unit_source.unit for unit_source in self.unit_sources)]
        sources = [Note(name, 1, "") for unit in units if (name := in_project(resolved(unit.source or "/", PROJECT)))]
        places = [*sources[:1], *declared] if self.task.target.source else [*declared, *sources[:1]]
        return places or [Note(next(iter(self.project.build_files), "."), 1, "")]

    def _check_braces(self, error: Error) -> None:
        """Recognise a brace that is missing from one branch, which shows as a syntax error much further down."""
        if error.kind not in ("other", "unbalanced") or not self.task.target.source:
            return
        unit_source = self.unit_sources[0]
        for file in sorted(unit_source.own_files, key=lambda file: file.name != error.at.file):
            groups = code.lopsided_conditionals(self.classes.space, unit_source, file, self.point)
            if groups or (groups is not None and file.name == error.at.file and SYNTAX.search(error.text)):
                error.kind = "unbalanced"
                guards = [branch.guard.line for group in groups for branch in group if branch.guard]
                remark = "its branches have different numbers of braces"
                error.related[:0] = [Note(file.name or "", line, remark) for line in guards[:4]]
                return


def _note(hit: code.Hit, note: str, role: type[Note] = Note) -> Note:
    return role(hit.file.name or "", hit.line, note)


def _short(mention: Mention) -> str:
    return f"{os.path.basename(mention.file)}:{mention.line}"


def _same_file(a: str, b: str) -> bool:
    return f"/{a}".endswith(f"/{b}") or f"/{b}".endswith(f"/{a}")
