"""Read the kind of an error, and the C++ name that it is about, from a tool's message."""

import ctypes
import re
from functools import cache

from everybuild.model.kinds import FAULT_KINDS, Kind

_PATTERNS = [(name, pattern) for name, kind in FAULT_KINDS.items() for pattern in kind.patterns]


def classify(text: str) -> tuple[Kind, str]:
    """The kind of an error message, and the name that it is about, if any."""
    for kind, pattern in _PATTERNS:
        if found := re.search(pattern, text):
            return kind, demangled(found.groupdict().get("name") or "")
    return "other", ""


def demangled(text: str) -> str:
    """The text with each mangled C++ name in it demangled."""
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
