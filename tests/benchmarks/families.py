"""Counts, amounts and weights, and tables whose categories have hundreds of levels."""

import numpy as np
import polars as pl

from tests.benchmarks.fits import cv_error
from tests.benchmarks.harness import columns, compare, linear, peer, report, shown, timed, workload
from tests.benchmarks.scaling import fresh_cost
from tests.servers import arrow

POWERS = {"poisson": 1, "tweedie": 1.5}


def table(n, numbers, levels, family):
    """The peers' arrays and our body. A third of each category's levels matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, numbers))
    codes = rng.integers(levels, size=(n, len(levels)))
    signal = X @ rng.normal(size=numbers) / 5
    for column, size in zip(codes.T, levels, strict=True):
        signal += (0.3 * rng.normal(size=size) * (rng.random(size) < 1 / 3))[column]
    counts = rng.poisson(np.exp(signal - 1))
    y = {
        "gaussian": signal + rng.normal(size=n),
        "binomial": 1.0 * (signal + rng.logistic(size=n) > 0),
        "poisson": counts,
        "tweedie": rng.gamma(counts),
    }[family]
    categories = {f"c{j}": "level " + pl.Series(column).cast(str) for j, column in enumerate(codes.T)}
    return {"X": X, "codes": codes, "y": y}, arrow(columns(X, y) | categories)


@workload
def ridge_on_levels(api):
    for n in (200_000, 1_000_000):
        arrays, body = table(n, 3, [700] * 3, "gaussian")
        dataset, method = api.upload(body), {"kind": "ridge", "lambda": 10, "standardize": False}
        ours = timed(lambda dataset=dataset, method=method: api.fit(dataset, method)["metrics"]["train"]["mse"])
        peers = {"scikit-learn, sparse": peer("ridge_on_levels", **arrays)}
        compare(f"Ridge, {n:,} rows, three categories of 700 levels", ours, peers)
    size = fresh_cost(lambda api, dataset: api.fit(dataset, method), body)[1]
    report("The same, on a new server", f"peak {size / 1e6:.0f} MB")


def lasso_paths(api, work, family, folds, arrays, body):
    """Every side tries as many penalties as we do, and gives its least mean deviance."""
    metric = {"gaussian": "mse", "binomial": "log_loss"}.get(family, "deviance")
    spec = {"family": family} if family in POWERS else {"task": "classification"} if family == "binomial" else {}
    seconds, error = cv_error(
        api, api.upload(body), {"kind": "lasso"}, metric, cv={"folds": folds, "metric": metric}, **spec
    )
    ours = (seconds, 2 * error if family == "binomial" else error)
    inputs = arrays | {"folds": folds, "points": 100 if family == "gaussian" else 60}
    peers = {"glum": peer("glum_lasso", family=family, **inputs)}
    if family != "tweedie":
        peers["sparse cv.glmnet"] = peer(f"r_sparse_{family}", **inputs)
    compare(f"{family.capitalize()} lasso path, {folds} folds, {work}", ours, peers, 0.02)


@workload
def lasso_on_levels(api):
    for family in ("gaussian", "binomial"):
        lasso_paths(
            api, "200,000 rows, three categories of 700 levels", family, 3, *table(200_000, 3, [700] * 3, family)
        )


@workload
def small_counts(api):
    for family in POWERS:
        lasso_paths(api, "1,000 rows, 21 columns", family, 10, *table(1_000, 8, [5, 8], family))


@workload
def large_counts(api):
    for family in POWERS:
        lasso_paths(api, "a million rows, 600 levels", family, 3, *table(1_000_000, 5, [300, 200, 100], family))


@workload
def weights(api):
    X, y = linear(100_000, 30)
    rng = np.random.default_rng(1)
    extra = {"w": rng.uniform(0.5, 2, len(y)), "count": rng.poisson(np.exp(y / 8))}
    dataset, features = api.upload(arrow(columns(X, y) | extra)), list(columns(X))
    for work, method, spec in [
        ("OLS", {"kind": "ols"}, {}),
        ("Lasso path", {"kind": "lasso"}, {}),
        ("Poisson lasso path", {"kind": "lasso"}, {"target": "count", "family": "poisson"}),
    ]:
        plain, weighted = (
            timed(lambda method=method, spec=spec | more: api.fit(dataset, method, features=features, **spec))[0]
            for more in ({}, {"weights": "w"})
        )
        report(f"{work} with weights, 100,000 × 30", shown(weighted), f"{weighted / plain:.2f} of the time without")
