"""The examples in Swagger UI. Each runs unedited on an empty server."""

from typing import Any

from fastapi.openapi.models import Example

from statserve.simulation import studies

REGRESSION = {"dataset": "example-regression", "target": "y"}
CLASSES = {"dataset": "example-classes", "target": "y"}
_HELD_OUT = {"test": {"fraction": 0.2}}
_OLS = {"kind": "ols"}
_CURVE = {"kind": "function", "truth": "sin(3*x1)", "noise_sd": 0.3}


def _named(**examples: tuple[str, Any]) -> dict[str, Example]:
    return {name: Example(summary=summary, value=value) for name, (summary, value) in examples.items()}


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
    function=("A curve with noise", {"population": _CURVE, "n": 200, "truth": True}),
    mixture=("Two classes of Gaussian clouds", {"population": studies.TWO_CLOUDS, "n": 200}),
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
    models=(
        "Stored models: put in their ids or aliases, and a dataset of newer rows",
        {"models": ["example-regression"], "dataset": "example-regression"},
    ),
    classes=("Three classifiers", CLASSES | {"methods": [_OLS, {"kind": "logistic"}, {"kind": "knn"}]}),
)
STUDIES = {name: Example(summary=study.title, value=study.request) for name, study in studies.STUDIES.items()}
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
