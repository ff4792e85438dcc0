"""Data of other shapes than the headline workloads'."""

import numpy as np
import polars as pl

from tests.benchmarks.fits import neighbours
from tests.benchmarks.harness import columns, compare, linear, peer, report, shown, timed, workload
from tests.benchmarks.interfaces import written
from tests.servers import accepted, arrow


@workload
def awkward_fits(api):
    rng = np.random.default_rng(0)
    X, y = linear(200_000, 20)
    levels = {name: pl.Series(rng.integers(size, size=len(y))).cast(str) for name, size in (("a", 200), ("b", 30))}
    close = linear(200_000, 50, correlation=1 - 1e-8)
    for work, table in {
        "230 levels, 200,000 rows": columns(X, y) | levels,
        "5% missing, imputed, 200,000 × 20": columns(np.where(rng.random(X.shape) < 0.05, np.nan, X), y),
        "correlation 1 − 10⁻⁸, 200,000 × 50": columns(*close),
        "5,000,000 × 4": columns(*linear(5_000_000, 4)),
        "10 × 4": columns(*linear(10, 4)),
    }.items():
        body = written(pl.DataFrame(table), "parquet")
        dataset = api.upload(body)
        ours = timed(
            lambda dataset=dataset: api.fit(dataset, {"kind": "ols"}, missing="impute")["metrics"]["train"]["mse"]
        )
        compare(f"OLS, {work}", ours, {"pandas + scikit-learn": peer("pipeline", body=body)})
    for n, classes in ((200_000, 2), (20_000, 20)):
        labels = (X[:n] @ rng.normal(size=(20, classes)) / 3 + rng.gumbel(size=(n, classes))).argmax(axis=1)
        dataset = api.upload(arrow(columns(X[:n], labels)))
        ours = timed(lambda dataset=dataset: api.fit(dataset, {"kind": "logistic"})["metrics"]["train"]["log_loss"])
        script = {"scikit-learn, without them": peer("logistic", X=X[:n], y=labels)}
        compare(f"Logistic with standard errors, {n:,} × 20, {classes} classes", ours, script, 1e-4)


@workload
def awkward_neighbours(api):
    (X, y), Q = linear(100_000, 12), linear(2_000, 12, seed=1)[0]
    tied = np.sign(X[:, :4])
    for work, (train, target, queries), power in [
        ("Manhattan, 100,000 × 12, 2,000 queries", (X, y, Q), 1),
        ("16 distinct points in 100,000 rows, 2,000 queries", (tied, tied.sum(axis=1), np.sign(Q[:, :4])), 2),
        ("one query, 100,000 × 12", (X, y, Q[:1]), 2),
    ]:
        ours = neighbours(api, train, target, queries, metric="manhattan" if power == 1 else "euclidean")[1]
        compare(f"10-NN, {work}", ours, {"scikit-learn": peer("knn", X=train, y=target, Q=queries, power=power)})


@workload
def intervals(api):
    (X, y), Q = linear(10_000, 20), linear(100_000, 20, seed=1)[0]
    model = api.fit(api.upload(arrow(columns(X, y))), {"kind": "ols"})["id"]
    rows = {"dataset": api.upload(arrow(columns(Q)))}
    seconds, reply = timed(lambda: api.post(f"/v1/models/{model}/predict?interval=prediction", json=rows))
    ours = (seconds, np.mean(accepted(reply)["upper"]))
    compare(
        "Prediction intervals, 100,000 stored rows × 20",
        ours,
        {"statsmodels, writing JSON too": peer("intervals", X=X, y=y, Q=Q)},
    )


@workload
def pages(api):
    model = api.fit("example-regression", {"kind": "lasso"})
    seconds = timed(lambda: api.get(f"/v1/models/{model['id']}/report").raise_for_status())[0]
    report(f"A model's report, with {len(model['plots'])} plots", shown(seconds))
    file = api.get("/v1/models/example-regression/export").content
    for _ in range(10_000):
        api.post("/v1/models/import", content=file).raise_for_status()
    for limit in (100, 10_000):
        seconds = timed(lambda limit=limit: api.get("/v1/models", params={"limit": limit}).raise_for_status())[0]
        report(f"List {limit:,} of 10,000 models", shown(seconds))
