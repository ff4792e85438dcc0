"""The peers' side, in their own environment: `python peers.py NAME FOLDER` prints [seconds, answer].

Each function sets up, and returns the call to time.
"""

import io
import json
import os
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np


def ols(X, y):
    from sklearn.linear_model import LinearRegression

    return lambda: LinearRegression().fit(X, y).coef_


def ols_statsmodels(X, y):
    import statsmodels.api as sm

    def call():
        fit = sm.OLS(y, sm.add_constant(X)).fit()
        return fit.params[1:] + 0 * fit.bse[1:]

    return call


def ridge_cv(X, y):
    from sklearn.linear_model import RidgeCV

    return lambda: -RidgeCV(np.geomspace(1e-2, 1e6, 100)).fit(X, y).best_score_


def lasso_cv(X, y):
    from sklearn.linear_model import LassoCV

    model = LassoCV(cv=10, eps=1e-3 if len(X) > X.shape[1] else 1e-2, n_jobs=-1)
    return lambda: model.fit(X, y).mse_path_.mean(axis=1).min()


def adelie_lasso(X, y):
    import adelie

    X = np.asfortranarray(X)
    options = {"n_folds": 10, "min_ratio": 1e-3 if len(X) > X.shape[1] else 1e-2, "seed": 0, "progress_bar": False}
    threads = os.cpu_count() if len(X) > X.shape[1] else 1  # its threads only pay on tall data
    return lambda: (
        2 * adelie.cv_grpnet(X, adelie.glm.gaussian(y), n_threads=threads, **options).avg_losses.min() + np.mean(y**2)
    )


def logistic_cv(X, y):
    from sklearn.linear_model import LogisticRegressionCV

    model = LogisticRegressionCV(
        Cs=np.geomspace(1e-6, 1e2, 50), cv=10, scoring="neg_log_loss", n_jobs=-1, use_legacy_attributes=False
    )
    return lambda: -model.fit(X, y).scores_.mean(axis=0).max()


def logistic(X, y):
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    return lambda: log_loss(y, LogisticRegression(alpha=0, tol=1e-6, max_iter=1000).fit(X, y).predict_proba(X))


def _with_categories(X, codes):
    import pandas as pd

    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])
    return frame.assign(**{f"c{j}": "level " + pd.Series(column).astype(str) for j, column in enumerate(codes.T)})


def ridge_on_levels(X, codes, y):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import OneHotEncoder

    frame = _with_categories(X, codes)
    encoder = make_column_transformer((OneHotEncoder(), list(frame)[X.shape[1] :]), remainder="passthrough")

    def call():
        encoded = encoder.fit_transform(frame)
        return np.mean((Ridge(10, tol=1e-8).fit(encoded, y).predict(encoded) - y) ** 2)

    return call


def glum_lasso(X, codes, y, family, folds, points):
    from glum import GeneralizedLinearRegressorCV

    frame = _with_categories(X, codes)
    frame = frame.astype(dict.fromkeys(list(frame)[X.shape[1] :], "category"))
    model = GeneralizedLinearRegressorCV(
        family="tweedie (1.5)" if family == "tweedie" else str(family),
        l1_ratio=1,
        n_alphas=int(points),
        min_alpha_ratio=1e-3,
        scale_predictors=True,
        cv=int(folds),
    )
    return lambda: model.fit(frame, y * 1.0).deviance_path_.mean(axis=0).min()


def knn(X, y, Q, power=2):
    from sklearn.neighbors import KNeighborsRegressor

    model = KNeighborsRegressor(10, p=int(power), n_jobs=-1 if len(Q) > 1 else None).fit(X, y)
    return lambda: np.mean(model.predict(Q) ** 2)


def knn_faiss(X, y, Q):
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X.astype("f4"))
    return lambda: np.mean(y[index.search(Q.astype("f4"), 10)[1]].mean(axis=1) ** 2)


def knn_pykdtree(X, y, Q):
    from pykdtree.kdtree import KDTree

    tree = KDTree(X)
    return lambda: np.mean(y[tree.query(Q, k=10)[1]].mean(axis=1) ** 2)


def choose_k(X, y):
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsRegressor

    grid = {"n_neighbors": range(1, 51)}
    search = GridSearchCV(KNeighborsRegressor(), grid, cv=10, scoring="neg_mean_squared_error", n_jobs=-1)
    return lambda: -search.fit(X, y).best_score_


def _population(rng, n):
    X = rng.uniform(-1, 1, (n, 10))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] + 0.5 * rng.normal(size=n)


def _decomposed(models):
    from mlxtend.evaluate import bias_variance_decomp

    rng = np.random.default_rng(0)
    data = (*_population(rng, 200), *_population(rng, 500))
    return lambda: np.mean(
        [bias_variance_decomp(model, *data, loss="mse", num_rounds=200, random_seed=0)[0] for model in models]
    )


def bias_variance_knn():
    from sklearn.neighbors import KNeighborsRegressor

    return _decomposed([KNeighborsRegressor(k) for k in range(1, 21)])


def bias_variance_ridge():
    from sklearn.linear_model import Ridge

    return _decomposed([Ridge(alpha) for alpha in np.geomspace(0.01, 1000, 50)])


def tuned_replicates():
    from sklearn.linear_model import LassoCV

    rng = np.random.default_rng(0)
    X, y = _population(rng, 500)
    return lambda: np.mean([(LassoCV(cv=10).fit(*_population(rng, 200)).predict(X) - y) ** 2 for _ in range(50)])


def _reader(form):
    import pandas as pd

    return {
        "csv": pd.read_csv,
        "csv2": lambda file: pd.read_csv(file, sep=";", decimal=","),
        "records": lambda file: pd.DataFrame(json.load(file)),
        "split": lambda file: pd.DataFrame(**json.load(file)),
        "parquet": pd.read_parquet,
        "arrow": lambda file: __import__("pyarrow").ipc.open_stream(file).read_pandas(),
        "xlsx": pd.read_excel,
    }[str(form)]


def read(body, form):
    reader = _reader(form)
    return lambda: reader(io.BytesIO(body))["x1"].mean()


def score(body, form, X, y):
    """Read rows, predict, and write the predictions as JSON."""
    from sklearn.linear_model import LinearRegression

    reader, model = _reader(form), LinearRegression().fit(X, y)

    def call():
        predictions = model.predict(reader(io.BytesIO(body)).to_numpy())
        json.dumps(predictions.tolist())
        return predictions.mean()

    return call


def pipeline(body):
    """Impute, make indicators of the levels and of the gaps, and fit least squares."""
    import pandas as pd
    from sklearn.linear_model import LinearRegression

    frame = pd.read_parquet(io.BytesIO(body))

    def call():
        X, y = pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float), frame["y"]
        gaps = X.isna()
        X = pd.concat([X.fillna(X.mean()), gaps.loc[:, gaps.any()].add_suffix(" missing")], axis=1)
        return np.mean((LinearRegression().fit(X, y).predict(X) - y) ** 2)

    return call


def intervals(X, y, Q):
    import statsmodels.api as sm

    fit = sm.OLS(y, sm.add_constant(X)).fit()

    def call():
        found = fit.get_prediction(sm.add_constant(Q))
        lower, upper = found.conf_int(obs=True).T
        json.dumps([each.tolist() for each in (found.predicted_mean, lower, upper)])
        return upper.mean()

    return call


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    inputs = {
        path.stem: np.load(path) if path.suffix == ".npy" else path.read_bytes() for path in Path(sys.argv[2]).iterdir()
    }
    timed, times = globals()[sys.argv[1]](**inputs), []
    while (len(times) < 3 and sum(times) < 2) or sum(times) < 0.3:
        began = time.perf_counter()
        answer = timed()
        times.append(time.perf_counter() - began)
    print(json.dumps([statistics.median(times), np.asarray(answer).tolist()]))
