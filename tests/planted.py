"""Random small CMake and Make projects, one fault to plant in each, and a way to build all of one for real."""

import random
import string
import subprocess
from dataclasses import dataclass
from itertools import product

ARCHS = ("sm_75", "sm_80")
_WORDS = (
    "VERBOSE DOCS INSTALL SANITIZE COVERAGE LTO CCACHE METAL VULKAN SYCL AVX2 NEON NATIVE SEARCH FAST_PATH USE_ROOT"
    " ARCH COMPUTE PLATFORM PREFIX QUIET HIP_GRAPHS AMD_TRICK TESTS EXAMPLES WERROR FLAGS OS DIR"
    " SMS HOME_GROWN STD HOST"
)
_FAULTS = {
    "type": "int planted = nullptr;",
    "name": "__device__ int planted() { return not_declared; }",
    "instruction": '__global__ void planted() { asm volatile("no.such.thing;"); }',
    "symbol": "int not_defined(); int planted = not_defined();",
}


@dataclass
class Option:
    name: str
    default: bool
    effect: str
    """It defines a `macro`, adds a `file`, adds a `flag`, or turns the `gpu` code on."""
    form: int
    """One of the ways in which a build file can declare it."""
    within: "Option | None" = None
    """It has its effect only if that one is on."""


class Planted:
    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.system = ("cmake", "make")[seed % 2]
        self.arch_form = pick.choice(["usual", "own", "fixed"])
        effects = ["macro", *pick.sample(["macro", "file", "flag", "gpu"], pick.choice([0, 1, 1, 2]))]
        self.options = []
        for effect, name in zip(effects, self._names(len(effects)), strict=True):
            within = self.options[0] if self.options and effect != "gpu" and pick.random() < 0.3 else None
            self.options.append(Option(name, effect == "gpu" or pick.random() < 0.3, effect, pick.randrange(3), within))
        self.has_side_goal = pick.random() < 0.3 and not self._with("gpu")
        self.files = ["main.cu", *["more.cu"] * bool(self._with("file")), *["side.cu"] * self.has_side_goal]
        self.file, self.kind = pick.choice([*self.files, "host.cpp"]), pick.choice(list(_FAULTS))
        if self.file == "host.cpp":
            self.kind = pick.choice(["type", "symbol"])
        tests = [self._test(n, option) for n, option in enumerate(self.options) if option.effect != "file"]
        if self.file != "host.cpp" and self.kind != "symbol":
            tests.append(pick.choice(["__CUDA_ARCH__ >= 800", "__CUDA_ARCH__ == 750"]))
        self.condition = " && ".join(pick.sample(tests, min(len(tests), pick.choice([0, 1, 1, 1, 2, 2])))) or "1"

    def _names(self, count):
        words = self.random.sample(_WORDS.split(), count)
        made_up = "".join(self.random.choices(string.ascii_uppercase, k=6))
        words[-1] = made_up if self.random.random() < 0.15 else words[-1]
        return [self.random.choice(["", "P_", "WITH_", "P_ENABLE_"]) + word for word in words]

    def _with(self, effect):
        return next((option for option in self.options if option.effect == effect), None)

    def _test(self, number, option):
        macro = {"macro": f"M{number}", "flag": "__FINITE_MATH_ONLY__", "gpu": "ON_GPU"}[option.effect]
        return self.random.choice(["", "", "!"]) + f"({macro} + 0)"

    def __str__(self):
        return f"{self.kind} in {self.file} under `{self.condition}`, in\n{self.build_file('80')}"

    def sources(self, is_faulty):
        """The fault replaces an empty branch, so that both versions have the same lines."""
        texts = {name: f"__global__ void {name[:4]}_kernel() {{}}\n" for name in self.files}
        texts["host.cpp"] = "int main() {}\n"
        texts[self.file] += f"#if {self.condition}\n{_FAULTS[self.kind] if is_faulty else ''}\n#endif\n"
        return texts

    def build_file(self, arch):
        """`arch` is what the file itself names."""
        return "\n".join(self._cmake(arch) if self.system == "cmake" else self._make(arch)) + "\n"

    @property
    def build_file_name(self):
        return {"cmake": "CMakeLists.txt", "make": "Makefile"}[self.system]

    def _cmake(self, arch):
        yield from ("cmake_minimum_required(VERSION 3.20)", "project(p CXX CUDA)")
        if self.arch_form != "usual":
            yield f'set(TARGET_SMS {arch} CACHE STRING "")' if self.arch_form == "own" else f"set(TARGET_SMS {arch})"
            yield "set(CMAKE_CUDA_ARCHITECTURES ${TARGET_SMS})"
        for option in self.options:
            default = "ON" if option.default else "OFF"
            if option.form == 1:
                yield f'set({option.name} {default} CACHE BOOL "")'
            elif option.form == 0 or option.default:
                yield f'option({option.name} "" {default})'
        yield "add_executable(app host.cpp)"
        if not self._with("gpu"):
            yield "target_sources(app PRIVATE main.cu)"
        if self.has_side_goal:
            yield "add_executable(side EXCLUDE_FROM_ALL side.cu host.cpp)"
        for number, option in enumerate(self.options):
            yield f"if({option.within.name} AND {option.name})" if option.within else f"if({option.name})"
            yield {
                "macro": f"  add_compile_definitions(M{number})",
                "file": "  target_sources(app PRIVATE more.cu)",
                "flag": '  string(APPEND CMAKE_CUDA_FLAGS " -Xcompiler=-ffinite-math-only")',
                "gpu": "  target_sources(app PRIVATE main.cu)\n  add_compile_definitions(ON_GPU)",
            }[option.effect]
            yield "endif()"

    def _make(self, arch):
        yield "NVCC = nvcc"
        yield {
            "usual": f"CARD ?= {arch}\nCODE = -arch=sm_$(CARD)",
            "own": f"CARD = {arch}\nCODE = $(foreach n,$(CARD),-gencode arch=compute_$(n),code=sm_$(n))",
            "fixed": f"CODE = -O1 -arch=sm_{arch}",
        }[self.arch_form]
        yield "OBJECTS = host.o" + ("" if self._with("gpu") else " main.o")
        yield from (
            f"{option.name} ?= {int(option.default)}" for option in self.options if option.form or option.default
        )
        for number, option in enumerate(self.options):
            tests = [each for each in (option.within, option) if each]
            yield from (f"ifeq ($({each.name}),1)" for each in tests)
            yield {
                "macro": f"DEFINES += -DM{number}",
                "file": "OBJECTS += more.o",
                "flag": "EXTRA += -Xcompiler=-ffinite-math-only",
                "gpu": "OBJECTS += main.o\nDEFINES += -DON_GPU",
            }[option.effect]
            yield from ("endif" for _ in tests)
        yield "app: $(OBJECTS)\n\tnvcc $(CODE) $^ -o $@"
        if self.has_side_goal:
            yield "side: side.o host.o\n\tnvcc $(CODE) $^ -o $@"
        yield "%.o: %.cu\n\t$(NVCC) $(CODE) $(DEFINES) $(EXTRA) -c $< -o $@"
        yield "%.o: %.cpp\n\tg++ $(DEFINES) -c $< -o $@"

    def failing(self, workspace, build, env):
        """Builds each configuration with the project's own build system, and yields those that fail.

        Where the build file fixes the architecture, it is edited, as a user with another GPU would have to.
        """
        goals, names = ["app", *["side"] * self.has_side_goal], [option.name for option in self.options]
        for arch, *values in product([arch[3:] for arch in ARCHS], *["10"] * len(names)):
            workspace.write({self.build_file_name: self.build_file(arch if self.arch_form == "fixed" else "80")})
            settings = [f"{name}={value}" for name, value in zip(names, values, strict=True)]
            if self.system == "make":
                steps = [["make", "-B", "NVCC=ccache nvcc", f"CARD={arch}", *settings, *goals]]
            else:
                settings += [
                    f"CMAKE_CUDA_ARCHITECTURES={arch}",
                    f"TARGET_SMS={arch}",
                    "CMAKE_CUDA_COMPILER_LAUNCHER=ccache",
                ]
                steps = [
                    ["cmake", "-GNinja", "-B", build, *(f"-D{each}" for each in settings)],
                    ["ninja", "-C", build, *goals],
                ]
            for step in steps:
                if (
                    done := subprocess.run(step, cwd=workspace.root, env=env, text=True, stdout=-1, stderr=-2)
                ).returncode:
                    yield settings, done.stdout
                    break
