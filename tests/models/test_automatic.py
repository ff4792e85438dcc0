"""The additive method, and what is chosen when no method is named."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

from statserve.errors import InvalidInput
from statserve.methods import automatic
from statserve.models import archive
from statserve.models.fitting import fit_model
from statserve.models.specs import FitSpec
from tests.direct import as_table, codes, fit, frame, prediction, scores, simulate

ADDITIVE = {"kind": "additive"}


def default(rows, **spec):
    return fit_model("m_0", as_table(rows), FitSpec.model_validate({"dataset": "ds_0", "target": "y", **spec}))


def mse(model, rows):
    return np.mean((scores(model, rows) - rows["y"].to_numpy()) ** 2)


def friedman(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 7))
    a, b, c, d, e = X.T[:5]
    return frame(X, 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=n))


def prices(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 4))
    return frame(X, np.exp(X.sum(axis=1)) * rng.gamma(50, 1 / 50, n))


def sparse(n, p, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return frame(X, 2 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=n))


def test_curves_and_a_pair_are_found_and_the_reported_error_is_the_fresh_one():
    model = default(friedman(1000, 0))
    fresh = mse(model, friedman(4000, 1))
    assert model.info.method.items() >= {"kind": "additive", "automatic": True, "link": "identity"}.items()
    assert "chosen_method" in codes(model.info.notes)
    assert fresh < 1.3
    assert model.info.metrics.cv.mse == approx(fresh, rel=0.15)


def test_cross_validation_repeats_the_choice_in_each_fold():
    rows = prices(240, 0).with_columns(fold=pl.int_range(240) % 3)
    by_hand = [
        mse(default(rows.filter(pl.col("fold") != k), exclude=["fold"], cv={"folds": 2}), rows.filter(fold=k))
        for k in range(3)
    ]
    assert default(rows, cv={"column": "fold"}).info.metrics.cv.mse == approx(np.mean(by_hand))


def test_effects_that_multiply_get_a_log_link_unless_a_scale_was_named():
    rows = prices(400, 0)
    model = default(rows)
    assert model.info.method["link"] == "log"
    assert mse(model, prices(2000, 1)) < mse(fit(rows, ADDITIVE), prices(2000, 1))
    assert default(rows, family="gaussian").info.method["link"] == "identity"
    assert default(rows, transform="log").info.method["link"] == "identity"


def test_a_sample_of_many_rows_chooses_the_scale(monkeypatch):
    monkeypatch.setattr(automatic, "MOST_ROWS_FOR_SCALE", 300)
    assert default(prices(800, 0), cv={"folds": 2}).info.method["link"] == "log"
    adding = sparse(800, 2, 0).with_columns(y=pl.col("y") + 12)
    assert default(adding, cv={"folds": 2}).info.method["link"] == "identity"


@pytest.mark.parametrize("p", [40, 300])
def test_few_rows_of_a_straight_relation_get_the_lasso(p):
    model = default(sparse(70, p, 0), cv={"folds": 2})
    assert model.info.method["kind"] == "lasso"
    fresh = sparse(2000, p, 1)
    assert mse(model, fresh) < 1.2 * mse(fit(sparse(70, p, 0), {"kind": "lasso"}), fresh)


def test_very_many_classes_are_never_given_to_the_lasso():
    rows = sparse(60, 8, 0).with_columns(y=(pl.col("y").rank() // 4).cast(pl.String))
    assert default(rows, cv={"folds": 2}).info.method["kind"] == "additive"


def test_few_rows_of_a_curved_relation_still_get_curves():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(80, 8))
    assert default(frame(X, np.cos(4 * X[:, 0]) + rng.normal(size=80) / 10)).info.method["kind"] == "additive"


def test_the_chosen_lasso_predicts_as_a_lasso_does_and_fills_gaps_with_the_mean():
    rows = sparse(60, 210, 0).with_columns(side=pl.Series(["left", "mid", "right"] * 20))
    rows = rows.with_columns(y=pl.col("y") + 3 * (pl.col("side") == "mid"))
    model = default(rows)
    assert model.info.method["kind"] == "lasso"
    lasso = fit(rows, {"kind": "lasso", "lambda": model.info.method["lambda"]})
    new = rows.with_columns(x1=pl.lit(None, pl.Float64), side=pl.Series(["left", "new"] * 30))
    assert scores(model, rows) == approx(scores(lasso, rows), abs=1e-4)
    assert scores(model, new) == approx(scores(lasso, new), abs=1e-4)


@pytest.mark.parametrize("n", [200, 600])
def test_noise_is_not_fitted(n):
    rng = np.random.default_rng(0)
    model = default(frame(rng.normal(size=(n, 15)), rng.normal(size=n)), cv={"folds": 2})
    assert np.mean(scores(model, frame(rng.normal(size=(2000, 15)))) ** 2) < 0.04


def test_a_target_of_0_and_1_is_two_classes_unless_the_task_says_otherwise():
    rows = sparse(100, 2, 0).with_columns(y=(pl.col("y") > 0).cast(pl.Int64))
    assert default(rows).info.classes == [0, 1]
    assert default(rows, task="regression").info.classes is None
    assert fit(rows, ADDITIVE).info.classes is None


def test_only_a_column_with_rare_levels_accepts_new_ones():
    rows = sparse(100, 2, 0).with_columns(
        town=pl.Series(["Ayr", "Bath", "Cork"] * 33 + ["Deal"]), size=pl.Series(["small", "large"] * 50)
    )
    model = default(rows)
    assert prediction(model, rows.head(1).with_columns(town=pl.lit("Ely"))).notes
    with pytest.raises(InvalidInput, match="size"):
        prediction(model, rows.head(1).with_columns(size=pl.lit("huge")))


def test_a_date_brings_its_trend_weekday_and_month_and_the_trend_ends_with_training():
    days = pl.date_range(date(2020, 1, 1), date(2023, 12, 31), eager=True)
    rows = pl.DataFrame({"sold on": days})
    trend = np.minimum(np.arange(len(days)), 900) / 300
    truth = trend + 3 * (days.dt.weekday() > 5).to_numpy() - 2 * (days.dt.month() == 8).to_numpy() - 2
    rows = rows.with_columns(y=truth + np.random.default_rng(0).normal(size=len(days)) / 4)
    model = default(rows.head(1096))
    assert model.info.features == ["sold on", "month(sold on)", "weekday(sold on)"]
    assert list(model.info.inputs) == ["sold on"]
    assert scores(model, rows.tail(365)) == approx(truth[-365:], abs=0.3)
    far = rows.tail(5).with_columns(pl.col("sold on") + timedelta(days=146_097))  # 400 years, which repeat the calendar
    assert scores(model, far) == approx(scores(model, rows.tail(5)))


@pytest.mark.parametrize("spec", [{}, {"transform": "log"}, {"terms": ["x1:x2", "spline(x3, 3)"]}], ids=str)
def test_contributions_add_up_to_the_prediction(api, spec):
    rows = friedman(400, 0).with_columns(y=pl.col("y") + 5, side=pl.Series(["left", "right"] * 200))
    model = api.fit(api.upload(rows.write_csv().encode()), {"kind": "auto"}, **spec)
    new = rows.drop("y").head(20).to_dicts()
    explained = api.predict(model["id"], new, verb="explain")
    total = explained["baseline"] + np.sum(list(explained["contributions"].values()), axis=0)
    predicted = api.predict(model["id"], new)["predictions"]
    assert (np.exp(total) if explained["scale"] == "log" else total) == approx(predicted)
    assert {"x1", "side", "x1:x2"} <= set(explained["contributions"])


def test_a_model_whose_tables_are_unsound_is_refused():
    model = fit(friedman(200, 0), ADDITIVE)
    path = model.pipeline.path
    (tables,) = path.fits
    axis, *other_axes = tables.axes
    term, *other_terms = tables.terms
    for unsound in [
        replace(tables, axes=[replace(axis, feature=7), *other_axes]),
        replace(tables, axes=[replace(axis, knots=axis.knots[::-1]), *other_axes]),
        replace(tables, terms=[replace(term, values=term.values[1:]), *other_terms]),
        replace(tables, terms=[replace(term, axes=(999,)), *other_terms]),
        replace(tables, intercepts=np.zeros(2)),
    ]:
        broken = replace(model, pipeline=replace(model.pipeline, path=replace(path, fits=[unsound])))
        with pytest.raises(InvalidInput):
            archive.load(archive.dump(broken))


def test_more_smoothing_trades_variance_for_bias():
    population = {"kind": "function", "truth": "sin(3*x1)", "dimension": 2, "noise_sd": 0.5}
    methods = [ADDITIVE | {"smoothing": [0.001, 1, 1000]}]
    rows = simulate(population=population, n_train=100, methods=methods, replicates=10)["rows"]
    rough, chosen, smooth = sorted(rows, key=lambda row: row["method"]["smoothing"])
    assert rough["variance"] > chosen["variance"] > smooth["variance"]
    assert min(rows, key=lambda row: row["bias2"] + row["variance"]) is chosen
