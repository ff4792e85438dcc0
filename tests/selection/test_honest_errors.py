"""The reported error is what fresh rows show, whatever the rows have in common."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import roc_auc_score

from statserve.errors import InvalidInput
from statserve.models.comparing import Comparison
from statserve.models.comparison_specs import ComparisonSpec
from statserve.selection.copies import find_originals
from statserve.selection.metrics import auc
from statserve.tables.table import Table
from tests.direct import answer, codes, fit, frame, generators, run, scores

OLS, KNN = {"kind": "ols"}, {"kind": "knn"}


def copied(rng, n, *, fresh):
    X = rng.normal(size=(n, 3))
    rows = frame(X, X[:, 0] + rng.normal(size=n))
    return rows if fresh else rows[rng.permutation(np.tile(np.arange(n), 2))]


def grouped(rng, n, *, fresh):
    """Each patient's rows are nearly the same."""
    patient = np.arange(n) if fresh else np.repeat(np.arange(n), 4)
    X = rng.normal(size=(n, 3))[patient] + rng.normal(size=(len(patient), 3)) / 20
    y = X[:, 0] + rng.normal(size=n)[patient] + rng.normal(size=len(patient)) / 5
    return frame(X, y).with_columns(patient=patient)


def honesty(model, fresh):
    """The cross-validated error, the test error, the fresh rows' error, and their coverage at 90%."""
    reply, y = answer(model, fresh, interval="prediction", level=0.9), fresh["y"].to_numpy()
    covered = (reply["lower"] <= y) & (y <= reply["upper"])
    return (
        model.info.metrics.cv.mse,
        model.info.metrics.test.mse,
        np.mean((y - reply["predictions"]) ** 2),
        covered.mean(),
    )


@pytest.mark.parametrize(("draw", "cv"), [(copied, {}), (grouped, {"column": "patient", "folds": 10})])
@pytest.mark.parametrize("method", [KNN, KNN | {"k": 1}], ids=str)
def test_errors_and_coverage_match_fresh_rows_under_copies_and_groups(draw, cv, method):
    rng = np.random.default_rng(0)
    models = [fit(draw(rng, 200, fresh=False), method, cv=cv, test={"fraction": 0.25}) for _ in range(25)]
    cv_error, test_error, truth, coverage = np.mean(
        [honesty(each, draw(rng, 400, fresh=True)) for each in models], axis=0
    )
    assert [cv_error, test_error] == approx([truth, truth], rel=0.1)
    assert coverage == approx(0.9, abs=0.02)


@pytest.mark.parametrize("newest_first", [False, True])
def test_errors_and_coverage_match_the_future_when_rows_are_in_time(newest_first):
    """The level wanders, so a row's neighbours in time would give it away."""
    rng, figures = np.random.default_rng(0), []
    days = np.datetime64("2020-01-01") + np.arange(330)
    for _ in range(40):
        level = np.convolve(rng.normal(size=339), np.ones(10) / np.sqrt(10), "valid")
        rows = pl.DataFrame({"day": days, "t": np.arange(330.0), "y": level + rng.normal(size=330) / 2})
        past = rows[:300].reverse() if newest_first else rows[:300]
        model = fit(past, KNN | {"k": 3}, cv={"ordered": True}, test={"fraction": 0.1, "refit": True})
        figures.append(honesty(model, rows[300:]))
    cv_error, test_error, truth, coverage = np.mean(figures, axis=0)
    assert [cv_error, test_error] == approx([truth, truth], rel=0.25)
    assert coverage == approx(0.9, abs=0.05)


def test_a_fixed_fit_s_intervals_are_not_flattered_by_copies():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(10):
        model, fresh = fit(copied(rng, 500, fresh=False), KNN | {"k": 1}), copied(rng, 500, fresh=True)
        reply, y = answer(model, fresh, interval="prediction", level=0.9), fresh["y"].to_numpy()
        covered.append((reply["lower"] <= y) & (y <= reply["upper"]))
    assert np.mean(covered) == approx(0.9, abs=0.02)


@settings(max_examples=40)
@given(generators, st.integers(1, 6), st.integers(2, 12), st.booleans())
def test_rows_alike_by_chance_are_hardly_ever_copies(rng, p, levels, redundant):
    X = rng.integers(levels, size=(800, p))
    columns = [*X.T, *(X.T * 2 if redundant else []), X[:, 0] + rng.integers(2, size=800)]
    originals = find_originals([pl.Series(column) for column in columns], np.arange(800))
    assert originals is None or np.mean(originals != np.arange(800)) < 0.02


def test_two_related_and_rounded_columns_have_no_copies():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        power = rng.lognormal(4.6, 0.35, 400).round()
        mileage = (2200 / power * rng.lognormal(0, 0.15, 400)).round(seed % 2)
        assert find_originals([pl.Series(power), pl.Series(mileage)], np.arange(400)) is None


@pytest.mark.parametrize("continuous", [0, 1, 2])
def test_copies_are_found_among_discrete_columns_too(continuous):
    rng = np.random.default_rng(0)
    columns = [*rng.integers(6, size=(2 if continuous else 9, 300)), *rng.normal(size=(continuous, 300))]
    rows = np.concatenate([np.arange(300), np.arange(100)])
    originals = find_originals([pl.Series(column[rows]) for column in columns], np.arange(400))
    assert np.mean(originals[300:] == np.arange(100)) > 0.95


def test_training_rows_in_a_test_dataset_are_refused_or_if_very_few_left_out():
    rng = np.random.default_rng(0)
    train, fresh = copied(rng, 100, fresh=True), copied(rng, 300, fresh=True)
    with pytest.raises(InvalidInput, match="its row 301 is row 8 there"):
        fit(train, OLS, test={"dataset": "ds_1"}, test_rows=pl.concat([fresh, train[7:30]]))
    model = fit(train, OLS, test={"dataset": "ds_1"}, test_rows=pl.concat([fresh, train[7]]))
    assert (model.info.metrics.test.n, codes(model.info.notes)) == (300, ["copied_rows"])


def test_grouped_folds_spread_a_rare_class():
    group = np.repeat(np.arange(30), 4)
    rows = {"x": np.random.default_rng(0).normal(size=120) + 9 * (group < 3), "g": group, "y": group < 3}
    for seed in range(10):
        model = fit(rows, KNN | {"k": 5}, cv={"column": "g", "folds": 3, "seed": seed})
        assert model.info.metrics.cv.error_rate == 0


@pytest.mark.parametrize(
    ("labels", "is_ordered"),
    [
        ([f"week {i}" for i in range(7, 13)], True),
        (["2019-Q3", "2019-Q4", "2020-Q1", "2020-Q2", "2020-Q3", "2020-Q4"], True),
        (["Q3 2019", "Q4 2019", "Q1 2020", "Q2 2020", "Q3 2020", "Q4 2020"], False),
        (["Jan", "Feb", "Mar", "Apr", "May", "Jun"], False),
    ],
)
def test_periods_as_text_are_ordered_rightly_or_refused(labels, is_ordered):
    period, cv = np.repeat(np.arange(6), 5), {"column": "t", "ordered": True}
    rows = frame(np.random.default_rng(0).normal(size=(30, 1)), period**2.0)
    as_text = rows.with_columns(t=np.array(labels)[period])
    if is_ordered:
        assert fit(as_text, OLS, cv=cv).info.metrics == fit(rows.with_columns(t=period), OLS, cv=cv).info.metrics
    else:
        with pytest.raises(InvalidInput, match="time order"):
            fit(as_text, OLS, cv=cv)


def test_shuffled_dates_are_no_order():
    rng = np.random.default_rng(0)
    rows = copied(rng, 40, fresh=True).with_columns(day=np.datetime64("2024-01-01") + rng.permutation(40))
    with pytest.raises(InvalidInput, match=r"'day' is not in time order.*cv\.column"):
        fit(rows, OLS, cv={"ordered": True})


@pytest.mark.parametrize("cv", [{"ordered": True}, {}, {"folds": 2}], ids=str)
def test_a_comparison_tunes_within_two_groups(cv):
    rows = Table(copied(np.random.default_rng(0), 60, fresh=True).with_columns(g=np.arange(60) // 30))
    spec = {"dataset": "ds_0", "target": "y", "methods": [{"kind": "lasso"}, KNN], "cv": cv | {"column": "g"}}
    assert len(run(Comparison.of(rows, ComparisonSpec.model_validate(spec), None))["rows"]) == 2


@settings(max_examples=50)
@given(generators, st.integers(1, 4), st.booleans())
def test_the_auc_pools_the_pairs_within_each_fold(rng, n_folds, weighted):
    folds, positive = np.arange(48) // 2 % n_folds, np.arange(48) % 2 == 0
    values, weights = rng.integers(6, size=48) / 5, rng.exponential(size=48) if weighted else np.ones(48)
    parts = [folds == k for k in range(n_folds)]
    areas = [roc_auc_score(positive[part], values[part], sample_weight=weights[part]) for part in parts]
    pairs = [weights[part & positive].sum() * weights[part & ~positive].sum() for part in parts]
    assert auc(values, positive, weights if weighted else None, folds) == approx(np.average(areas, weights=pairs))


def test_one_column_that_gives_the_target_away_is_named():
    rng = np.random.default_rng(0)
    x, today = rng.normal(size=(2, 400))
    for y in (np.exp(today), np.where(today >= 0, "Up", "Down"), np.digitize(today, [-1, 1]).astype(str)):
        (note,) = [
            note for note in fit({"x": x, "today": today, "y": y}, KNN).info.notes if note.code == "possible_leak"
        ]
        assert note.message.startswith("'today' alone")
    strong = fit({"x": x, "y": x + rng.normal(size=400) / 10}, OLS)
    assert "possible_leak" not in codes(strong.info.notes)


def test_weighted_metrics_are_those_of_repeated_rows():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(80, 2)), rng.integers(0, 4, 80)
    for y, method in [(X[:, 0] + rng.normal(size=80), OLS), (X[:, 0] > rng.normal(size=80), {"kind": "logistic"})]:
        rows = frame(X, y)
        weighted = fit(rows.with_columns(w=w), method, weights="w")
        repeated = fit(rows[np.repeat(np.arange(80), w)], method)
        assert scores(weighted, rows) == approx(scores(repeated, rows))
        for name, figure in repeated.info.metrics.train:
            if name not in ("n", "mse_se", "error_rate_se", "classes", "deviance"):
                assert np.array(getattr(weighted.info.metrics.train, name)) == approx(np.array(figure)), name


def compared(rows, methods):
    spec = ComparisonSpec.model_validate({"dataset": "ds_0", "target": "y", "methods": methods})
    return run(Comparison.of(Table(rows), spec, None))


def test_a_comparison_of_fixed_methods_keeps_copies_together_too():
    result = compared(copied(np.random.default_rng(0), 100, fresh=False), [KNN | {"k": 1}, OLS])
    assert [row["method"]["kind"] for row in result["rows"]] == ["ols", "knn"]
    assert "copied_rows" in [note["code"] for note in result["notes"]]


@pytest.mark.parametrize(
    ("methods", "task"),
    [([{"kind": "logistic"}, KNN | {"k": 5}], "classification"), ([OLS, {"kind": "auto"}], "regression")],
)
def test_a_row_s_spec_fits_the_task_that_was_compared(methods, task):
    rows = copied(np.random.default_rng(0), 40, fresh=True).with_columns(y=(pl.col("y") > 0).cast(int))
    assert [fit(rows, **row["spec"]).info.task for row in compared(rows, methods)["rows"]] == [task, task]


@pytest.mark.parametrize("ordered", [False, True])
def test_the_default_method_deals_many_groups_into_ten_folds(ordered):
    rows = grouped(np.random.default_rng(0), 40, fresh=False)
    assert fit(rows, {"kind": "auto"}, cv={"column": "patient", "ordered": ordered}).info.metrics.cv.folds == 10


def test_copies_do_not_shrink_the_test_error_s_standard_error():
    rows, test = (
        copied(np.random.default_rng(0), 100, fresh=True).with_columns(part=np.arange(100) % 4),
        {"where": "part == 0"},
    )
    once, thrice = (fit(pl.concat([rows] * times), OLS, test=test).info.metrics.test for times in (1, 3))
    assert (thrice.n, thrice.mse_se) == (75, approx(once.mse_se))


def test_a_row_is_left_out_only_if_the_test_condition_itself_has_no_value():
    rows = copied(np.random.default_rng(0), 40, fresh=True).with_columns(
        z=pl.when(pl.int_range(40) >= 10).then(pl.int_range(40))
    )
    by_gap, by_value = (fit(rows, OLS, test={"where": where}).info for where in ("is_missing(z)", "z >= 35"))
    assert [(info.n_train, info.metrics.test.n) for info in (by_gap, by_value)] == [(30, 10), (25, 5)]
