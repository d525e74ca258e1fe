from itertools import count, product

import pytest

from mezzotint import MezzotintError
from mezzotint.analysis.sweep.space import make_space, parse_vary


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1, 2,4", [1, 2, 4]),
        ("1..3,8", [1, 2, 3, 8]),
        ("100..260:50", [100, 150, 200, 250]),
        ("0.1..0.3:0.1", [0.1, 0.2, 0.3]),
        ("32..512:x4", [32, 128, 512]),
        ("paper,true", ["paper", True]),
    ],
)
def test_lists_and_ranges_give_their_values(text, values):
    found = make_space(parse_vary([f"key={text}"])).values["key"]
    assert repr(list(found)) == repr(values)


def test_designs_are_numbered_with_the_last_key_fastest():
    space = make_space({"a": [1, 2], "b": ["x", "y", "z"], "c": range(4)})
    points = [tuple(space.point(index).values()) for index in range(space.size)]
    assert points == list(product([1, 2], "xyz", range(4)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["a"], "lacks a value"),
        (["a=1,,2"], "lacks a value"),
        (["a=1", "a=2"], "twice"),
        (["a=1:8"], "no range"),
        (["a=8..1"], "does not rise"),
        (["a=1..8:0"], "does not rise"),
        (["a=0..8:x2"], "does not rise"),
        (["a=1..999999999999"], "too many values"),
        (["a=1..1001", "b=1..1000"], "1,001,000 designs, and the limit is 1,000,000"),
    ],
)
def test_a_bad_or_huge_grid_is_refused(flags, message):
    with pytest.raises(MezzotintError, match=message):
        make_space(parse_vary(flags))


@pytest.mark.parametrize("values", [count(), [], "paper", 4])
def test_python_must_give_a_finite_list(values):
    with pytest.raises(MezzotintError):
        make_space({"a": values})
