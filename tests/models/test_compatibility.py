import numpy as np
import polars as pl
import pytest

from statserve.models.compatibility import breaking_change
from tests.direct import fit

rng = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {"a": rng.normal(size=60), "b": rng.normal(size=60), "g": list("uvw") * 20, "price": rng.uniform(1, 9, 60)}
)
GAPS = ROWS.with_columns(a=pl.when(pl.col("a") < 1).then("a"))
NUMBER, CLASSES = {"derived": {"y": "price / 1000"}}, {"derived": {"y": "price > 5"}, "task": "classification"}


def info(rows=ROWS, method=None, **spec):
    return fit(rows, method or {"kind": "ols"}, **spec).info


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (NUMBER, {"derived": {"y": "log(price)"}}, "log(price)"),
        (NUMBER, NUMBER | {"exclude": ["b"]}, "no longer takes the column 'b'"),
        (NUMBER, NUMBER | {"method": {"kind": "lasso"}}, "no t intervals"),
        (NUMBER | {"rows": GAPS}, NUMBER, "missing values in 'a'"),
        (NUMBER | {"unseen": "average"}, NUMBER, "new levels and gaps"),
        (NUMBER, NUMBER | {"rows": ROWS.filter(pl.col("g") != "w")}, "'w' in 'g'"),
        (CLASSES, CLASSES | {"costs": {"1": {"0": 3}}}, "costs"),
        (CLASSES, CLASSES | {"threshold": 0.2}, "threshold"),
        (CLASSES, CLASSES | {"positive": 0}, "classes"),
    ],
)
def test_a_change_that_would_break_callers_is_named(old, new, words):
    assert words in breaking_change(info(**old), info(**new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (NUMBER, {"derived": {"y": "price/1000"}, "terms": ["spline(a, 3)", "a:g"], "transform": "log"}),
        (NUMBER | {"rows": GAPS}, NUMBER | {"rows": ROWS.filter(pl.col("g") != "w"), "unseen": "average"}),
        (NUMBER | {"method": {"kind": "knn", "k": 3}}, NUMBER | {"rows": GAPS}),
        (CLASSES, CLASSES | {"costs": {"1": {"0": 1}}, "positive": 1}),
    ],
)
def test_a_better_model_with_the_same_meaning_may_take_its_place(old, new):
    assert breaking_change(info(**old), info(**new)) is None
