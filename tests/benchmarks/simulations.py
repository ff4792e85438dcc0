"""Bias-variance studies, from submission to result."""

import numpy as np

from tests.benchmarks.harness import compare, peer, timed, workload

POPULATION = {"kind": "function", "truth": "sin(3*x1) + x2", "dimension": 10, "noise_sd": 0.5}


def study(api, method, replicates=200):
    spec = {"population": POPULATION, "n_train": 200, "methods": [method], "test": {"n": 500}, "replicates": replicates}
    return timed(lambda: np.mean([row["test_error"] for row in api.result(api.submit(spec))["rows"]]))


@workload
def bias_variance(api):
    # mlxtend bootstraps one training set, so its errors only roughly match those of fresh ones.
    ours = study(api, {"kind": "knn", "k": list(range(1, 21))})
    work = "Bias-variance, k = 1 to 20, 200 replicates of 200 × 10, 500 test points"
    compare(work, ours, {"mlxtend": peer("bias_variance_knn")}, 0.2)
    ours = study(api, {"kind": "ridge", "lambda": np.geomspace(0.01, 1000, 50).tolist(), "standardize": False})
    compare("The same for 50 ridge penalties", ours, {"mlxtend": peer("bias_variance_ridge")}, 0.2)
    ours = study(api, {"kind": "lasso"}, 50)
    compare("Lasso tuned inside each of 50 replicates", ours, {"a loop over LassoCV": peer("tuned_replicates")}, 0.2)
