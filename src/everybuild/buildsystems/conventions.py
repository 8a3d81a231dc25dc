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
VENDOR_VALUES = frozenset({"cuda", "rocm", "hip", "nvidia", "amd", "xpu"})  # getenv("TARGET") == "rocm"
VENDOR_MACRO = re.compile(r"(?:^|_)(?:HIP|ROCM|AMD)(?:_|$)|(?:USE|WITH|ENABLE|HAVE)_CUDA$")  # #ifdef USE_ROCM
# FOO_CUDA_GRAPHS, which means nothing to the other vendor
VENDOR_OPTION = {"cuda": re.compile(r"(?i)(?:^|[_-])CUDA[_-]"), "rocm": re.compile(r"(?i)(?:^|[_-])(?:HIP|ROCM)[_-]")}
ARCH_VARIABLE = re.compile(r"(?i)\w*(ARCH|CAPABILIT|GPU_TARGETS|GENCODE|COMPUTE$|(?<![A-Z])SMS?$)\w*")  # FOO_ARCHS
NATIVE_OPTION = re.compile(r"(?i)NATIVE")  # FOO_NATIVE, which builds for the machine's own GPU

# Options to try first, and options to try when a dependency is missing.
LIKELY_OPTION = re.compile(r"(?i)CUDA|HIP|GPU|^CMAKE|WARN|WERROR|TYPES")  # FOO_WERROR
OPTIONAL_PART = re.compile(r"(?i)TEST|EXAMPLE|SAMPLE|BENCH|DOCS?$|DOCUMENTATION")  # BUILD_TESTING
ONLY_ONE_PART = re.compile(r"(?i)_ONLY$")  # BUILD_LIBRARY_ONLY

# Names that do not become axes: other platforms, host instruction sets, housekeeping, and facts about the machine.
# FOO_VULKAN, in any build system
UNRELATED_OPTION = re.compile(
    r"(?i)(?:^|[_-])(?:METAL|VULKAN|SYCL|OPENCL|MUSA|CANN|WEBGPU|WASM|ACCELERATE|DOC(?:S|UMENTATION)?|DOXYGEN|SPHINX"
    r"|INSTALL|PACKAGE|PACKAGING|S?CCACHE|SANITIZ\w+|[ATU]B?SAN|COVERAGE|GCOV|GPROF|LTO|IPO|TIDY|CPPCHECK|CLANG.FORMAT|IWYU"
    r"|AVX\w*|SSE\w*|AMX|NEON|SVE|RVV|VERBOSE)(?:[_-]|$)"
)
# if(ZLIB_FOUND)
SET_BY_CMAKE = re.compile(
    r"_|CMAKE_|PROJECT_|CPACK_|CTEST_|ARG[CVN]|\w*_(FOUND|VERSION\w*|DIRS?|ROOT|PATH|LIBRAR(Y|IES)|EXECUTABLE)$"
    r"|(WIN32|WINCE|UNIX|LINUX|BSD|APPLE|IOS|ANDROID|CYGWIN|MINGW|MSYS|MSVC\w*|XCODE\w*|EMSCRIPTEN|WINDOWS\w*|SKBUILD\w*"
    r"|NOT|AND|OR|ON|OFF|TRUE|FALSE|YES|NO)$"
)
IGNORED_IN_PRESET = re.compile(r"CMAKE_(?!BUILD_TYPE$|\w+_STANDARD$)\w*|\w*(ARCH|GPU_TARGETS)\w*")  # CMAKE_C_COMPILER
# --enable-silent-rules
GENERIC_FEATURE = re.compile(
    r"option-checking|silent-rules|dependency-tracking|maintainer-mode|shared|static|fast-install|libtool-lock|pic"
    r"|largefile|year2038|nls|rpath|ltdl-\w+|(doxygen|docs?|documentation|man|manpages|gcov|coverage|valgrind)(-.*)?"
)
# ifdef MPI_HOME
IGNORED_IN_MAKE = re.compile(
    r"(?i)(?:\w+_)?(?:OS|UNAME\w*|PLATFORM|HOME|PATH|DIR|ROOT|PREFIX|\w*FLAGS|LIBS|ARCHS?|SMS?|GENCODE|COMPUTE\w*"
    r"|VERBOSE|QUIET|SILENT)|MAKE\w*|SHELL|CC|CXX|NVCC|HIPCC|V|Q|DESTDIR"
)
# ifeq ($(SYSTEM),Darwin)
PLATFORM = re.compile(r"(?i)darwin|linux|windows\w*|win(32|64)|mingw\w*|cygwin|\w*bsd|x86_64|aarch64|arm\w*|ppc64\w*")
# getenv("USE_ROCM")
IGNORED_IN_SETUP = re.compile(r"(?i)(^|_)(ROCM|HIP|AMD|XPU|SYCL|MPS|METAL|NPU|MUSA|HOME|PATH|DIR|ROOT|ARCH_LIST)(_|$)")
# #ifdef WIN32
FOREIGN_MACRO = re.compile(
    r"_|(WIN|WINAPI|APPLE|ANDROID|EMSCRIPTEN|MSVC|DOXYGEN|SWIG|NV|PLATFORM|ARDUINO|TARGET_OS|COMPILER)(\d+|_|$)"
    r"|(CUDA|CUDART|CUBLAS|CUDNN|NCCL|CUB|THRUST|CCCL|HIP|ROCM|TORCH|BOOST|PY)_\w*(VERSION|MAJOR|MINOR)"
    r"|\w*(DOXYGEN|MUSA|SYCL|OPENCL|METAL|ACCELERATE)\w*$|HAVE_CONFIG_H$|(linux|unix|defined|true|false)$"
    r"|(\w+_)?(NEON|SVE|VSX|ALTIVEC|RVV|WASM|AVX\w*|SSE\d*)(_|$)"
)
READ_BY_TOOLKIT = re.compile(r"NDEBUG$|_|(?:CUB|THRUST|CCCL|LIBCUDACXX|CUDA_API|HIP)_")  # -DTHRUST_DEBUG

OPPOSITES = {"1": "0", "true": "false", "on": "off", "yes": "no", "y": "n"}  # DEBUG ?= 0 can also be 1
OPPOSITES |= {off: on for on, off in OPPOSITES.items()}
OFF = re.compile(r"(?i)off|no|false|0|")  # WITH_CUDA=OFF
