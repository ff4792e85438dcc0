import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.stats import sem
from sklearn.model_selection import TimeSeriesSplit

from statserve.errors import InvalidInput
from statserve.models.comparing import Comparison
from statserve.models.comparison_specs import ComparisonSpec
from statserve.tables.table import Table
from tests.direct import answer, codes, fit, frame, run, scores


def awkward(n=48, *, gaps=False, rare=False):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=n) + 1e4, rng.exponential(size=n)
    colour = np.array(["red", "green", "blue"])[np.arange(n) // 4 % 3]
    colour[0] = "cyan" if rare else colour[0]
    y = a - 1e4 + b + (colour == "red") + rng.normal(size=n)
    b = pl.Series(np.where((rng.random(n) < 0.2) & gaps, np.nan, b), nan_to_null=True)
    return pl.DataFrame({"a": a, "b": b, "colour": colour, "part": np.arange(n) % 4, "y": y})


def by_hand(rows, method, parts, **spec):
    """Each fold's losses, from a fit to its training rows alone."""
    losses = []
    for train, held in parts:
        model = fit(rows[train], method, exclude=["part"], **spec)
        found, y = scores(model, rows[held]), rows["y"][held].to_numpy()
        losses.append((found[:, 1] - y) ** 2 if model.schema.classes else (found - y) ** 2)
    return losses


def standard_error(losses):
    """Of folds × rows: the folds', or the rows' own if that is larger."""
    return max(sem(np.mean(losses, axis=1)), sem(np.ravel(losses)))


@pytest.mark.parametrize("twist", ["plain", "gaps", "rare", "classes"])
@pytest.mark.parametrize(
    "method",
    [
        {"kind": "ols", "degree": [1, 2]},
        {"kind": "ridge", "lambda": [10, 1]},
        {"kind": "ridge", "df": [1, 3]},
        {"kind": "lasso", "lambda": [5, 1]},
        {"kind": "lasso", "bound": [0.5, 1], "intercept": False},
        {"kind": "knn", "k": [7, 2]},
        {"kind": "subset", "size": [1, 3]},
    ],
    ids=str,
)
def test_cross_validation_equals_refitting_by_hand(method, twist):
    rows = awkward(gaps=twist == "gaps", rare=twist == "rare")
    rows = rows.with_columns(pl.col("y") > 1.3) if twist == "classes" else rows
    model = fit(rows, method, cv={"column": "part"}, missing="impute")
    parts = [(np.flatnonzero(rows["part"] != k), np.flatnonzero(rows["part"] == k)) for k in range(4)]
    for leg in model.paths:
        for setting, error, se in zip(leg.settings, leg.errors, leg.standard_errors, strict=True):
            losses = by_hand(rows, method | setting, parts, missing="impute")
            assert (error, se) == approx((np.mean(losses), standard_error(losses)), rel=1e-6)


@pytest.mark.parametrize("method", [{"kind": "ols"}, {"kind": "ridge", "lambda": 2}, {"kind": "knn", "k": 3}], ids=str)
@pytest.mark.parametrize("rare", [False, True])
def test_leave_one_out_and_ordered_folds_equal_refitting_by_hand(method, rare):
    rows, every = awkward(50, rare=rare), np.arange(50)
    for cv, parts in [
        ({"folds": "loo"}, [(np.delete(every, i), every[[i]]) for i in every]),
        ({"folds": 3, "ordered": True}, list(TimeSeriesSplit(3).split(every))),
    ]:
        found = fit(rows, method, cv=cv, exclude=["part"]).info.metrics.cv
        assert found.mse == approx(np.concatenate(by_hand(rows, method, parts)).mean())


@pytest.mark.parametrize("noise", [1, 1e-2, 1e-7])
def test_errors_found_from_the_folds_moments_equal_those_from_their_rows(monkeypatch, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)) * [1, 1e6, 1e-6, 0] + [1e3, 0, 0, 7]
    rows, method = frame(X, X[:, 0] + noise * rng.normal(size=300)), {"kind": "ridge", "lambda": [1e3, 1e-3, 1e-9]}
    rows, cv = rows.with_columns(part=np.arange(300) % 3), {"column": "part"}
    from_rows = fit(rows, method, cv=cv).paths[0]
    monkeypatch.setattr("statserve.selection.tuning.KEPT_SCORES", 0)
    from_moments = fit(rows, method, cv=cv).paths[0]
    assert from_moments.errors == approx(from_rows.errors, rel=1e-9, abs=0)
    parts = [(np.flatnonzero(rows["part"] != k), np.flatnonzero(rows["part"] == k)) for k in range(3)]
    for i, setting in enumerate(from_moments.settings):
        losses = by_hand(rows, method | setting, parts)
        # Moments do not give the rows' own standard error; the chosen point's rows are always scored.
        allowed = [standard_error(losses)] + [sem(np.mean(losses, axis=1))] * (i != from_moments.chosen)
        assert any(from_moments.standard_errors[i] == approx(se, rel=1e-5, abs=0) for se in allowed)
    assert from_moments.standard_errors[from_rows.chosen] == approx(
        from_rows.standard_errors[from_rows.chosen], rel=1e-8
    )


def test_the_one_standard_error_rule_takes_the_simplest_within_reach():
    (leg,) = fit(awkward(), {"kind": "lasso"}, cv={"rule": "1se"}).paths
    best = np.argmin(leg.errors)
    assert leg.chosen == np.argmax(np.array(leg.errors) <= leg.errors[best] + leg.standard_errors[best]) < best


def test_an_automatic_grid_goes_on_until_it_holds_the_minimum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    (leg,) = fit(frame(X[:, :1], 0.2 * X[:, 0] + rng.normal(size=3000)), {"kind": "knn"}).paths
    assert leg.chosen > 0
    assert leg.settings[leg.chosen]["k"] > 50
    model = fit(frame(X, X[:, 0] * 1e5 + X[:, 1] + rng.normal(size=3000)), {"kind": "lasso"})
    assert model.info.metrics.cv.mse == approx(1, rel=0.1)
    assert "optimistic_cv" in codes(model.info.notes)


def test_the_lasso_s_grid_reaches_a_minimum_that_lies_beyond_a_long_plateau():
    t = np.arange(-12.0, 12)
    assert fit({"year": 2012 + t, "y": t**3 - 80 * t}, {"kind": "lasso", "degree": 3}).info.metrics.cv.r2 > 0.99


def test_k_must_fit_the_smallest_training_part():
    with pytest.raises(InvalidInput, match="only 36 training rows"):
        fit(awkward(), {"kind": "knn", "k": [1, 40]}, cv={"folds": 4})


@pytest.mark.parametrize("method", [{"kind": "ols"}, {"kind": "lasso", "lambda": 3}, {"kind": "knn", "k": 5}], ids=str)
def test_prediction_intervals_cover_as_often_as_they_say(method):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        X = rng.normal(size=(300, 2))
        rows = frame(X, X[:, 0] + (rng.normal(size=300) if method["kind"] == "ols" else rng.standard_t(3, 300)))
        reply = answer(fit(rows[:100], method, cv={}), rows[100:], interval="prediction", level=0.9)
        covered.append((reply["lower"] <= rows["y"][100:].to_numpy()) & (rows["y"][100:].to_numpy() <= reply["upper"]))
    assert np.mean(covered) == approx(0.9, abs=0.015)


def test_a_comparison_tunes_inside_each_fold_and_pairs_the_differences():
    rows, methods = awkward(), [{"kind": "knn", "k": [1, 5, 9]}, {"kind": "ols"}]
    spec = ComparisonSpec.model_validate(
        {"dataset": "ds_0", "target": "y", "methods": methods, "cv": {"column": "part"}}
    )
    first, second = run(Comparison.of(Table(rows), spec, None))["rows"]
    parts = [(np.flatnonzero(rows["part"] != k), np.flatnonzero(rows["part"] == k)) for k in range(4)]
    knn, ols = (np.array(by_hand(rows, method, parts, cv={"column": "part"})) for method in methods)
    assert (first["method"], first["cv_error"], second["cv_error"]) == (
        {"kind": "ols"},
        approx(ols.mean()),
        approx(knn.mean()),
    )
    assert second["se"]["difference"] == approx(standard_error(knn - ols))


def test_a_comparison_warns_of_a_leak():
    rows = Table(awkward().with_columns(leak=2 * pl.col("y")))
    spec = ComparisonSpec.model_validate({"dataset": "ds_0", "target": "y", "methods": [{"kind": "ols"}]})
    assert [note["code"] for note in run(Comparison.of(rows, spec, None))["notes"]] == ["possible_leak"]


@pytest.mark.parametrize("classify", [False, True])
def test_a_comparison_says_when_no_method_beats_using_no_features(classify):
    x, y = np.random.default_rng(0).normal(size=(2, 90))
    y, part = (y > 0.5) * 1.0 if classify else y, np.arange(90) % 3
    rows = Table(pl.DataFrame({"x": x, "y": y > 0 if classify else y, "part": part}))
    spec = {"dataset": "ds_0", "target": "y", "methods": [{"kind": "knn", "k": 2}], "cv": {"column": "part"}}
    result = run(Comparison.of(rows, ComparisonSpec.model_validate(spec), None))
    assert result["baseline"] == approx(np.mean([(y[part == k] - y[part != k].mean()) ** 2 for k in range(3)]))
    assert result["notes"][-1]["code"] == "no_better_than_baseline"
