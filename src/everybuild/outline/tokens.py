"""Lists of tokens, and the C++ and CUDA keywords."""

from collections.abc import Iterator
from typing import NamedTuple

from everybuild.preprocessor.limits import MAX_NESTING, MAX_STEPS, Allowance, PastLimit
from everybuild.space import Cond

_STEPS_A_TOKEN = 50
_TANGLED = "has templates, lists or chains of statements that are too long or too deep"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_NOT_IN_ANGLES = frozenset({";", "{", "}", ")", "]", "<<<"})


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BUILT_IN_TYPES = _words(
    "void bool char short int long float double signed unsigned wchar_t char8_t char16_t char32_t auto __int128 "
    "_Bool _Complex _Float16 _Float32 _Float64 _Float128 __fp16 __bf16 __float128 _BitInt"
)
QUALIFIERS = _words("const volatile __restrict__ __restrict restrict __const __grid_constant__ register typename")
SPECIFIERS = _words(
    "static extern inline constexpr consteval constinit virtual explicit friend mutable thread_local __thread typedef "
    "__host__ __device__ __global__ __shared__ __constant__ __managed__ __forceinline__ __noinline__ __inline__ "
    "__inline __extension__ __cudart_builtin__ __device_builtin__"
)
ATTRIBUTES = _words(
    "__attribute__ __attribute __declspec alignas _Alignas __align__ __builtin_align__ __launch_bounds__ _Pragma "
    "__maxnreg__ __cluster_dims__"
)
"""Each is followed by parentheses."""
UNEVALUATED = _words("sizeof decltype alignof __alignof__ noexcept typeof __typeof__ __typeof static_assert requires")
ASSEMBLY = _words("asm __asm__ __asm")
CLASS_KEYS = _words("class struct union enum")
KEYWORDS = (BUILT_IN_TYPES | QUALIFIERS | SPECIFIERS | ATTRIBUTES | UNEVALUATED | ASSEMBLY | CLASS_KEYS) | _words(
    "if else for while do switch case default break continue return goto try catch throw new delete this true false "
    "nullptr operator template using namespace public private protected static_cast const_cast dynamic_cast typeid "
    "reinterpret_cast and or not xor bitand bitor compl and_eq or_eq xor_eq not_eq final override concept co_await "
    "co_return co_yield __volatile__ _Static_assert __func__ __FUNCTION__ __PRETTY_FUNCTION__ __FILE__ __LINE__"
)
UNEXPANDED = SPECIFIERS | ATTRIBUTES | QUALIFIERS | BUILT_IN_TYPES
"""Macros that are not expanded, because their name says more than their expansion."""
INCLUDE = "#include"


class Origin(NamedTuple):
    """The line of a token, and the condition under which it is compiled."""

    line: int
    when: Cond


def is_name(token: str) -> bool:
    return token.isidentifier() and token not in KEYWORDS


class Tokens:
    """A file's code as one configuration sees it, with macros expanded and brackets matched."""

    def __init__(self, texts: list[str], origins: list[Origin]) -> None:
        self.texts, self.origins = [*texts, "", "", ""], origins
        self.size = len(texts)
        self.steps = Allowance(MAX_STEPS + _STEPS_A_TOKEN * self.size, _TANGLED)
        """The budget for looking far ahead or back, since doing so at every token takes quadratic time."""
        self.partner: dict[int, int] = {}
        """For each bracket, the other of its pair. One that never closes reaches to the end."""
        opened: list[int] = []
        for at in [at for at, text in enumerate(texts) if text in "()[]{}"]:
            if texts[at] in _CLOSERS:
                opened.append(at)
                self.partner[at] = self.size
                if len(opened) > MAX_NESTING:
                    raise PastLimit(f"has brackets that nest deeper than {MAX_NESTING}, at line {origins[at].line}")
            elif opened and _CLOSERS[texts[opened[-1]]] == texts[at]:
                start = opened.pop()
                self.partner[start], self.partner[at] = at, start

    def after(self, at: int) -> int:
        """The position after a token, or after the brackets that it opens."""
        return self.partner[at] + 1 if self.texts[at] in _CLOSERS else at + 1

    def after_angles(self, at: int, end: int) -> int | None:
        """The position after `<…>`, or None if this `<` is a comparison."""
        depth, start = 0, at
        while at < end:
            text = self.texts[at]
            if text in _NOT_IN_ANGLES and (text, self.texts[at + 1]) != ("{", "}"):
                break
            depth += (text == "<") - (text == ">")
            at = self.after(at)
            if not depth:
                self.steps.spend(at - start)
                return at
        self.steps.spend(at - start)
        return None

    def level(self, start: int, end: int, angles: bool = True) -> Iterator[int]:
        """The positions at this depth of brackets."""
        texts, at = self.texts, start
        if self.steps.left < 0:
            raise PastLimit(_TANGLED)
        try:
            while at < end:
                yield at
                text = texts[at]
                if text in _CLOSERS:
                    at = self.partner[at] + 1
                elif text == "<" and angles and texts[at - 1].isidentifier() and texts[at - 1] != "operator":
                    at = self.after_angles(at, end) or at + 1
                else:
                    at += 1
        finally:  # callers often stop early
            self.steps.left -= at - start

    def split(self, start: int, end: int, angles: bool = True) -> list[tuple[int, int]]:
        """The spans between the commas at this depth."""
        commas = [at for at in self.level(start, end, angles) if self.texts[at] == ","]
        return list(zip([start, *(at + 1 for at in commas)], [*commas, end], strict=True)) if start < end else []

    def conditions(self, start: int, end: int) -> set[Cond]:
        self.steps.spend(max(end - start, 0))
        return {origin.when for origin in self.origins[start:end]}
