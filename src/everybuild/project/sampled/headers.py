"""Join the generated files of all samples into one tree, in which a line that varies stands under a guard."""

import re
from collections.abc import Sequence

import msgspec

from everybuild.model.places import C_LIKE
from everybuild.project.sampled.facts import Facts, numbered
from everybuild.project.sampled.samples import Sample
from everybuild.space import Cond, implies
from everybuild.store import Store
from everybuild.store.trees import tree_files

_NOT_A_WHOLE_LINE = re.compile(rb"\s*#\s*(?:if|el|endif)|.*\\\s*$|(?!.*/\*).*\*/|.*/\*(?!.*\*/)")


def joined_tree(store: Store, samples: Sequence[Sample], whole: Cond, guards: dict[Cond, str]) -> str:
    """`guards` gains the macro that stands for each condition."""
    trees = [(sample, tree_files(store, sample.configured.tree)) for sample in samples if sample.configured.tree]
    joined = {name: digest for _, files in reversed(trees) for name, digest in files.items()}
    for name, first in joined.items():
        if C_LIKE.search(name) and any(files.get(name, first) != first for _, files in trees):
            lines: Facts[tuple[bytes, int]] = Facts()
            for sample, files in trees:
                if name in files:
                    support = sample.support if lines.when else whole
                    lines.learn(numbered(store.blob(files[name]).split(b"\n")), sample.point, support)
            varying = {line: when for line, when in lines.when.items() if not implies(whole, when)}
            if not any(_NOT_A_WHOLE_LINE.match(text) for text, _ in varying):
                names = {
                    line: guards.setdefault(when, f"EVERYBUILD_WHEN_{len(guards)}") for line, when in varying.items()
                }
                texts = (
                    b"#ifdef %b\n%b\n#endif" % (names[line].encode(), line[0]) if line in names else line[0]
                    for line in lines.when
                )
                joined[name] = store.add_blob(b"\n".join(texts))
    return store.add_blob(msgspec.msgpack.encode(joined)) if trees else ""
