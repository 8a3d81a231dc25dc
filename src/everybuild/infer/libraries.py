"""Which of the CUDA toolkit's libraries a project includes or links, from a quick look at its text."""

import re
from collections.abc import Iterable

from everybuild.buildsystems.texts import INCLUDE, SOURCE, texts_of
from everybuild.project.matrix import Matrix
from everybuild.settings import Settings
from everybuild.space import TOOLKIT
from everybuild.store.checkout import Checkout
from everybuild.toolchains.libraries import DRIVER, LIBRARIES
from everybuild.toolchains.services import Services

_WORD = re.compile(r"[\w./:-]+")
_THE_DRIVER = re.compile(
    r"""-lcuda\b|cuda_driver|libcuda\.so|CUDA_CUDA_LIB|stubs|cuInit|libraries ?[(=][^)\]]*[\s"']cuda[\s)"']"""
    r"""|(?i:find_library|dependency|AC_CHECK_LIB) ?\([^)]*\b(?:lib)?cuda[\s)"'\]]"""
)
_FROM_TORCH = re.compile(r"ATen/(?:cuda|cudnn|native/cuda)/")
_TORCH_NEEDS = ("libcublas-dev", "libcusparse-dev", "libcusolver-dev", "libcurand-dev")
"""What PyTorch's CUDA headers include."""


def provide_libraries(services: Services, settings: Settings, matrix: Matrix) -> None:
    """Give each CUDA toolkit of the space the libraries that the project uses."""
    keys = [matrix.space.toolkits[value] for value in matrix.space.values_in(matrix.usable, TOOLKIT)]
    if toolkits := [key for key in keys if key.platform == "cuda"]:
        build = settings.build
        flags = [*build.flags, *build.link_flags, *build.configure_args]
        packages = libraries_wanted(services.checkout, flags)
        for toolkit in toolkits:
            services.toolbox.provide(toolkit, packages)


def libraries_wanted(checkout: Checkout, flags: Iterable[str] = ()) -> list[str]:
    """The packages that the project uses under any condition. One that is not needed costs only kilobytes."""
    headers: set[str] = set()
    build_text = [" ".join(flags)]
    for name, text in texts_of(checkout):
        if SOURCE.search(name):
            headers.update(header.decode("latin-1") for header in INCLUDE.findall(text))
        else:
            build_text.append(text.decode("latin-1"))
    words = {word for text in build_text for word in _WORD.findall(text)}
    headers |= {word for word in words if word.endswith(".h")}
    linked = "\n".join(words)
    wanted = {DRIVER} if any(map(_THE_DRIVER.search, build_text)) else set()
    for package, library in LIBRARIES.items():
        named = rf"(?m)(?:^|^-l|::|\bCUDA_|\blib)(?i:{library.linked_as})(?:$|_static|_LIBRAR|\.so)"
        if any(map(re.compile(library.headers).match, headers)) or (package != DRIVER and re.search(named, linked)):
            wanted.add(package)
    return sorted(wanted.union(_TORCH_NEEDS if any(map(_FROM_TORCH.match, headers)) else ()))
