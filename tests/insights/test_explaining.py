"""Contributions, effects and their plots."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.neighbors import KNeighborsRegressor

from statserve.errors import InvalidInput
from statserve.insights.effects import effects
from statserve.models import archive
from statserve.operations.insights import explain
from statserve.reports.charts import Heatmap
from statserve.reports.drawing import figure_of
from statserve.reports.model_charts import model_chart
from tests.direct import as_table, fit, frame, scores


def table(seed, n=300):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n))
    town = rng.choice(["north", "south", "west"], n)
    signal = a + b**2 / 2 + (town == "north") + a * b / 2 + noise
    return pl.DataFrame(
        {
            "a": a + 10,
            "b": np.where(rng.random(n) < 0.1, np.nan, b),
            "town": town,
            "day": [date(2020, 1, 1) + timedelta(int(days)) for days in rng.integers(0, 900, n)],
            "years": rng.uniform(0.5, 2, n),
            "y": signal,
            "positive": np.exp(signal / 3),
            "claims": rng.poisson(np.exp(signal / 3)),
            "two": signal > 1,
            "three": np.array(["low", "mid", "top"])[np.digitize(signal, [0, 1.5])],
        },
        nan_to_null=True,
    )


def fitted(method, target="y", **spec):
    return fit(table(0), method, target, **{"features": ["a", "b", "town", "day"]} | spec)


def total(explanation):
    return np.array(explanation.baseline) + np.sum(list(explanation.contributions.values()), axis=0)


def log_odds(probabilities):
    return np.log(probabilities[:, 1] / probabilities[:, 0])


@pytest.mark.parametrize(
    ("method", "target", "spec", "scale", "on_scale"),
    [
        ({"kind": "ols", "degree": 2}, "y", {}, "response", np.asarray),
        ({"kind": "ols", "intercept": False}, "y", {}, "response", np.asarray),
        ({"kind": "lasso"}, "y", {"terms": ["spline(b, 4)", "a:b", "a:town"]}, "response", np.asarray),
        ({"kind": "ridge"}, "positive", {"transform": "log"}, "log", np.log),
        ({"kind": "logistic"}, "two", {}, "log_odds", log_odds),
        ({"kind": "glm"}, "claims", {"family": "poisson"}, "log", np.log),
        ({"kind": "additive"}, "y", {}, "response", np.asarray),
        ({"kind": "additive"}, "two", {}, "log_odds", log_odds),
    ],
)
def test_contributions_add_up_and_are_measured_from_the_training_average(method, target, spec, scale, on_scale):
    model = archive.load(archive.dump(fitted(method, target, unseen="average", **spec)))
    fresh = table(1, 40).with_columns(pl.col("town").replace("west", "east"))
    explanation = explain(model, as_table(fresh))
    assert explanation.scale == scale
    assert total(explanation) == approx(on_scale(scores(model, fresh)))

    trained = explain(model, as_table(table(0))).contributions
    assert np.mean(list(trained.values()), axis=1) == approx(0, abs=1e-9)
    rows = effects(model).rows
    assert {row.column: row.importance for row in rows} == approx({name: np.std(x) for name, x in trained.items()})
    assert [row.importance for row in rows] == sorted((row.importance for row in rows), reverse=True)


def test_an_exposure_adds_its_log():
    model, fresh = fitted({"kind": "glm"}, "claims", family="poisson", exposure="years"), table(1, 9)
    explanation = explain(model, as_table(fresh))
    assert explanation.contributions["log(years)"] == approx(np.log(fresh["years"].to_numpy()))
    assert np.exp(total(explanation)) == approx(scores(model, fresh))


def test_many_classes_are_explained_one_at_a_time():
    model, fresh = fitted({"kind": "logistic"}, "three"), as_table(table(1, 40))
    logs = np.log(scores(model, fresh))
    centred = logs - logs.mean(axis=1, keepdims=True)
    by_row = explain(model, fresh)
    assert by_row.label == by_row.predictions
    assert total(by_row) == approx(centred.max(axis=1))
    assert total(explain(model, fresh, "mid")) == approx(centred[:, 1])
    assert {row.label for row in effects(model, "mid").rows} == {"mid"}
    with pytest.raises(InvalidInput, match="'low', 'mid', 'top'"):
        explain(model, fresh, "other")


def test_blocks_of_rows_join_up(monkeypatch):
    model, fresh = fitted({"kind": "logistic"}, "three"), as_table(table(1, 40))
    whole = explain(model, fresh)
    monkeypatch.setattr("statserve.operations.insights.BLOCK_BYTES", 20_000)
    in_blocks = explain(model, fresh)
    assert in_blocks.label == whole.label
    assert total(in_blocks) == approx(total(whole))


def test_a_curve_and_its_band_are_those_of_statsmodels():
    rows = table(0).with_columns(pl.col("a") - 10)
    x = rows["a"].to_numpy()
    X = np.column_stack([np.ones(len(x)), x, x**2, rows["years"], rows["years"] ** 2])
    model = fit(rows, {"kind": "ols", "degree": 2}, features=["a", "years"])
    curve = effects(model).rows[0]
    at = np.array(curve.values)
    contrasts = np.zeros((len(at), 5))
    contrasts[:, 1:3] = np.column_stack([at, at**2]) - X[:, 1:3].mean(axis=0)
    expected = sm.OLS(rows["y"].to_numpy(), X).fit().t_test(contrasts)
    assert (at[0], at[-1]) == (x.min(), x.max())
    assert curve.effect == approx(expected.effect)
    assert np.column_stack([curve.lower, curve.upper]) == approx(expected.conf_int())

    curve = effects(fit(rows, {"kind": "logistic"}, "two", features=["a"])).rows[0]
    logit = sm.Logit(rows["two"].to_numpy(), X[:, :2]).fit(disp=0)
    contrasts = np.column_stack([0 * at, np.array(curve.values) - x.mean()])
    assert np.column_stack([curve.lower, curve.upper]) == approx(logit.t_test(contrasts).conf_int(), rel=1e-5)


def test_levels_gaps_and_maps_are_the_contributions_of_such_rows():
    model = fitted({"kind": "ols"}, terms=["a:town"])
    rows = {row.column: row for row in effects(model).rows}
    pair = rows["a:town"]
    row = table(1, 1).with_columns(a=pair.values[3], town=pl.lit(pair.second_values[2]), b=pl.lit(None, pl.Float64))
    contributions = explain(model, as_table(row)).contributions
    assert contributions["a:town"] == approx([pair.effect[3][2]])
    assert contributions["town"] == approx([rows["town"].effect[2]])
    assert contributions["b"] == approx([rows["b"].missing])
    assert rows["a"].missing is None
    assert rows["day"].values[0] == table(0)["day"].min().isoformat()
    assert len(rows["day"].values) > 20


def test_what_matters_does_not_depend_on_where_a_column_has_its_zero():
    def importance(rows):
        model = fit(rows, {"kind": "ols"}, features=["a", "b", "town"], terms=["a:b", "a:town"])
        return {row.column: row.importance for row in effects(model).rows}

    centred = importance(table(0).with_columns(pl.col("a") - 10))
    assert importance(table(0).with_columns(pl.col("a") + 100, pl.col("b") - 7)) == approx(centred)
    assert next(iter(centred)) == "a"


def test_knn_has_partial_dependence_and_points_to_its_neighbours():
    X = np.random.default_rng(0).normal(size=(150, 3))
    y = np.sin(2 * X[:, 1]) + 0.3 * X[:, 0]
    model = archive.load(archive.dump(fit(frame(X, y), {"kind": "knn", "k": 5, "standardize": False})))
    first, _, last = effects(model).rows
    assert (first.column, last.column) == ("x2", "x3")
    knn = KNeighborsRegressor(5).fit(X, y)
    dependence = np.array([knn.predict(np.where([0, 1, 0], value, X)).mean() for value in first.values])
    assert np.diff(first.effect) == approx(np.diff(dependence))
    assert first.importance == approx(np.interp(X[:, 1], first.values, dependence).std())
    with pytest.raises(InvalidInput, match="/neighbors"):
        explain(model, as_table(frame(X)))


def test_the_plots_lead_and_have_maps_and_real_dates():
    model = fitted({"kind": "ols"}, terms=["a:town"])
    assert model.info.plots[:2] == ["importance", "effects"]
    assert model_chart(model, "importance").panels[0].categories == [row.column for row in effects(model).rows]
    chart = model_chart(model, "effects")
    panels = {panel.title: panel for panel in chart.panels}
    assert isinstance(panels["a:town"].marks[0], Heatmap)
    (axes,) = [axes for axes in figure_of(chart).axes if axes.get_title() == "day"]
    assert "2021" in [label.get_text() for label in axes.get_xticklabels()]
