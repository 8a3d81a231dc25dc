"""The translation units of a directory that is read without a build system."""

from collections.abc import Sequence

from everybuild.buildsystems.conventions import VENDORED
from everybuild.buildsystems.gpu import GPU_SUFFIXES, vendors_in
from everybuild.infer.tree import Tree
from everybuild.settings.globs import matches

_HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")


def loose_sources(tree: Tree, ignored: Sequence[str], with_host_files: bool) -> dict[str, str]:
    """Each source that no other includes, with its vendor. That is empty if it may be for either."""
    names = sorted(name for name in tree.names if not matches(name, ignored))
    has_hip = any(name.endswith(".hip") for name in names)
    by_suffix = {".cu": "cuda" if has_hip else "", ".hip": "rocm"}
    vendors = {name: by_suffix[suffix] for name in names for suffix in GPU_SUFFIXES if name.endswith(suffix)}
    for name in names if with_host_files else ():
        if name.endswith(_HOST_SUFFIXES) and tree.checkout.is_own(name) and not VENDORED.search(name):
            includes = "".join(f"#include <{header}>\n" for header in tree.headers_of(name))
            if used := vendors_in(name, includes.encode("latin-1", "replace")):
                vendors[name] = used.pop() if len(used) == 1 else ""
    tree.directories.clear()  # those that only the other files need
    included = tree.follow(list(vendors))
    return {name: vendor for name, vendor in vendors.items() if name not in included}
