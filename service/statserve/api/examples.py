"""The examples in Swagger UI. Each runs unedited on an empty server."""

from typing import Any

from fastapi.openapi.models import Example

REGRESSION = {"dataset": "example-regression", "target": "y"}
CLASSES = {"dataset": "example-classes", "target": "y"}
_HELD_OUT = {"test": {"fraction": 0.2}}
_CUBE = {"kind": "uniform", "low": -1, "high": 1}
_CORRELATED = {"kind": "normal", "correlation": 0.7}
_OLS = {"kind": "ols"}
_TWO_CLOUDS = {
    "kind": "mixture",
    "classes": {
        "blue": {"means": [[-1.5, 0], [0.5, 1.5], [1, -1.5]], "sd": 0.6, "prior": 0.5},
        "orange": {"means": [[0, 0], [2, 0.5], [-1, 2]], "sd": 0.6, "prior": 0.5},
    },
}


def _named(**examples: tuple[str, Any]) -> dict[str, Example]:
    return {name: Example(summary=summary, value=value) for name, (summary, value) in examples.items()}


def _function(truth: str, dimension: int | list[int], noise_sd: float, inputs: Any = _CUBE) -> dict[str, Any]:
    return {"kind": "function", "truth": truth, "dimension": dimension, "inputs": inputs, "noise_sd": noise_sd}


def _curse(truth: str) -> dict[str, Any]:
    return {
        "population": _function(truth, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10], 0),
        "n_train": 1000,
        "methods": [{"kind": "knn", "k": 1, "standardize": False}],
        "test": {"points": "origin"},
        "pointwise": True,
        "replicates": 200,
    }


def _dimensions(truth: str) -> dict[str, Any]:
    methods = [_OLS, {"kind": "knn", "k": 5}]
    return {"population": _function(truth, [1, 2, 3, 5, 10, 20], 0.3), "n_train": 100, "methods": methods}


def _shrinkage(truth: str) -> dict[str, Any]:
    methods = [_OLS, {"kind": "ridge"}, {"kind": "lasso"}, {"kind": "subset"}]
    return {"population": _function(truth, 15, 1, _CORRELATED), "n_train": 40, "methods": methods, "replicates": 100}


UPLOADS = _named(
    records=("Records", {"rows": [{"size": 1, "colour": "red", "y": 2.1}, {"size": 2, "colour": "blue", "y": 3.9}]}),
    split=("Columns and data", {"columns": ["size", "colour", "y"], "data": [[1, "red", 2.1], [2, "blue", 3.9]]}),
)
ROWS = _named(
    records=("Records", {"rows": [{"x1": 0.5, "x2": -1, "x3": 0, "x4": 2}]}),
    split=("Columns and data", {"columns": ["x1", "x2", "x3", "x4"], "data": [[0.5, -1, 0, 2], [1, 0.2, 1, 0]]}),
)
STORED_ROWS = _named(stored=("A stored dataset", {"dataset": "example-regression"}))
LABELLED_ROWS = STORED_ROWS | _named(records=("Records", {"rows": [{"x1": 0.5, "x2": -1, "x3": 0, "x4": 2, "y": 3.4}]}))
SAMPLES = _named(
    function=("A curve with noise", {"population": _function("sin(3*x1)", 1, 0.3), "n": 200, "truth": True}),
    mixture=("Two classes of Gaussian clouds", {"population": _TWO_CLOUDS, "n": 200}),
)
FITS = _named(
    ols=("Least squares, with a test error", REGRESSION | {"method": _OLS} | _HELD_OUT),
    lasso=("Lasso, tuned by cross-validation", REGRESSION | {"method": {"kind": "lasso"}} | _HELD_OUT),
    ridge=("Ridge at a given lambda", REGRESSION | {"method": {"kind": "ridge", "lambda": 10}, "cv": {"folds": 5}}),
    degree=("Choose a polynomial's degree", REGRESSION | {"method": {"kind": "ols", "degree": [1, 2, 3, 4]}}),
    subset=(
        "Best subset, with a derived column",
        REGRESSION | {"method": {"kind": "subset"}, "derived": {"x3sq": "x3^2"}},
    ),
    knn=("KNN for classes, choosing k", CLASSES | {"method": {"kind": "knn"}} | _HELD_OUT),
    logistic=("Logistic regression with costs", CLASSES | {"method": {"kind": "logistic"}, "costs": {"b": {"a": 3}}}),
)
COMPARISONS = _named(
    regression=(
        "Five regressions",
        REGRESSION
        | {"methods": [_OLS, _OLS | {"degree": 2}, {"kind": "ridge"}, {"kind": "lasso", "degree": 2}, {"kind": "knn"}]},
    ),
    classes=("Three classifiers", CLASSES | {"methods": [_OLS, {"kind": "logistic"}, {"kind": "knn"}]}),
)
STUDIES = _named(
    flexibility=(
        "1. Training error falls with flexibility; test error is U-shaped",
        {
            "population": _function("sin(4*x1)", 1, 0.4),
            "n_train": 80,
            "methods": [
                {"kind": "knn", "k": [1, 2, 3, 5, 8, 12, 20, 30, 50]},
                {"kind": "ols", "degree": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]},
            ],
            "test": {"n": 200},
            "pointwise": True,
        },
    ),
    curse_wide=("2a. The curse of dimension: 1-NN on exp(−‖x‖²) at the origin", _curse("exp(-sum(x^2))")),
    curse_narrow=("2b. The curse of dimension: 1-NN on exp(−8‖x‖²) at the origin", _curse("exp(-8*sum(x^2))")),
    linear_truth=("3a. Least squares against KNN as dimension grows: a linear truth", _dimensions("2*x1")),
    curved_truth=("3b. Least squares against KNN as dimension grows: a curved truth", _dimensions("2*sin(3*x1)")),
    consistency=(
        "4. KNN approaches the regression function as n and k grow, with k/n → 0",
        {
            "population": _function("sin(3*x1) + x2^2", 2, 0.5),
            "n_train": [30, 100, 300, 1000, 3000, 10000],
            "methods": [{"kind": "knn", "k": 1}, {"kind": "knn"}],
            "cv": {"folds": 3},
            "replicates": 20,
        },
    ),
    sparse_truth=("5a. Ridge, lasso and subsets on correlated inputs: a sparse truth", _shrinkage("3*x1 - 2*x2")),
    dense_truth=("5b. Ridge, lasso and subsets on correlated inputs: a dense truth", _shrinkage("0.3*sum(x)")),
    bayes_error=(
        "6. KNN and linear classifiers against the Bayes error",
        {
            "population": _TWO_CLOUDS,
            "n_train": 200,
            "methods": [{"kind": "knn", "k": [1, 3, 5, 9, 15, 25, 45, 75, 151]}, _OLS, {"kind": "logistic"}],
            "test": {"n": 2000},
            "replicates": 100,
        },
    ),
    probabilities=(
        "7. Dimension hurts probabilities long before decisions",
        {
            "population": {
                "kind": "binary",
                "probability": "logistic(10*x1)",
                "dimension": [1, 2, 3, 5, 10, 20],
                "inputs": _CUBE,
            },
            "n_train": 500,
            "methods": [{"kind": "knn", "k": 51}],
            "replicates": 100,
        },
    ),
    dataset=(
        "8. The decomposition on an uploaded dataset",
        {
            "population": {"kind": "dataset"} | REGRESSION,
            "methods": [{"kind": "knn", "k": [1, 2, 4, 8, 16, 32, 64]}, _OLS],
        },
    ),
)
TENSORS = _named(
    matrix=(
        "One [n, p] tensor",
        {"inputs": [{"name": "input", "shape": [1, 4], "datatype": "FP64", "data": [0.5, -1, 0, 2]}]},
    )
)
MLFLOW = _named(
    split=("dataframe_split", {"dataframe_split": {"columns": ["x1", "x2", "x3", "x4"], "data": [[0.5, -1, 0, 2]]}}),
    inputs=("inputs, in feature order", {"inputs": [[0.5, -1, 0, 2]]}),
)


def ids(*names: str) -> dict[str, Example]:
    """For a path parameter."""
    return {name: Example(value=name) for name in names}
