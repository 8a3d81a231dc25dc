"""Write a condition as short text, or as a union of boxes. A box gives the allowed values of some axes.

A box grows from one configuration until one more value would include a configuration where the condition is false.
Combinations outside the space do not matter, which is what lets `toolkit >= cuda-12.2` stand for one toolkit when the
later ones have dropped the architecture. Minimal covers are NP-hard, so several growth orders are tried, for the
condition and for its negation, and the form with the fewest comparisons wins.
"""

import json
import re
from collections import Counter
from functools import cache
from itertools import permutations

from everybuild.space.axes import Axis, Space, Value
from everybuild.space.condition import Cond, implies
from everybuild.space.language import KEYWORDS, WORD, is_switch, values_in_order, values_that_are_on
from everybuild.space.roles import TOOLKIT

ValueSet = frozenset[int]
Box = dict[int, ValueSet]

MAX_BOXES = 128
"""Boxes beyond this number are omitted. Even a small diagram, such as `a ^ b ^ …`, may need billions."""
_MAX_BOXES_OF_NEGATION = 16
_SHOWN_OF_TOO_MANY = 3


def boxes(space: Space, condition: Cond) -> list[dict[str, list[Value]]]:
    """The condition as the `fails_in` of a report."""
    condition &= space.universe
    return [
        {space.axes[at].name: [space.axes[at].values[value] for value in sorted(box[at])] for at in sorted(box)}
        for box in _cover(space, condition, space.universe, MAX_BOXES)
    ]


def format_condition(space: Space, condition: Cond, care: Cond | None = None) -> str:
    """The shortest text that agrees with the condition wherever `care` holds (by default, in the whole space)."""
    care = space.universe if care is None else care & space.universe
    condition &= care
    if not condition.satisfiable():
        return "never"
    if condition == care:
        return "always"
    forms = []
    for negated, target in ((False, condition), (True, care & ~condition)):
        limit = _MAX_BOXES_OF_NEGATION + 1 if negated else MAX_BOXES
        cover = _cover(space, target, care, limit)
        is_whole = len(cover) < limit
        if is_whole or not negated:
            shown = cover if is_whole else cover[:_SHOWN_OF_TOO_MANY]
            terms = [_phrases(space, box, target | ~care, negated) for box in shown]
            text = _factored(terms, *(("or", "and") if negated else ("and", "or")))
            forms.append(text if is_whole else f"{text} or …")
    return min(forms, key=lambda text: (text.endswith(" …"), len(re.findall(r" and | or |, ", text))))


def _box(space: Space, box: Box) -> Cond:
    return space.all(space.among(at, values) for at, values in box.items())


def _cover(space: Space, target: Cond, care: Cond, limit: int) -> list[Box]:
    """Boxes that together cover `target`. If there are `limit` boxes, they may cover only a part of it."""
    allowed = target | ~care
    cover: list[Box] = []
    left = target
    while left.satisfiable() and len(cover) < limit:
        seed = {at: frozenset({value}) for at, value in enumerate(space.pick(left))}
        grown = [_grown(space, seed, allowed, order) for order in _orders(space, seed, allowed)]
        cover.append(max(grown, key=lambda b: (space.count(_box(space, b) & left), -len(b), _names_a_vendor(space, b))))
        left &= ~_box(space, cover[-1])
    for box in list(cover) if len(cover) < limit else ():
        if implies(target, space.any(_box(space, other) for other in cover if other is not box)):
            cover.remove(box)
    return [{at: frozenset(space.values_in(_box(space, box) & target, at)) for at in sorted(box)} for box in cover]


def _names_a_vendor(space: Space, box: Box) -> bool:
    """Its toolkits say that more plainly than a list of all its architectures."""
    if space.axes[TOOLKIT].role != "toolkit":
        return False
    vendors, named = [toolkit.platform for toolkit in space.toolkits], set(box.get(TOOLKIT, ()))
    return any(named == {at for at, own in enumerate(vendors) if own == vendor} for vendor in set(vendors))


def _orders(space: Space, seed: Box, allowed: Cond) -> list[tuple[int, ...]]:
    """Orders in which to widen the axes that matter. In a tie the first order wins; it widens `arch` last."""
    axes = [at for at in seed if space.forget(allowed, [at]) != allowed]
    axes.sort(key=lambda at: space.axes[at].role == "arch")
    return list(permutations(axes)) if len(axes) <= 4 else [tuple(axes), tuple(reversed(axes))]


def _grown(space: Space, seed: Box, allowed: Cond, order: tuple[int, ...]) -> Box:
    box = {at: seed[at] for at in order}
    for at in order:
        if len(_free_values(space, box, at, allowed)) == len(space.cells[at]):
            del box[at]
    for at in box:
        box[at] = _free_values(space, box, at, allowed)
    return box


def _free_values(space: Space, box: Box, axis: int, allowed: Cond) -> ValueSet:
    """The values that `axis` may take while the rest of the box stays as it is."""
    outside = _box(space, {at: values for at, values in box.items() if at != axis}) & ~allowed
    return frozenset(range(len(space.cells[axis]))) - frozenset(space.values_in(outside, axis))


def _phrases(space: Space, box: Box, allowed: Cond, negated: bool) -> list[str]:
    box, phrases = dict(box), []
    for at in list(box):
        axis = space.axes[at]
        every = frozenset(range(len(axis.values)))
        least, most = box[at], _free_values(space, box, at, allowed)
        if most == every:
            del box[at]
            continue
        if negated:
            least, most = every - most, every - least
        text, values = _phrase(axis, least, most)
        box[at] = every - values if negated else values
        phrases.append(text)
    return phrases


def _phrase(axis: Axis, least: ValueSet, most: ValueSet) -> tuple[str, ValueSet]:
    """The shortest text for a set of values that contains `least` and is contained in `most`."""
    atoms = _atoms(axis)
    for text, values in atoms:
        if least <= values <= most:
            return text, values
    above = [(text, values) for text, values in atoms if least <= values]
    for position, (first, some) in enumerate(above):
        for second, others in above[position + 1 :]:
            if some & others <= most and len(least) > 1:
                return f"{first} and {second}", some & others
    out = frozenset(range(len(axis.values))) - most
    for text, values in atoms if min(len(least), len(out)) > 3 else ():  # a range, and one such as `default`
        if values <= most and len(rest := least - values) == 1:
            return f"({text} or {axis.name} == {_quoted(axis.keys[min(rest)])})", values | rest
    word, listed, values = ("in", least, least) if len(least) <= len(out) else ("not in", out, most)
    return f"{axis.name} {word} ({', '.join(_quoted(axis.keys[value]) for value in sorted(listed))})", values


@cache
def _atoms(axis: Axis) -> list[tuple[str, ValueSet]]:
    """Every single comparison on an axis, the most informative first."""
    every = frozenset(range(len(axis.values)))
    if axis.role == "member":
        member = _quoted(axis.member)
        return [(f"{member} in {axis.setting}", frozenset({0})), (f"{member} not in {axis.setting}", frozenset({1}))]
    bare = []
    if is_switch(axis) or any(value is False for value in axis.values):
        bare = [(axis.name, on := values_that_are_on(axis)), (f"not {axis.name}", every - on)]
    equal = [(f"{axis.name} == {_quoted(key)}", frozenset({at})) for at, key in enumerate(axis.keys)]
    unequal = [(f"{axis.name} != {_quoted(key)}", every - {at}) for at, key in enumerate(axis.keys)]
    bounds = sorted((ranks[0], key) for key in axis.keys if len(ranks := axis.ranks(key)) == 1)
    families = Counter(rank[0] for rank, _ in bounds)
    bounds = [(rank, key) for rank, key in bounds if families[rank[0]] > 1]
    # The tightest bound comes first, so that the text claims no more than was seen.
    ordered = [(f"{axis.name} >= {_quoted(key)}", values_in_order(axis, ">=", rank)) for rank, key in bounds[::-1]]
    ordered += [(f"{axis.name} <= {_quoted(key)}", values_in_order(axis, "<=", rank)) for rank, key in bounds]
    if axis.role in ("toolkit", "arch", "std", "host", "package"):
        return [*ordered, *equal, *unequal]
    return [*bare, *equal, *ordered, *unequal]


def _quoted(word: str) -> str:
    plain = re.fullmatch(WORD, word) and word.lower() not in KEYWORDS
    return word if plain else json.dumps(word, ensure_ascii=False)


def _factored(terms: list[list[str]], inner: str, outer: str) -> str:
    """Join phrases with `inner` and terms with `outer`, writing a phrase that several terms share only once."""
    shared, uses = Counter(phrase for term in terms for phrase in term).most_common(1)[0]
    holding = [[phrase for phrase in term if phrase != shared] for term in terms if shared in term]
    if uses == 1 or not all(holding):
        return _joined([_joined(term, inner) for term in terms], outer)
    others = [term for term in terms if shared not in term]
    parts = [_joined([shared, _factored(holding, inner, outer)], inner)]
    return _joined([*parts, _factored(others, inner, outer)] if others else parts, outer)


def _joined(parts: list[str], word: str) -> str:
    if word == "and" and len(parts) > 1:
        parts = [f"({part})" if _has_bare_or(part) else part for part in parts]
    return f" {word} ".join(parts)


def _has_bare_or(text: str) -> bool:
    depth = 0
    for token in re.findall(r'"(?:[^"\\]|\\.)*"|[()]| or ', text):
        depth += (token == "(") - (token == ")")
        if token == " or " and not depth:
            return True
    return False
