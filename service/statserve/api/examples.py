"""The examples in Swagger UI. Each runs unedited on an empty server, and says what to change for the user's data."""

from fastapi.openapi.models import Example

from statserve.simulation import studies

Examples = dict[str, Example]

REGRESSION = {"dataset": "example-regression", "target": "y"}
CLASSES = {"dataset": "example-classes", "target": "y"}
ALIAS = "live"

_HELD_OUT = {"test": {"fraction": 0.2}}
_OLS = {"kind": "ols"}
_ROW = {"x1": 0.5, "x2": -1, "x3": 0, "x4": 2}

_YOUR_DATA = "For your own data, change `dataset` and `target`."
_YOUR_COLUMNS = "For your own model, change `ref` above, and give the columns in its `inputs`."
_YOUR_ORDER = "For your own model, change `ref` above, and give a value for each of its `inputs`, in their order."


def _example(summary: str, value: object, description: str) -> Example:
    return Example(summary=summary, description=description, value=value)


def _on_data(summary: str, value: object, also: str = "") -> Example:
    return _example(summary, value, f"{_YOUR_DATA} {also}".strip())


UPLOADS: Examples = {
    "records": _example(
        "Records",
        {"rows": [{"size": 1, "colour": "red", "y": 2.1}, {"size": 2, "colour": "blue", "y": 3.9}]},
        "To send a file instead, choose the content type `multipart/form-data`.",
    ),
    "split": _example(
        "Columns and data",
        {"columns": ["size", "colour", "y"], "data": [[1, "red", 2.1], [2, "blue", 3.9]]},
        "The same rows, with the names given once.",
    ),
}
ROWS: Examples = {
    "records": _example(
        "Records", {"rows": [_ROW]}, f"{_YOUR_COLUMNS} To send a file, choose the content type `multipart/form-data`."
    ),
    "split": _example(
        "Columns and data", {"columns": [*_ROW], "data": [[0.5, -1, 0, 2], [1, 0.2, 1, 0]]}, _YOUR_COLUMNS
    ),
}
STORED_ROWS: Examples = {
    "stored": _example(
        "A stored dataset", {"dataset": "example-regression"}, "For your own model, change `ref` above, and `dataset`."
    )
}
LABELLED_ROWS: Examples = STORED_ROWS | {
    "records": _example("Records", {"rows": [_ROW | {"y": 3.4}]}, f"{_YOUR_COLUMNS} Add its target.")
}
SAMPLES: Examples = {
    "function": _example(
        "A curve with noise",
        {"population": {"kind": "function", "truth": "sin(3*x1)", "noise_sd": 0.3}, "n": 200, "truth": True},
        "Change `truth` to any expression in `x1`, `x2` and so on, with a `dimension` to match.",
    ),
    "mixture": _example(
        "Two classes of Gaussian clouds",
        {"population": studies.TWO_CLOUDS, "n": 200},
        "Each class is a cloud around each of its `means`.",
    ),
}
FITS: Examples = {
    "automatic": _on_data("Let the service choose the method", REGRESSION),
    "additive": _on_data("A curve for each feature", REGRESSION | {"method": {"kind": "additive"}} | _HELD_OUT),
    "ols": _on_data("Least squares, with a test error", REGRESSION | {"method": _OLS} | _HELD_OUT),
    "lasso": _on_data("Lasso, tuned by cross-validation", REGRESSION | {"method": {"kind": "lasso"}} | _HELD_OUT),
    "ridge": _on_data(
        "Ridge at a given lambda", REGRESSION | {"method": {"kind": "ridge", "lambda": 10}, "cv": {"folds": 5}}
    ),
    "degree": _on_data("Choose a polynomial's degree", REGRESSION | {"method": _OLS | {"degree": [1, 2, 3, 4]}}),
    "terms": _on_data(
        "Least squares with a spline and an interaction",
        REGRESSION | {"method": _OLS, "terms": ["spline(x3, 4)", "x1:x2"]},
        "In `terms`, name your own columns.",
    ),
    "subset": _on_data(
        "Best subset, with a derived column",
        REGRESSION | {"method": {"kind": "subset"}, "derived": {"x3sq": "x3^2"}},
        "In `derived`, name your own columns.",
    ),
    "counts": _on_data(
        "Counts, by Poisson regression",
        REGRESSION
        | {
            "target": "count",
            "derived": {"count": "floor(exp(y / 3))"},
            "family": "poisson",
            "method": {"kind": "glm"},
        },
        "If your table has its counts, leave out `derived`. Add `exposure` for a column of time at risk.",
    ),
    "knn": _on_data("KNN for classes, choosing k", CLASSES | {"method": {"kind": "knn"}} | _HELD_OUT),
    "logistic": _on_data(
        "Logistic regression with costs",
        CLASSES | {"method": {"kind": "logistic"}, "costs": {"b": {"a": 3}}},
        "In `costs`, name your own classes: here, calling a true `b` an `a` costs 3.",
    ),
    "retrain": _on_data(
        "Retrain behind an alias",
        REGRESSION | {"method": _OLS, "name": "Retrained", "alias": ALIAS},
        "Each run moves the alias to the new model. An alias must keep its target and columns.",
    ),
}
COMPARISONS: Examples = {
    "regression": _on_data(
        "Five regressions",
        REGRESSION
        | {"methods": [_OLS, {"kind": "ridge"}, {"kind": "lasso", "degree": 2}, {"kind": "knn"}, {"kind": "additive"}]},
    ),
    "classes": _on_data("Three classifiers", CLASSES | {"methods": [_OLS, {"kind": "logistic"}, {"kind": "knn"}]}),
    "models": _example(
        "Stored models",
        {"models": ["example-regression"], "dataset": "example-regression"},
        "Put in your models' ids or aliases, and a dataset of newer rows.",
    ),
}
STUDIES: Examples = {name: Example(summary=study.title, value=study.request) for name, study in studies.STUDIES.items()}
MOVES: Examples = {
    "example": _example(
        "Point at the example model", {"model": "example-regression"}, "For your own model, give its `id` as `model`."
    )
}
ROLLBACKS: Examples = {
    "undo": _example(
        "Undo the latest move",
        {},
        "The alias must have moved: run the example of `PUT /v1/aliases/{name}`, and then the fit "
        '"Retrain behind an alias". Add `"from"`, with the id of its present model, to make a retry safe.',
    )
}
TENSORS: Examples = {
    "matrix": _example(
        "One [n, p] tensor",
        {"inputs": [{"name": "input", "shape": [1, 4], "datatype": "FP64", "data": [*_ROW.values()]}]},
        f"{_YOUR_ORDER} Change `shape` to match.",
    )
}
MLFLOW: Examples = {
    "split": _example(
        "dataframe_split", {"dataframe_split": {"columns": [*_ROW], "data": [[*_ROW.values()]]}}, _YOUR_COLUMNS
    ),
    "inputs": _example("inputs, in feature order", {"inputs": [[*_ROW.values()]]}, _YOUR_ORDER),
}


def ids(*names: str) -> Examples:
    """For a path parameter."""
    return {name: Example(value=name) for name in names}
