"""In the peers' environment, `python accuracy_peers.py NAME FOLDER` fits once, and prints [seconds, test error]."""

import json
import math
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

DEFAULT_BAGS = 14


def catboost(X, *, classes):
    from catboost import CatBoostClassifier, CatBoostRegressor

    categories = list(X.select_dtypes(exclude="number"))
    learner = CatBoostClassifier if classes else CatBoostRegressor
    return learner(cat_features=categories, verbose=0, allow_writing_files=False), 1


def ebm(X, *, classes):
    """All its bags would take minutes a table, so one is fitted on each core, and the time is scaled up."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    bags = min(os.cpu_count(), DEFAULT_BAGS)
    learner = ExplainableBoostingClassifier if classes else ExplainableBoostingRegressor
    # A trivial fit starts its pool of processes, which the timing should not count.
    learner(outer_bags=bags, n_jobs=-1, max_rounds=1, interactions=0).fit(X[:100], np.arange(100) % 2)
    return learner(outer_bags=bags, n_jobs=-1), math.ceil(DEFAULT_BAGS / bags)


def read(path):
    rows = pd.read_csv(path, keep_default_na=False, na_values=[""])
    y = rows.pop("target")
    return rows.fillna(dict.fromkeys(rows.select_dtypes(exclude="number"), "(missing)")), y


if __name__ == "__main__":
    X, y = read(Path(sys.argv[2], "train.csv"))
    fresh_X, fresh_y = read(Path(sys.argv[2], "test.csv"))
    classes = not pd.api.types.is_numeric_dtype(y)
    model, factor = globals()[sys.argv[1]](X, classes=classes)
    began = time.perf_counter()
    model.fit(X, y)
    seconds = factor * (time.perf_counter() - began)
    if classes:
        is_true = fresh_y.to_numpy()[:, np.newaxis] == model.classes_
        error = -np.log(model.predict_proba(fresh_X)[is_true]).mean()
    else:
        error = np.sqrt(np.mean((model.predict(fresh_X) - fresh_y) ** 2))
    print(json.dumps([seconds, error]))
