"""Word lists that guess at meaning from a name or a message. They follow common habits, so each of them can be wrong.

The comment beside or above each list gives an example of what it matches.
"""

import re

# Could NOT find ZLIB
NOT_FOUND = re.compile(
    r"(?i)not (?:be )?found|NOTFOUND|(?:could|can) ?n[o']t (?:find|locate)(?! source)|submodule|clone|download"
)
# libfoo is missing: set FOO_HOME. Only for a project's own messages: a tool says "missing" about syntax errors too.
MISSING_DEPENDENCY = re.compile(
    rf"{NOT_FOUND.pattern}|not available|unable to|install|missing|exist\b|no such file|\w_(?:HOME|PATH|DIR|ROOT)\b"
)
# third_party/fmt/format.h
VENDORED = re.compile(
    r"(?i)(?:^|/)(?:(?:third|3rd)[_-]?party|extern(?:als?)?|vendor(?:ed)?|deps|dependencies|contrib"
    r"|g(?:oogle)?test|gmock|catch2|doctest)/"
)
LINTERS = "tidy|cppcheck|iwyu"  # the target tidy-${source}
NON_BUILD_GOALS = ("install", "uninstall", "test", "tests", "check", "run", "bench", "benchmark")  # make install

# Names that choose a vendor or an architecture. The toolkit and arch axes decide those.
VENDOR_WORDS = {"cuda": "CUDA|NVIDIA|CUBLAS", "rocm": "HIP|ROCM|AMD|AMDGPU|HIPBLAS"}  # WITH_CUDA
VENDOR_FEATURES = {"cuda": "cuda|nvidia", "rocm": "rocm|hip"}  # --with-rocm
VENDOR_MACRO = {"cuda": re.compile(r"(?:USE|WITH|ENABLE|HAVE)_CUDA$"), "rocm": re.compile(r"(?:^|_)(?:HIP|ROCM)$")}
ARCH_VARIABLE = re.compile(r"(?i)\w*(ARCH|CAPABILIT|GPU_TARGETS|GENCODE|COMPUTE$|(?<![A-Z])SMS?$)\w*")  # FOO_ARCHS

# Options to try first, and options to try when a dependency is missing.
LIKELY_OPTION = re.compile(r"(?i)CUDA|HIP|GPU|^CMAKE|WARN|WERROR|TYPES")  # FOO_WERROR
OPTIONAL_PART = re.compile(r"(?i)TEST|EXAMPLE|SAMPLE|BENCH|DOCS?$|DOCUMENTATION")  # BUILD_TESTING
ONLY_ONE_PART = re.compile(r"(?i)_ONLY$")  # BUILD_LIBRARY_ONLY

# Options and macros to try last: other platforms, host instruction sets, and housekeeping. FOO_VULKAN
UNLIKELY_OPTION = re.compile(
    r"(?i)(?:^|[_-])(?:METAL|VULKAN|SYCL|OPENCL|MUSA|CANN|WEBGPU|WASM|ACCELERATE|DOC(?:S|UMENTATION)?|DOXYGEN|SPHINX"
    r"|INSTALL|PACKAGE|PACKAGING|S?CCACHE|SANITIZ\w+|[ATU]B?SAN|COVERAGE|GCOV|GPROF|LTO|IPO|TIDY|CPPCHECK|CLANG.FORMAT|IWYU"
    r"|AVX\w*|SSE\w*|AMX|NEON|SVE|RVV|VSX|ALTIVEC|VERBOSE)(?:[_-]|$)"
)

# Names that a tool defines or reserves, as its manual lists them. They are never the project's own options.
# if(WIN32)
SET_BY_CMAKE = re.compile(
    r"(?:_|CMAKE_|CPACK_|CTEST_|MSVC|XCODE|SKBUILD)\w*|ARG[CVN]\d*|\w+_FOUND|\w+_IS_TOP_LEVEL"
    r"|\w+_VERSION(?:_(?:MAJOR|MINOR|PATCH|TWEAK))?|PROJECT_(?:NAME|\w+_DIR)"
    r"|WIN32|WINCE|WINDOWS_(?:PHONE|STORE)|UNIX|LINUX|BSD|AIX|APPLE|IOS|ANDROID|CYGWIN|MINGW|MSYS|BORLAND|WATCOM|GHSMULTI"
    r"|EMSCRIPTEN|WASI|NOT|AND|OR|ON|OFF|TRUE|FALSE|YES|NO"
)
CMAKE_ARCH_VARIABLES = ("CMAKE_CUDA_ARCHITECTURES", "CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS")
SET_BY_MAKE = re.compile(r"MAKE(?:FLAGS|LEVEL|CMDGOALS|FILE_LIST|OVERRIDES|_\w+)?|MFLAGS|SHELL|CURDIR")  # $(MAKELEVEL)
# --enable-silent-rules
SET_BY_AUTOTOOLS = re.compile(
    r"option-checking|silent-rules|dependency-tracking|maintainer-mode|shared|static|fast-install|libtool-lock|pic"
    r"|largefile|year2038|nls|rpath|ltdl-\w+"
)
# #ifdef WIN32
SET_BY_OTHER_TOOLS = re.compile(
    r"_\w*|WIN(?:32|64|CE)|WINAPI_\w+|APPLE|ANDROID|EMSCRIPTEN|MSVC|ARDUINO|TARGET_OS_\w+|SWIG\w*|(?:\w+_)?DOXYGEN\w*"
    r"|(?:CUDA|CUDART|CUBLAS|CUDNN|NCCL|CUB|THRUST|CCCL|HIP|ROCM|TORCH|BOOST|PY)_\w*(?:VERSION|MAJOR|MINOR)\w*"
    r"|HAVE_CONFIG_H|linux|unix|defined|true|false"
)
SET_BY_EVERYBUILD = re.compile(r"CMAKE_(?!BUILD_TYPE$|\w+_STANDARD$)\w*|(?:AMD)?GPU_TARGETS")  # in a preset
# ifeq ($(SYSTEM),Darwin)
PLATFORM = re.compile(
    r"(?i)darwin|linux|windows(?:_nt)?|win(?:32|64)|mingw(?:32|64)\w*|cygwin|\w+bsd|x86_64|aarch64|arm(?:64|v\d\w*)|ppc64\w*"
)

OPPOSITES = {"1": "0", "true": "false", "on": "off", "yes": "no", "y": "n"}  # DEBUG ?= 0 can also be 1
OPPOSITES |= {off: on for on, off in OPPOSITES.items()}
OFF = re.compile(r"(?i)off|no|false|0|")  # WITH_CUDA=OFF
