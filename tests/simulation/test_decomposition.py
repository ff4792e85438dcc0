import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor

from statserve.errors import InvalidInput, Problem
from statserve.simulation.plan import plan
from statserve.simulation.populations import Function, Mixture, drawn
from statserve.simulation.specs import SimulationSpec
from statserve.tables.table import Table
from tests.direct import frame, simulate

CURVE = {"kind": "function", "truth": "sin(3*x1) + x2", "dimension": 2, "noise_sd": 0.5}
BINARY = {"kind": "binary", "probability": "logistic(3*x1 - 2*x2^2)", "dimension": 2}
KNN = {"kind": "knn", "k": 7, "standardize": False}


def test_the_terms_follow_their_definitions():
    spec = {"population": CURVE, "n_train": 30, "methods": [KNN], "test": {"n": 9}, "replicates": 25, "pointwise": True}
    planned = plan(SimulationSpec.model_validate(spec), None)
    sampler = planned.sampler(planned.stages[0].scenario)
    samples = [sampler.replicate(r).train for r in range(25)]
    fits = np.array([KNeighborsRegressor(7).fit(each.values, each.y).predict(sampler.points) for each in samples])
    truth, variance = np.sin(3 * sampler.points[:, 0]) + sampler.points[:, 1], fits.var(axis=0, ddof=1)
    (row,) = simulate(**spec)["rows"]
    assert row["pointwise"]["fits"] == approx(fits[:10])
    assert row["pointwise"]["bias2"] == approx((fits.mean(axis=0) - truth) ** 2 - variance / 25)
    assert (row["variance"], row["test_error"]) == approx((variance.mean(), ((fits - truth) ** 2).mean() + 0.25))
    assert row["bias2"] + row["variance"] + row["noise"] == approx(row["test_error"], rel=1e-14)


@pytest.mark.parametrize(
    ("population", "test", "names"),
    [
        (CURVE, {"n": 60}, ["bias2", "variance", "test_error", "train_error"]),
        (CURVE, {"points": [[0.5, 0.9]]}, ["bias2", "variance", "test_error"]),
        (BINARY, {"n": 150}, ["bayes_error", "variance_effect", "test_error", "train_error", "probability_mse"]),
    ],
)
def test_standard_errors_match_the_spread_over_seeds(population, test, names):
    spec = {"population": population, "n_train": 30, "methods": [KNN], "test": test, "replicates": 40}
    rows = [simulate(**spec, seed=seed)["rows"][0] for seed in range(100)]
    for name in names:
        claimed = np.sqrt(np.mean([row["se"][name] ** 2 for row in rows]))
        assert claimed == approx(np.std([row[name] for row in rows], ddof=1), rel=0.25), name


def test_a_sweep_gives_what_each_setting_gives_alone():
    spec = {"population": BINARY, "n_train": 40, "replicates": 10, "test": {"n": 50}}
    for kind, form, values in [("knn", "k", [3, 9, 1]), ("lasso", "lambda", [1, 4, 2]), ("subset", "size", [2, 0])]:
        swept = simulate(**spec, methods=[{"kind": kind, form: values}])["rows"]
        alone = simulate(**spec, methods=[{"kind": kind, form: value} for value in values])["rows"]
        assert [row["method"][form] for row in swept] == values
        assert [row["probability_mse"] for row in swept] == approx([row["probability_mse"] for row in alone])
        assert all(
            row["bayes_error"] + row["bias"] + row["variance_effect"] == approx(row["test_error"]) for row in swept
        )


def test_tuning_on_a_resampled_dataset_is_not_fooled_by_copies():
    rng = np.random.default_rng(0)
    noise = Table(frame(rng.normal(size=(120, 2)), rng.normal(size=120)))
    population = {"kind": "dataset", "dataset": "ds_0", "target": "y"}
    (row,) = simulate(noise, population=population, methods=[{"kind": "knn"}], replicates=20)["rows"]
    assert min(row["mean_chosen"], row["median_chosen"]) > 20


def test_populations_are_what_they_say():
    correlated = Function.model_validate(CURVE | {"dimension": 3, "inputs": {"kind": "normal", "correlation": -0.4}})
    X = drawn(correlated, 50_000, 0, with_truth=False).frame.drop("y").to_numpy()
    assert np.cov(X.T) == approx(1.4 * np.eye(3) - 0.4, abs=0.02)
    classes = {"b": {"means": [[0], [3]], "sd": 2, "prior": 0.7}, "a": {"means": [[1]], "sd": 0.5}}
    rows = drawn(Mixture.model_validate({"kind": "mixture", "classes": classes}), 50_000, 0, with_truth=True).frame
    a, b = (
        0.3 * stats.norm.pdf(rows["x1"], 1, 0.5),
        0.35 * (stats.norm.pdf(rows["x1"], 0, 2) + stats.norm.pdf(rows["x1"], 3, 2)),
    )
    assert rows["true_a"].to_numpy() == approx(a / (a + b))
    assert ((rows["y"] == "a").mean(), rows.filter(y="a")["x1"].std()) == approx((0.3, 0.5), abs=0.01)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"population": CURVE | {"dimension": [1, 2]}}, "x2"),
        ({"methods": [KNN | {"k": 500}]}, "k is 500"),
        ({"methods": [{"kind": "logistic"}]}, "needs classes"),
        ({"test": {"points": [[1, 2, 3]]}}, "test.points"),
        ({"replicates": 10**8}, "MAX_FITS"),
        ({"n_train": list(range(10, 6000)), "methods": [KNN | {"k": [1, 2]}]}, "MAX_SWEEP_ROWS"),
    ],
)
def test_what_cannot_run_is_refused_before_it_starts(change, words):
    with pytest.raises(Problem, match=words):
        plan(SimulationSpec.model_validate({"population": CURVE, "methods": [KNN]} | change), None)


def test_a_truth_that_turns_infinite_names_the_point():
    with pytest.raises(InvalidInput, match=r"nan at x1 = -0\.\d+, x2 = "):
        simulate(population=CURVE | {"truth": "log(x1)"}, methods=[KNN])


def test_a_datasets_weights_and_exposures_count_in_the_fits_and_in_the_errors():
    rng = np.random.default_rng(0)
    x, years, weights = rng.normal(size=80), rng.uniform(0.2, 5, 80), rng.integers(1, 9, 80)
    y = rng.poisson(years * np.exp(x / 2))
    table = Table(pl.DataFrame({"x": x, "years": years, "w": weights, "y": y}))
    columns = {"target": "y", "family": "poisson", "exposure": "years", "weights": "w"}
    spec = {"population": {"kind": "dataset", "dataset": "ds_0"} | columns, "replicates": 30}
    spec["methods"] = [{"kind": "ridge", "lambda": 0}]
    planned = plan(SimulationSpec.model_validate(spec), table)
    sampler = planned.sampler(planned.stages[0].scenario)
    squares, train_errors = [], []
    for rows in (sampler.replicate(r).train.groups for r in range(30)):
        X = sm.add_constant(x)
        glm = sm.GLM(y[rows], X[rows], sm.families.Poisson(), exposure=years[rows], freq_weights=weights[rows]).fit()
        errors = (y - glm.predict(X, exposure=years)) ** 2
        train_errors.append(np.average(errors[rows], weights=weights[rows]))
        squares.append(np.where(np.isin(np.arange(80), rows), np.nan, errors))
    (row,) = simulate(table, **spec)["rows"]
    assert row["test_error"] == approx(np.average(np.nanmean(squares, axis=0), weights=weights), rel=1e-5)
    assert row["train_error"] == approx(np.mean(train_errors), rel=1e-5)
