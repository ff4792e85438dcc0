"""The OpenAPI document: its introduction, and what FastAPI cannot see for itself."""

import orjson

from statserve.api.http import bodies
from statserve.api.http.bodies import Schema
from statserve.api.http.problems import ProblemDetails
from statserve.api.protocols.schemas import protocol_schemas

DESCRIPTION = """
Upload a table, fit a model, predict, and see how wrong it will be. Open a call, then press **Execute**.

1. **Upload** a file with `POST /v1/datasets`, or use `example-regression` or `example-classes`.
2. **Fit** with `POST /v1/models`: put the dataset's `id` and your target into an example.
   Leave `method` out and the service chooses it, or rank several with `POST /v1/comparisons`.
3. **Predict** with `POST /v1/models/{ref}/predict`, giving the model's `id`. For a spreadsheet, set the reply's
   **Media type** to `text/csv`.
4. **Look**: add a reply's `links.report` to this server's address. Here is
   [an example model's](v1/models/example-classes/report).

Every reply's `notes` say what was decided on your behalf.
"""
TAGS = {
    "Datasets": "Tables, read as they were saved.",
    "Models": "Additive models, linear and generalised linear ones, and KNN, tuned by cross-validation.",
    "Predictions": "For rows as JSON, as a file, or in a stored dataset.",
    "Production": "Why a model answers as it does, whether its inputs have drifted, and what it takes.",
    "Simulations": "Bias, variance, the Bayes error and the curse of dimension. Eight studies are among the examples.",
    "Jobs": "Simulations, comparisons and queued fits.",
    "Pictures": "Plots as SVG or PNG, and reports as HTML.",
    "Aliases": "Stable names for callers, which can be moved and rolled back.",
    "Open Inference Protocol": "For KServe's and Triton's clients.",
    "MLflow": "For clients of MLflow's scoring server.",
    "Operations": "Health and metrics.",
}


_LOCATION = {"description": "The path of what was made.", "schema": {"type": "string"}}
_KEY = "Needed where the server has a key. It says at start-up where its keys are."


def completed(document: Schema) -> Schema:
    """With the bodies that routes read themselves, problems, `Location` and the keys."""
    components = document["components"]
    components["schemas"] |= (
        bodies.SCHEMAS | protocol_schemas() | {"ProblemDetails": ProblemDetails.model_json_schema()}
    )
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": _KEY}}
    document["security"] = [{"key": []}, {}]
    for schema in components["schemas"].values():
        for field in schema.get("properties", {}).values():
            _put_default_in_words(field)
    for operations in document["paths"].values():
        for operation in operations.values():
            for status in operation["responses"].keys() & {"201", "202"}:
                operation["responses"][status]["headers"] = {"Location": _LOCATION}
    return document


def _put_default_in_words(field: Schema) -> None:
    """Generators such as openapi-typescript take a field with a `default` for one that must be sent."""
    default = field.pop("default", None)
    if default not in (None, [], {}):
        field["description"] = f"{field.get('description', '')} Default: `{orjson.dumps(default).decode()}`.".lstrip()
