import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everybuild import EverybuildError
from everybuild.space import Axis, Space, boxes, format_condition, implies, names, parse_condition
from everybuild.space.sample import covering, partition


def make_space():
    space = Space(
        [
            Axis.plain("toolkit", "toolkit", ["cuda-12.0", "cuda-12.2", "cuda-13.0", "rocm-5.2"]),
            Axis.plain("arch", "arch", ["sm_52", "sm_60", "sm_80", "sm_90", "sm_90a", "gfx90a"]),
            Axis.plain("LEGACY", "macro", [False, True]),
            Axis.plain("TILE", "macro", [32, 64, 128]),
            Axis.member_of("DTYPES", "fp16"),
            Axis.member_of("DTYPES", "fp8"),
        ]
    )
    space = space.restricted(
        parse_condition(space, "toolkit == rocm-5.2 and arch == gfx90a or toolkit != rocm-5.2 and arch != gfx90a")
    )
    return space.restricted(~parse_condition(space, "toolkit == cuda-13.0 and arch < sm_75"))


SPACE = make_space()
EVERY = [c for c in itertools.product(*map(range, map(len, SPACE.cells))) if implies(SPACE.point(c), SPACE.universe)]
cells = st.sampled_from([cell for axis in SPACE.cells for cell in axis])
conditions = st.recursive(
    cells,
    lambda inner: st.one_of(
        inner.map(lambda c: ~c),
        st.tuples(inner, inner).map(lambda pair: pair[0] & pair[1]),
        st.tuples(inner, inner).map(lambda pair: pair[0] | pair[1]),
    ),
    max_leaves=10,
)


@pytest.mark.parametrize(
    "text",
    [
        "always",
        "never",
        "toolkit >= cuda-12.2 and arch <= sm_52",
        "fp16 in DTYPES and fp8 in DTYPES",
        "not LEGACY or TILE == 128",
        "arch == sm_90",
        "arch >= sm_80 and arch <= sm_90",
        "LEGACY and (TILE == 32 or arch <= sm_52)",
    ],
)
def test_short_forms_stay(text):
    assert format_condition(SPACE, parse_condition(SPACE, text)) == text


@pytest.mark.parametrize(
    ("long", "short"),
    [
        ("arch == sm_52 or arch == SM_60", "arch <= sm_60"),
        ("not (TILE == 32 or TILE == 64)", "TILE == 128"),
        ("LEGACY and TILE > 32 or LEGACY and TILE == 32", "LEGACY"),
        ("toolkit > 12.2 and arch < 8.0", "never"),
        ("fp16 in DTYPES and fp8 not in DTYPES", "fp8 not in DTYPES"),
        ("LEGACY == false", "not LEGACY"),
        ("arch == gfx90a", "toolkit == rocm-5.2"),
    ],
)
def test_long_forms_shrink(long, short):
    assert format_condition(SPACE, parse_condition(SPACE, long)) == short


@given(conditions)
def test_printing_and_parsing_give_the_condition_back(condition):
    assert parse_condition(SPACE, format_condition(SPACE, condition)) & SPACE.universe == condition & SPACE.universe


@given(conditions)
def test_boxes_and_counts_match_the_listed_configurations(condition):
    found = boxes(SPACE, condition)

    def in_a_box(config):
        values = {axis.name: axis.values[value] for axis, value in zip(SPACE.axes, config, strict=True)}
        return any(all(values[name] in allowed for name, allowed in box.items()) for box in found)

    members = [config for config in EVERY if implies(SPACE.point(config), condition)]
    assert members == list(filter(in_a_box, EVERY))
    assert SPACE.count(condition) == len(members)


@given(st.lists(conditions, max_size=5))
def test_a_partition_is_whole_and_each_part_is_decided(splitters):
    parts = list(partition(SPACE.universe, splitters))
    assert sum(map(SPACE.count, parts)) == len(EVERY)
    assert all(implies(part, s) or implies(part, ~s) for part in parts for s in splitters)


@given(st.lists(conditions, max_size=12))
def test_a_covering_sample_meets_every_demand(wishes):
    demands = [wish & SPACE.universe for wish in wishes]
    met = SPACE.any(map(SPACE.point, covering(SPACE, demands)))
    assert all((demand & met).satisfiable() for demand in demands if demand.satisfiable())


def test_a_trillion_is_counted_exactly():
    space = Space([Axis.plain(f"S{n}", "macro", [False, True, 7]) for n in range(60)])
    assert space.count(space.true) == 3**60


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("tolkit == cuda-12.0", "did you mean `toolkit`"),
        ("LEGACY && TILE == 32", "write `and` for `&&`"),
        ("TILE == 33", "TILE is never `33`"),
        ("fp61 in DTYPES", "did you mean `fp16`"),
        ("DTYPES == fp8", "write `fp16 in DTYPES`"),
        ("(LEGACY", "expected `\\)`"),
        ("arch", "expected a comparison"),
        ("", "expected the name of an axis"),
        ("(" * 500, "nest deeper"),
    ],
)
def test_bad_conditions_say_what_is_wrong(text, said):
    with pytest.raises(EverybuildError, match=said):
        parse_condition(SPACE, text)


@given(st.lists(st.sampled_from(["arch", "TILE", "<", "==", "(", ")", "in", "not", "or", "32", "sm_80", '"', ","])))
def test_any_words_parse_or_are_refused_clearly(words):
    try:
        assert SPACE.count(parse_condition(SPACE, " ".join(words))) >= 0
    except EverybuildError as error:
        assert "in the condition" in str(error)


@pytest.mark.parametrize(
    ("word", "key"),
    [
        *((word, "sm_80") for word in ("SM_80", "80", "8.0", "compute_80")),
        ("12.0a", "sm_120a"),
        ("sm_70+SM_90", "sm_70+sm_90"),
        ("gfx90a:xnack++gfx1030", "gfx90a:xnack++gfx1030"),
        ("sm_70+gfx906", None),
        ("ampere", None),
    ],
)
def test_architecture_spellings(word, key):
    assert names.arch_key(word) == key
