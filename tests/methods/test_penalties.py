"""Every family with every penalty, held to its optimality conditions; and the other shrinking methods."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn import cross_decomposition, decomposition, linear_model, pipeline, preprocessing

from statserve.errors import InvalidInput
from statserve.numerics.glm.maximum import not_converged
from statserve.numerics.glm.newton import Newton
from tests.direct import codes, coefficients, fit, frame, generators, scores
from tests.methods.tables import FEATURES, column, family_spec, sales

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
FAMILIES = ["gaussian", "binomial", "multinomial", *POWERS]


def worst_condition(model, rows, X, family, penalty, alpha):
    """The largest breach of the optimality conditions on standardised columns, for each unit of weight."""
    weights, y = rows["w"].to_numpy(), rows[family].to_numpy()
    means = np.asarray(scores(model, rows)).reshape(len(y), -1)
    if model.schema.classes:
        residuals = ((y[:, None] == np.array(model.schema.classes)) - means)[:, int(family == "binomial") :]
    else:
        residuals = (y[:, None] - means) * means ** (1 - POWERS.get(family, 1))
    centred = X - np.average(X, axis=0, weights=weights)
    sd = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    beta = column(model, "estimate").reshape(residuals.shape[1], -1)[:, 1:] * sd
    slopes = (weights * residuals.T) @ (centred / sd) - penalty * (1 - alpha) * beta
    gaps = np.where(beta == 0, np.abs(slopes) - penalty * alpha, np.abs(slopes - penalty * alpha * np.sign(beta)))
    return max(gaps.max(), np.abs(weights @ residuals).max()) / weights.sum()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [0, 0.3, 1])
@pytest.mark.parametrize("shape", ["categories", "wide", "many levels"])
def test_the_fit_that_is_kept_is_optimal(family, alpha, shape):
    rows, rng = sales(60 if shape == "wide" else 600), np.random.default_rng(1)
    if shape == "many levels":
        rows = rows.with_columns(shop=pl.Series([f"s{level:03}" for level in rng.integers(160, size=600)]))
    X, features = rows.select(FEATURES).to_dummies(["colour", "shop"]).to_numpy(), FEATURES
    if shape == "wide":
        X = np.column_stack([rows["a"], rng.normal(size=(60, 200)) + rows["a"].to_numpy()[:, None]])
        rows, features = rows.hstack(frame(X)), frame(X).columns
    method = {"kind": "elastic_net", "l1_ratio": alpha, "lambda": 3}
    model = fit(rows, method, weights="w", **family_spec(family) | {"features": features})
    assert worst_condition(model, rows, X, family, 3, alpha) < 1e-7


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["ridge", "lasso", "elastic_net"])
def test_a_path_s_errors_are_those_of_exact_fits_to_six_digits(family, kind, monkeypatch):
    spec = family_spec(family) | {"weights": "w", "cv": {"folds": 4}}
    quick = fit(sales(2000), {"kind": kind}, **spec)
    monkeypatch.setattr("statserve.numerics.glm.newton.LOOSEST", 0.01)
    monkeypatch.setattr("statserve.numerics.glm.newton.TRUSTED_EXCESS", 0.0)
    monkeypatch.setattr("statserve.numerics.linear.quadratic_path.PATH_TOLERANCE", 1e-12)
    exact = fit(sales(2000), {"kind": kind}, **spec)
    assert quick.paths[0].errors == approx(exact.paths[0].errors, rel=1e-6)
    assert quick.paths[0].chosen == exact.paths[0].chosen


@pytest.mark.parametrize("family", FAMILIES)
def test_a_weight_of_two_is_a_repeated_row(family):
    rows, method = sales(150), {"kind": "elastic_net", "lambda": 5}
    repeated = rows[np.repeat(np.arange(150), rows["w"])]
    weighted, plain = (
        fit(rows, method, weights="w", **family_spec(family)),
        fit(repeated, method, **family_spec(family)),
    )
    assert scores(weighted, rows) == approx(scores(plain, rows), rel=1e-6)


@settings(max_examples=20)
@given(generators, st.sampled_from([8, 60]), st.integers(1, 5))
def test_components_are_scikit_learn_s(rng, n, count):
    X = rng.normal(size=(n + 5, 12)) @ rng.normal(size=(12, 12)) * 10 ** rng.uniform(-4, 4, 12)
    y = rng.normal(size=n)
    peers = {
        "pcr": [decomposition.PCA(count, svd_solver="full"), linear_model.LinearRegression()],
        "pls": [cross_decomposition.PLSRegression(count)],
    }
    for kind, steps in peers.items():
        peer = pipeline.make_pipeline(preprocessing.StandardScaler(), *steps).fit(X[:n], y)
        model = fit(frame(X[:n], y), {"kind": kind, "components": count})
        assert scores(model, frame(X[n:])) == approx(peer.predict(X[n:]).ravel())


def test_a_list_of_l1_ratios_is_tuned():
    model = fit(sales(), {"kind": "elastic_net", "l1_ratio": [0, 0.5, 1]}, **family_spec("gaussian"))
    best = min(model.paths, key=lambda path: min(path.errors))
    assert [path.settings[0]["l1_ratio"] for path in model.paths] == [0, 0.5, 1]
    assert model.info.method["l1_ratio"] == best.settings[0]["l1_ratio"]


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize(
    ("kind", "form"), [("ridge", {"df": 1.5}), ("ridge", {"bound": 0.3}), ("lasso", {"bound": 0.3})]
)
def test_the_size_asked_for_is_reached_on_unlike_scales(kind, form, classify):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(80, 2))
    y = Z.sum(axis=1) + rng.normal(size=80)
    method = fit(frame(Z * [1e8, 1], y > 0 if classify else y), {"kind": kind, "standardize": False} | form).info.method
    assert {name: method[name] for name in form} == approx(form)


def test_a_bound_beyond_every_fit_is_noted():
    model = fit(sales(), {"kind": "ridge", "bound": 100}, **family_spec("gaussian"))
    assert "bound_not_reached" in codes(model.info.notes)


def test_an_automatic_path_ends_where_it_stops_converging_and_a_listed_one_is_refused(monkeypatch):
    solve_path = Newton.solve_path

    def only_above_20(self, penalties, exact_at=None):
        if penalties[0] < 20:
            raise not_converged()
        return solve_path(self, penalties[penalties >= 20], exact_at)

    monkeypatch.setattr(Newton, "solve_path", only_above_20)
    model = fit(sales(), {"kind": "lasso"}, **family_spec("multinomial"))
    assert "path_ended" in codes(model.info.notes)
    fixed = fit(sales(), {"kind": "lasso", "lambda": model.info.method["lambda"]}, **family_spec("multinomial"))
    assert column(model, "estimate") == approx(column(fixed, "estimate"), abs=1e-5)
    with pytest.raises(InvalidInput, match="at lambda 5"):
        fit(sales(), {"kind": "lasso", "lambda": [30, 5]}, **family_spec("multinomial"))


def test_one_outlier_does_not_stop_the_multinomial_path():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(40, 1)) + 0.03 * rng.normal(size=(40, 2))
        X[0, 0] *= 1000
        assert fit(frame(X, rng.choice(list("abc"), 40)), {"kind": "lasso"}).info.metrics.cv.brier < 0.8


def test_ridge_on_many_levels_is_solved_without_a_decomposition():
    rng = np.random.default_rng(0)
    levels = rng.integers(400, size=(6000, 3))
    rows = pl.DataFrame({f"c{j}": [f"l{level:03}" for level in levels[:, j]] for j in range(3)})
    rows = rows.with_columns(x=rng.normal(size=6000) + 1e4, w=rng.uniform(1, 2, 6000), y=np.sin(levels).sum(axis=1))
    model = fit(rows, {"kind": "ridge", "lambda": 50}, weights="w")
    X = rows.drop("w", "y").to_dummies(["c0", "c1", "c2"]).to_numpy()
    assert model.summary.singular_values is None
    assert worst_condition(model, rows.rename({"y": "gaussian"}), X, "gaussian", 50, 0) < 1e-10


def test_redundant_categories_are_set_aside_without_reading_dense_rows(monkeypatch):
    rows = sales().with_columns(region=pl.col("shop").replace({"q": "p", "t": "s"}))
    expected = coefficients(fit(rows, {"kind": "ols"}, **family_spec("gaussian")))
    monkeypatch.delattr("statserve.numerics.design.DesignMatrix.dense")
    model = fit(rows, {"kind": "ols"}, target="gaussian", features=[*FEATURES, "region"])
    assert coefficients(model) == approx([*expected, 0, 0])
