"""Random sources that use every feature of the preprocessor. Each line of code holds a mark of its own."""

import random

MARK = r"\bmark\d+\b"
SWITCHES = {"SW_A": [False, True], "SW_B": [False, True], "LEVEL": [False, 0, 3]}
FLAGS = ["-Ifirst", "-Isecond", "-include", "forced.h"]

_VALUES = ["V0", "V1", "V2", "SW_A", "SW_B", "LEVEL"]
_HEADERS = ["h0.h", "h1.h", "h2.h"]
_SPELLINGS = ["<{}>", '"{}"', "STR({})"]
_FORCED = """
#define CAT_(a, b) a##b
#define CAT(a, b) CAT_(a, b)
#define STR_(...) #__VA_ARGS__
#define STR(x) STR_(x)
#define ID(x) x
#define THIRD(a, b, c, ...) c
#define COUNT(...) THIRD(__VA_ARGS__, 2, 1, 0)
#define GNU_COUNT(rest...) THIRD(0, ##rest, 1, 0, 0)
#define OR_ONE(...) (1 __VA_OPT__(- 1 + (__VA_ARGS__)))
#define APPLY(f, x) f(x)
#define SELF SELF + 1
#define HAS(x) __has_include(x)
#define FN(x) (x)
#define PICK h0
"""


class Generator:
    def __init__(self, seed, gpu=False):
        self.random, self.marks = random.Random(seed), 0
        self.values = _VALUES + (["__CUDA_ARCH__", "__HIP_DEVICE_COMPILE__", "__gfx90a__"] if gpu else [])

    def files(self, main):
        files = {"forced.h": _FORCED + self.lines(2, 1, 3), main: self.lines(9, 0, 0)}
        for level, name in enumerate(_HEADERS, 1):
            following = self.random.choice(["", f"#include_next <{name}>\n"])
            files[f"first/{name}"] = self.guarded(name, self.lines(4, 0, level) + following)
            files[f"second/{name}"] = self.guarded(f"2{name}", self.lines(3, 0, level))
        return files

    def guarded(self, name, text):
        guard = f"GUARD_{name[:-2]}"
        return self.random.choice([text, f"#pragma once\n{text}", f"#ifndef {guard}\n#define {guard}\n{text}#endif\n"])

    def lines(self, count, depth, level):
        return "".join(self.statement(depth, level) for _ in range(self.random.randint(1, count)))

    def mark(self):
        self.marks += 1
        return f"mark{self.marks}"

    def one_of(self, *makers):
        return self.random.choice(makers)()

    def statement(self, depth, level):
        pick, name = self.random.choice, self.random.choice(_VALUES[:3])
        makers = [
            lambda: f"{self.mark()};\n",
            lambda: f"{self.mark()} = {pick([*_VALUES, 'CAT(SW_, A)', 'CAT(CAT(LE, V), EL)', 'FN(1)', 'STR(V1)'])};\n",
            lambda: f"#undef {name}\n#define {name} {self.expression(1, testing=False)}\n",
            lambda: f"#undef {name}\n#define {name} {pick(['0', '1', '-1', '1 || 0', '2 - 1', 'SW_B', 'LEVEL'])}\n",
            lambda: f"#undef FN\n#define FN(x) {pick(['(x + 1)', 'x * 0', '(!(x))', 'LEVEL', 'ID(x)'])}\n",
            lambda: f"#undef PICK\n#define PICK h{pick('012')}\n",
            lambda: f"  # undef {pick(_VALUES)} // why\n",
            lambda: f'#pragma {pick(["push", "pop"])}_macro("{pick(_VALUES)}")\n',
            lambda: pick(["/* \n#if 0\n*/\n", 'R"x(\n#endif\n)x";\n', "\"/*\"; '\"'; 1'000;\n", "// \\\n#else\n"]),
        ]
        if depth < 3:
            makers += [lambda: self.conditional(depth, level)] * 5
        if level < len(_HEADERS):
            makers += [lambda: f"#include {pick(_SPELLINGS).format(pick(_HEADERS[level:]))}\n"] * 2
        if level == 0:
            makers.append(lambda: f"#include {pick(['STR(PICK.h)', 'ID(<PICK.h>)'])}\n")
        return self.one_of(*makers)

    def conditional(self, depth, level):
        def test(prefix):
            name = self.random.choice(self.values)
            tests = [f"def {name}", f"ndef {name}", *(f" {self.expression(2)}" for _ in range(4))]
            return f"#{prefix}if{self.random.choice(tests)}\n"

        heads = [test(""), *(test("el") for _ in range(self.random.choice([0, 0, 1, 2])))]
        heads += self.random.choice([[], ["#else /* two\nlines */\n"]])
        return "".join(head + self.lines(3, depth + 1, level) for head in heads) + "#en\\\ndif\n"

    def expression(self, depth, testing=True):
        pick = self.random.choice

        def inner():
            return self.expression(depth - 1, testing)

        def argument():
            return self.expression(depth - 1, testing=False)

        leaves = [
            lambda: pick(self.values),
            lambda: pick(["0", "1", "2u", "0x10", "010", "'a'", "800", "true", "(SELF)", "CAT(V, 1)", "CAT(SW_, B)"]),
            lambda: pick(["COUNT(a)", "COUNT(a, (b, c))", "GNU_COUNT()", "GNU_COUNT(x)", "OR_ONE()", "OR_ONE(LEVEL)"]),
        ]
        if testing:
            leaves += [
                lambda: pick(["defined {}", "defined({})", "!defined ( {} )"]).format(pick(self.values)),
                lambda: pick(["__has_include(<h1.h>)", '__has_include("none.h")', "HAS(<none/h0.h>)"]),
                lambda: pick(["__has_attribute(packed)", "__has_builtin(no_such)", "__has_cpp_attribute(nodiscard)"]),
            ]
        if depth == 0:
            return self.one_of(*leaves)
        operators = ["&&", "||", "&&", "||", "+", "-", "*", "<", ">=", "==", "!=", "&", "|", "^"]
        return self.one_of(
            lambda: self.one_of(*leaves),
            lambda: f"{inner()} {pick(operators)} {inner()}",
            lambda: f"({inner()} \\\n {pick(operators)} {inner()})",
            lambda: f"{pick('!-~')} ({inner()})",
            lambda: f"({inner()} ? {inner()} : {inner()})",
            lambda: f"({inner()}) {pick(['/ 2', '% 3', '<< 2', '>> 1'])}",
            lambda: pick(["FN({})", "ID({})", "APPLY(FN, {})", "APPLY(ID, FN)({})"]).format(argument()),
        )
