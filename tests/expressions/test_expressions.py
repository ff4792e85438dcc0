import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statserve.errors import InvalidInput
from statserve.expressions.evaluation import Expression

COLUMNS = {
    "a": np.array([3.0, np.nan]),
    "odd name": np.array([2.0, 2.0]),
    "town": np.array(["Oslo", None], dtype=object),
    "x": np.array([[1.0, 2.0], [3.0, 4.0]]),
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("-a^2", [-9, np.nan]),
        ("2^3^2 + 2**-1", [512.5, 512.5]),
        ("8 / 4 / 2 - 1 - 1", [-1, -1]),
        ("`odd name` * row + pi", [2 + math.pi, 4 + math.pi]),
        ("not A > 5 and town == 'Oslo'", [1, np.nan]),
        ("a > 5 or true", [1, 1]),
        ("a > 1 and false", [0, 0]),
        ("sum(x^2) + mean(x)", [12, 23]),
        ("min(a, 1, 2) + max(x)", [4, np.nan]),
        ("logistic(0) + exp(log(sqrt(abs(-4)))) + tanh(sin(0)) + cos(0)", [3.5, 3.5]),
        ("+".join(["1"] * 4000), [4000, 4000]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_meaning(source, expected):
    assert Expression(source).evaluate(COLUMNS, 2) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("a +", "character 4"),
        ("a = 1", "=="),
        ("1 < a < 2", "and"),
        ("b", "'b'"),
        ("open(a)", "'open'"),
        ("town + 1", "text"),
        ("town == 1", "text with a number"),
        ("x", "sum"),
        ("(" * 60 + "1" + ")" * 60, "50 deep"),
        ("-" * 5000 + "1", "50 deep"),
        ("1" * 10_001, "10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named(source, words):
    with pytest.raises(InvalidInput, match=words):
        Expression(source).evaluate(COLUMNS, 2)


TOKENS = [
    *"()+-*/^,<`'\" .",
    "==",
    " and ",
    " not ",
    "a",
    "x",
    "town",
    "1",
    "1e999",
    "sum(",
    "min(",
    "exp(",
    "row",
    "'t'",
]


@settings(max_examples=1500)
@given(st.text() | st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_any_text_gives_numbers_or_a_refusal(source):
    with suppress(InvalidInput):
        assert Expression(source).evaluate(COLUMNS, 2).shape == (2,)
