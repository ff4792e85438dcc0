"""Fits and neighbour searches, from a stored dataset to the reply."""

import numpy as np
import polars as pl

from tests.benchmarks.harness import columns, compare, linear, peer, report, shown, timed, workload
from tests.servers import accepted, arrow


def cv_error(api, dataset, method, metric="mse", **spec):
    return timed(lambda: api.fit(dataset, method, **spec)["metrics"]["cv"][metric])


@workload
def ols(api):
    X, y = linear(400_000, 70)
    dataset = api.upload(arrow(columns(X, y)))
    ours = timed(lambda: list(api.fit(dataset, {"kind": "ols"})["coefficients"].values()))
    peers = {"scikit-learn": peer("ols", X=X, y=y), "statsmodels": peer("ols_statsmodels", X=X, y=y)}
    compare("OLS with standard errors, 400,000 × 70", ours, peers)


@workload
def ridge(api):
    X, y = linear(100_000, 100)
    ours = cv_error(api, api.upload(arrow(columns(X, y))), {"kind": "ridge"})
    compare("Ridge, 100 λ, 10 folds, 100,000 × 100", ours, {"RidgeCV": peer("ridge_cv", X=X, y=y)}, 0.01)


@workload
def lasso(api):
    for n, p in [(100_000, 100), (10_000, 1_000), (500, 5_000)]:
        X, y = linear(n, p)
        ours = cv_error(api, api.upload(arrow(columns(X, y))), {"kind": "lasso"})
        names = {"LassoCV": "lasso_cv", "cv.glmnet": "r_lasso", "adelie": "adelie_lasso"}
        peers = {label: peer(name, X=X, y=y) for label, name in names.items()}
        compare(f"Lasso, 100 λ, 10 folds, {n:,} × {p:,}", ours, peers, 0.08 if n < p else 0.01)


@workload
def logistic(api):
    for n, p, classes in [(20_000, 50, 2), (5_000, 20, 5), (300, 3_000, 2), (600, 550, 3)]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, p))
        y = (X[:, :10] @ rng.normal(size=(10, classes)) / 2 + rng.gumbel(size=(n, classes))).argmax(axis=1)
        dataset = api.upload(arrow(columns(X, y)))
        for kind, alpha in (("lasso", 1), ("ridge", 0)):
            spec = {"task": "classification", "cv": {"metric": "log_loss"}}
            ours = cv_error(api, dataset, {"kind": kind}, "log_loss", **spec)
            peers = {"cv.glmnet": peer("r_logistic", X=X, y=y, alpha=alpha)}
            if kind == "ridge":
                peers["LogisticRegressionCV"] = peer("logistic_cv", X=X, y=y)
            compare(f"Logistic {kind} path, 10 folds, {n:,} × {p:,}, {classes} classes", ours, peers, 0.08)


@workload
def subset(api):
    X, y = linear(1_000, 36, correlation=0.5)
    dataset = api.upload(arrow(columns(X, y)))
    ours = timed(lambda: api.fit(dataset, {"kind": "subset", "size": 18})["metrics"]["train"]["mse"])
    compare("Best 18 of 36 columns, 1,000 rows", ours, {"leaps": peer("r_leaps", X=X, y=y)})


@workload
def knn(api):
    rivals = {"faiss": "knn_faiss", "pykdtree": "knn_pykdtree", "scikit-learn": "knn"}
    for n, p, q, labels in [
        (100_000, 50, 5_000, ["faiss", "scikit-learn"]),
        (100_000, 10, 10_000, rivals),
        (200_000, 4, 50_000, ["pykdtree", "scikit-learn"]),
    ]:
        (X, y), Q = linear(n, p), linear(q, p, seed=1)[0]
        fit, ours = neighbours(api, X, y, Q)
        peers = {label: peer(rivals[label], X=X, y=y, Q=Q) for label in labels}
        compare(f"10-NN, {n:,} × {p}, {q:,} queries (fit {shown(fit)})", ours, peers, 1e-3)


def neighbours(api, X, y, Q, **method):
    """The time to fit, and the time and mean square of the predictions."""
    dataset, rows = api.upload(arrow(columns(X, y))), pl.DataFrame(columns(Q))
    body = arrow(rows) if len(Q) > 1 else rows.write_json()
    fit, model = timed(lambda: api.fit(dataset, {"kind": "knn", "k": 10, "standardize": False} | method), 3)
    seconds, reply = timed(
        lambda: accepted(api.post(f"/v1/models/{model['id']}/predict", content=body)), 5 if len(Q) > 1 else 50
    )
    return fit, (seconds, np.mean(np.square(reply["predictions"])))


@workload
def choose_k(api):
    X, y = linear(5_000, 8)
    ours = cv_error(api, api.upload(arrow(columns(X, y))), {"kind": "knn", "k": list(range(1, 51))})
    compare("Choose k from 1 to 50, 10 folds, 5,000 × 8", ours, {"GridSearchCV": peer("choose_k", X=X, y=y)}, 0.03)


@workload
def leave_one_out(api):
    X, y = linear(10_000, 3)
    dataset = api.upload(arrow(columns(X, y)))
    seconds = cv_error(api, dataset, {"kind": "knn", "k": 10}, cv={"folds": "loo"})[0]
    fit, (search, _) = neighbours(api, X, y, X)
    report("10-NN, leaving out each of 10,000 × 3", shown(seconds), f"one fit and one search: {shown(fit + search)}")
