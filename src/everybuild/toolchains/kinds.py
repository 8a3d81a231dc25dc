"""Tell an error's kind, and the name that it is about, from its words."""

import ctypes
import re
from functools import cache

from everybuild.model.report import Kind

_Q = r"""["'`](?P<name>[^"']+)(?:["']|$)"""
"""A name in quotes. A pasted line may be cut off before the closing one."""

_PATTERNS: list[tuple[Kind, tuple[str, ...]]] = [
    ("static-error", (r"^#error", r"static.assert(ion)? (failed|expression)")),
    (
        "missing-include",
        (
            r"^(?!cannot find )(?P<name>.+): No such file or directory$",
            rf"^{_Q} file not found",
            rf"[Cc]annot open (?:source|include) file:? {_Q}",
        ),
    ),
    (
        "duplicate-symbol",
        (
            rf"[Mm]ultiple definition of {_Q}",
            r"duplicate symbol: (?:\S+\.[oa]\)?: )*(?P<name>.*)",
            r'^"?(?P<name>[^"]+?)(?:" \S+)? already defined in \S+\.(?:obj|lib)',
        ),
    ),
    (
        "undefined-symbol",
        (
            rf"[Uu]ndefined reference to {_Q}",
            r"undefined (?:hidden |protected )?symbol: (?:\S+\.o\)?: )?(?P<name>.*)",
            rf"Unresolved extern (?:function|variable) {_Q}",
            rf"undefined (?:hidden )?symbol {_Q}",
            r'unresolved external symbol "?(?P<name>(?<=")[^"]+|\S+)',
        ),
    ),
    (
        "unsupported-arch",
        (
            rf"Unsupported gpu architecture {_Q}",
            rf"Value {_Q} is not defined for option 'gpu-",
            r"[Uu]nsupported (?:HIP|CUDA) gpu architecture:? '?(?P<name>\w+)",
            rf"invalid target ID {_Q}",
            r"cannot find ROCm device library for (?:ABI version )?(?P<name>gfx\w+)",
        ),
    ),
    (
        "unsupported-instruction",
        (
            rf"(?:Feature|Instruction|Modifier|[Ss]pecial register) {_Q}.* (?:requires|not supported)",
            rf"{_Q} needs target feature",
            rf"(?:Unknown modifier|Not a name of any known instruction:|(?<!required for )[Ii]nstruction) {_Q}",
            r"instruction not supported on this GPU|invalid instruction|invalid operand for instruction|Cannot select",
            r"requires (?:\.target|PTX ISA)|not supported on \.target",
        ),
    ),
    (
        "resource-limit",
        (
            rf"(?:function|File) {_Q} uses too (?:much|many)",
            r"parameter space overflowed.* in function (?P<name>\w+)",
            rf"(?:local memory|stack frame size|scalar registers).* exceeds limit.* in (?:function )?{_Q}",
            r"uses too (?:much|many)|exceeds limit|[Rr]egister allocation failed|ran out of registers",
        ),
    ),
    (
        "redefinition",
        (
            rf"{_Q} has already been (?:defined|declared)",
            rf"redefinition of {_Q}(?! as different)",
            rf"(?:invalid redeclaration of type name|redefinition of (?:macro|enumerator)) {_Q}",
            rf"{_Q}(?: macro redefined| redefined|: redefinition| already has a body)",
            r"redefinition|cannot be redeclared|already been (?:defined|initialized)",
        ),
    ),
    (
        "conflicting-declaration",
        (
            rf"(?:linkage specification|declaration|exception specification) is incompatible with[a-z ]* {_Q}",
            rf"conflicting (?:declaration|types)(?: of C function| of| for)? {_Q}",
            rf"declaration of {_Q} (?:has a different|follows)",
            rf"(?:ambiguating new declaration of|cannot overload|redeclared with) .*?{_Q}",
            r"redeclared|cannot overload|differ only in their return|conflicts with|exception specification"
            r"|more than one instance of overloaded function .* has .C. linkage",
        ),
    ),
    (
        "undeclared",
        (
            rf"identifier {_Q} is undefined",
            rf"(?:has no member(?: named)?|global scope has no|no (?:member|type|template) named) {_Q}",
            rf"(?:use of undeclared identifier|unknown type name|implicit declaration of function) {_Q}",
            rf"{_Q}(?: in namespace '.*')? (?:was not declared|has not been declared|does not name a|is not a member)",
            rf"{_Q}:? (?:undeclared|identifier not found|is not a member)",
            r"is not a template|name followed by .::. must be|name must be a namespace name",
        ),
    ),
    (
        "no-matching-overload",
        (
            rf"instance of (?:overloaded function|function template|constructor) {_Q}",
            rf"no matching (?:member )?(?:function|constructor) for (?:call to|initialization of) {_Q}",
            rf"call (?:of overloaded|to) {_Q} is ambiguous",
            r"operator .* matches|no match for|no suitable|no viable|invalid operands|too (?:few|many) arguments"
            r"|is ambiguous|more than one (?:conversion|user-defined|operator)|incompatible with parameter"
            r"|cannot convert .* for argument|could not convert",
        ),
    ),
    (
        "unused",
        (
            rf"{_Q} (?:was declared but never referenced|was set but never used|(?:defined|set) but not used)",
            rf"unused [a-z ]+ {_Q}",
            r"-W(?:error=)?(?:unused|unneeded)",
        ),
    ),
    (
        "unbalanced",
        (
            r"unterminated (?:#|conditional)|#(?:endif|else|elif) (?:without|after)|at end of input",
            r"""expected (?:a )?["']}|extraneous closing brace|function.definition is not allowed here""",
            r"expected declaration before '}'",
        ),
    ),
]


@cache
def _compiled() -> list[tuple[Kind, re.Pattern[str]]]:
    return [(kind, re.compile(pattern)) for kind, patterns in _PATTERNS for pattern in patterns]


def classify(text: str) -> tuple[Kind, str]:
    for kind, pattern in _compiled():
        if found := pattern.search(text):
            return kind, demangled(found.groupdict().get("name") or "")
    return "other", ""


def demangled(text: str) -> str:
    """The text with each mangled C++ name in it spelled out."""
    text = re.sub(r"__device_stub_(_Z\w+)(?:\(.*?\)(?=['\"]|$))?", r"\1", text)  # nvcc's launcher stands for its kernel
    return re.sub(r"\b_Z\w+", lambda symbol: _demangle(symbol[0]), text)


@cache
def _demangle(symbol: str) -> str:
    try:
        demangle, free = ctypes.CDLL("libstdc++.so.6").__cxa_demangle, ctypes.CDLL(None).free
    except (OSError, AttributeError):
        return symbol
    demangle.restype = ctypes.c_void_p
    if not (address := demangle(symbol.encode(), None, None, None)):
        return symbol
    name = ctypes.string_at(address).decode(errors="replace")
    free(ctypes.c_void_p(address))
    return name


def spaced_pattern(name: str) -> str:
    """A regular expression for a name, however the source spaces its tokens: `operator +=`."""
    return r"\s*".join(map(re.escape, re.findall(r"\w+|\S", name)))


def base_name(symbol: str) -> str:
    """The word to look for in the source: `rotate` for `void ns::rotate<float>(float*)`."""
    symbol = re.sub(r"\(anonymous namespace\)|\[abi:\w+\]|__device_stub__|^(?:vtable|typeinfo) for ", "", symbol)
    if operator := re.search(r"\boperator\s*(?:\(\)|[^\w\s(]+)", symbol):
        return operator[0]
    while (shorter := re.sub(r"<[^<>]*>", "", symbol)) != symbol:
        symbol = shorter
    words = re.findall(r"[A-Za-z_]\w*", symbol.partition("(")[0])
    return words[-1] if words else ""
