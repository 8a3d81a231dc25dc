"""Find the goals that build GPU files which the default goal leaves out.

A goal may also publish or delete something. So one is made only if a dry run shows that it does nothing but build.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase

from everybuild.buildsystems.gpu import GPU_SUFFIXES
from everybuild.toolchains.arguments import tool_of

_MOST_DRY_RUNS = 32
_RULE = re.compile(r"(?m)^(?<!# Not a target:\n)([^\s#:=%.][^\s:=%]*|\./\S+)::?((?: [^=\n]*)?)\n((?:[#\t].*\n)*)")
_VARIABLE = re.compile(r"(?m)^(\w+) :?= (.*)")
_RUNS_IN_A_DRY_RUN = re.compile(r"(?m)^\t[@\s-]*\+|^\t.*\$[({](?:MAKE\b|shell )")
_HARMLESS = frozenset({"cd", "mkdir", "echo", "printf", "touch", "cp", "mv", "ln", "ranlib", "strip", "true", ":"})


def goals_for(missing: Collection[str], database: str, dry_run: Callable[[str], str]) -> Iterator[str]:
    """`database` is what `make -p` prints, and `dry_run` gives the commands of one goal."""
    variables = dict(_VARIABLE.findall(database))
    rules = {name: (needs.split(), recipe) for name, needs, recipe in _RULE.findall(database.partition("\n# Files")[2])}
    stems = {os.path.splitext(os.path.basename(name))[0] for name in missing}
    likely = []
    for goal in sorted(rules):
        needed = _closure(goal, rules)
        recipes = "".join(re.sub(r"(?m)^#.*", "", rules[name][1]) for name in needed if name in rules)
        values = (variables.get(name, "") for name in re.findall(r"\$[({](\w+)", recipes))
        text = " ".join([*needed, recipes, *values])
        is_named = not stems.isdisjoint(re.findall(r"[\w+-]+", text)) or re.search(r"\*\.(?:cu|hip)\b", text)
        if is_named and not _RUNS_IN_A_DRY_RUN.search(recipes):
            likely.append((-len(needed), goal))
    left = set(missing)
    for _, goal in sorted(likely)[:_MOST_DRY_RUNS]:  # a program comes before its objects, so that it is linked too
        if left and (named := _named(script := dry_run(goal), left)) and _only_builds(script):
            left -= named
            yield goal


def _closure(goal: str, rules: dict[str, tuple[list[str], str]]) -> set[str]:
    met, pending = {goal}, [goal]
    while pending:
        fresh = set(rules.get(pending.pop(), ([], ""))[0]) - met
        met |= fresh
        pending += fresh
    return met


def _named(script: str, files: Collection[str]) -> set[str]:
    patterns = {os.path.normpath(word) for word in script.split() if word.endswith(GPU_SUFFIXES)}
    return {
        name for name in files if any(fnmatchcase(f"/{name}", f"*/{p}") or p.endswith(f"/{name}") for p in patterns)
    }


def _only_builds(script: str) -> bool:
    """A program with GPU code may be called too: only a stand-in that does nothing takes its place."""
    plain = re.sub(r"""'[^']*'|"[^"$`]*"|\d*>&\d""", "''", script.replace("\\\n", " "))
    commands = [words for part in re.split(r"[\n;&|]", plain) if (words := part.split())]
    by_gpu = " ".join(" ".join(words) for words in commands if tool_of(words[0]) in ("cuda", "rocm"))
    programs = {f"./{name.removeprefix('./')}" for name in re.findall(r" -o (\S+)", by_gpu)}
    is_known = all(tool_of(words[0]) or words[0] in _HARMLESS or words[0] in programs for words in commands)
    return is_known and not re.search(r"`|\$\(", plain)
