import pytest

from mezzotint import MezzotintError
from mezzotint.analysis.sweep.formula import parse_formula

VALUES = {"lanes": 4, "host.cores": 2, "offload": "paper", "in_place": False, "joules": None}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("lanes * host.cores - -1", 9),
        ("1 < lanes <= 3", False),
        ("offload == 'paper' and not (lanes % 2 or in_place == true)", True),
        ("joules < 5", None),
        ("lanes / 0", None),
    ],
)
def test_a_formula_has_its_usual_value(text, value):
    assert parse_formula(text, VALUES).value(VALUES) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lane < 2", "Did you mean lanes"),
        ("offload == all", "quotes"),
        ("lanes = 2", "Cannot read"),
        ("print(1)", "Cannot read"),
        ("lanes.real", "no key"),
        ("9 ** 9 ** 9", "Cannot read"),
        ("1" + "+1" * 200, "300 characters"),
        ("offload * 999999999999", "text as a number"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_but_arithmetic_on_known_names_is_refused(text, message):
    with pytest.raises(MezzotintError, match=message):
        parse_formula(text, VALUES).value(VALUES)
