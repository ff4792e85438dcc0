"""What every method must do. A new method fails here until it is given a fixed setting below."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from statserve.methods import METHODS
from statserve.models import archive
from tests.direct import fit, scores

FIXED = {
    "ols": {},
    "ridge": {"lambda": 3},
    "lasso": {"lambda": 2},
    "knn": {"k": 5},
    "subset": {"size": 3},
    "logistic": {},
    "glm": {},
    "elastic_net": {"lambda": 2},
    "pcr": {"components": 3},
    "pls": {"components": 2},
    "additive": {},
    "auto": {},
}
CASES = [(kind, classes) for kind in METHODS for classes in (0, 2, 3) if classes or not METHODS[kind].classes_only]
pytestmark = pytest.mark.parametrize(("kind", "classes"), CASES)


def rows(classes, n=90, seed=0, noise=1.5):
    rng = np.random.default_rng(seed)
    a, b, flag, level = rng.normal(size=n), rng.normal(size=n), rng.random(n) < 0.5, rng.integers(3, size=n)
    y = a - b + flag + (level == 1) + noise * rng.normal(size=n)
    y = np.array(list("pqr"))[np.digitize(y, [0, 1.5][: classes - 1])] if classes else y
    return pl.DataFrame({"a": a, "b": b, "flag": flag, "colour": np.array(["red", "green", "blue"])[level], "y": y})


def predicted(kind, train, new):
    return scores(fit(train, {"kind": kind} | FIXED[kind]), new)


def test_the_order_of_rows_and_columns_does_not_matter(kind, classes):
    train, new = rows(classes), rows(classes, 20, seed=1)
    shuffled = train.sample(fraction=1, shuffle=True, seed=0).select(train.columns[::-1])
    assert predicted(kind, shuffled, new) == approx(predicted(kind, train, new), abs=1e-7)


def test_units_and_origins_do_not_matter(kind, classes):
    train, new = rows(classes), rows(classes, 20, seed=1)
    changes = {"a": pl.col("a") * 1e9, "b": pl.col("b") / 1e6 + 1}
    changed = predicted(kind, train.with_columns(**changes), new.with_columns(**changes))
    assert changed == approx(predicted(kind, train, new), abs=1e-7)


def test_the_names_of_levels_do_not_matter(kind, classes):
    # Subset selection chooses among the contrasts with the first level, so that one must stay first.
    renamed = pl.col("colour").replace({"red": "c", "green": "d", "blue": "a" if kind == "subset" else "z"})
    train, new = rows(classes), rows(classes, 20, seed=1)
    changed = predicted(kind, train.with_columns(renamed), new.with_columns(renamed))
    assert changed == approx(predicted(kind, train, new), abs=1e-7)


def test_shifting_the_target_or_renaming_classes_carries_through(kind, classes):
    train, new = rows(classes), rows(classes, 20, seed=1)
    before = predicted(kind, train, new)
    if classes:
        assert before.sum(axis=1) == approx(1)
        assert before.min() >= 0
        after = predicted(kind, train.with_columns(pl.col("y").replace("p", "z")), new)
        assert np.roll(after, 1, axis=1) == approx(before, abs=1e-6)
    else:
        assert predicted(kind, train.with_columns(pl.col("y") + 1e6), new) - 1e6 == approx(before, abs=1e-7)


def test_a_constant_target_is_predicted(kind, classes):
    train = rows(classes).with_columns(y=pl.lit("p" if classes else 0.1))
    assert scores(fit(train, {"kind": kind}, cv={}), train) == approx(1 if classes else 0.1)


def test_constant_features_leave_the_base_rate(kind, classes):
    train = rows(classes).select("y", a=pl.lit(0.1), colour=pl.lit("red"))
    base = train["y"].value_counts(normalize=True).sort("y")["proportion"].to_list() if classes else train["y"].mean()
    assert scores(fit(train, {"kind": kind}, cv={}), train)[0] == approx(base)


def test_a_rare_class_and_a_level_missing_from_a_fold_do_not_break_tuning(kind, classes):
    train = rows(classes)
    train[0, "colour"] = "mauve"
    if classes:
        train[1, "y"] = "rare"
    model = fit(train, {"kind": kind}, cv={"folds": 5})
    assert model.info.metrics.cv.n == len(train)
    assert 0 < (model.info.metrics.cv.brier if classes else model.info.metrics.cv.mse / 10) < 0.8


def test_a_saved_model_is_the_same_model(kind, classes):
    train = rows(classes)
    model = fit(train, {"kind": kind}, cv={"folds": 3}, test={"fraction": 0.2})
    loaded = archive.load(archive.dump(model))
    assert (loaded.info, loaded.summary) == (model.info, model.summary)
    assert (scores(loaded, train) == scores(model, train)).all()


def test_it_learns_a_strong_signal(kind, classes):
    train, new = rows(classes, 300, noise=0.3), rows(classes, 200, seed=1, noise=0.3)
    predictions = scores(fit(train, {"kind": kind}, cv={"folds": 3}), new)
    if classes:
        shares = new["y"].value_counts(normalize=True)["proportion"]
        errors = np.array(list("pqr"))[predictions.argmax(axis=1)] != new["y"].to_numpy()
        # Regressing indicators masks the middle of three classes, so it can only halve the errors of a guess.
        assert errors.mean() < 0.6 * (1 - shares.max())
    else:
        assert np.mean((predictions - new["y"].to_numpy()) ** 2) < new["y"].var() / 10


def test_equal_weights_are_no_weights_and_unequal_ones_count(kind, classes):
    train, new = rows(classes), rows(classes, 20, seed=1)
    method = {"kind": kind} | FIXED[kind]
    plain = predicted(kind, train, new)
    assert scores(fit(train.with_columns(w=1.0), method, weights="w"), new) == approx(plain, abs=1e-7)
    favoured = pl.col("y") == "p" if classes else pl.col("y") > 1
    tilted = scores(fit(train.with_columns(w=1 + 4.0 * favoured), method, weights="w"), new)
    assert (tilted - plain).reshape(20, -1)[:, 0].mean() > 0.05
