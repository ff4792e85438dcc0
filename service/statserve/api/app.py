"""The application: its routes, and its OpenAPI document."""

from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Lifespan

import statserve
from statserve.api.http import bodies
from statserve.api.http.middleware import render_error
from statserve.api.http.policy import Policy, Role, Section
from statserve.api.http.problems import ProblemDetails, problems
from statserve.api.http.table import RouteTable
from statserve.api.protocols import kserve, mlflow, v1
from statserve.api.protocols.schemas import protocol_schemas
from statserve.api.routes import aliases, datasets, jobs, models, monitoring, pictures, simulations
from statserve.errors import Forbidden, InvalidInput, Problem, TooLarge, TooManyRequests, Unauthorized, Unavailable

SECTIONS = (
    datasets.router,
    models.router,
    v1.router,
    simulations.router,
    jobs.router,
    pictures.router,
    aliases.router,
)
# These follow other tools' conventions, and document their own errors.
FOREIGN_SECTIONS = (kserve.router, mlflow.router, monitoring.router)

_COMMON_PROBLEMS = problems(Unauthorized, Forbidden, TooLarge, InvalidInput, TooManyRequests, Unavailable)
_DESCRIPTION = """
Upload a table, fit a model, predict, and see how wrong it will be. Open a call, then press **Execute**.

1. **Upload** a file with `POST /v1/datasets`, or use `example-regression` or `example-classes`.
2. **Fit** with `POST /v1/models`: put the dataset's `id` and your target into an example.
   Unsure of the method? `POST /v1/comparisons` ranks several.
3. **Predict** with `POST /v1/models/{ref}/predict`, giving the model's `id`. For a spreadsheet, set the reply's
   **Media type** to `text/csv`.
4. **Look**: add a reply's `links.report` to this server's address. Here is
   [an example model's](v1/models/example-classes/report).

Every reply's `notes` say what was decided on your behalf.
"""
_TAGS = {
    "Datasets": "Tables, read as they were saved.",
    "Models": "Least squares, ridge, lasso, subsets, logistic regression and KNN, tuned by cross-validation.",
    "Predictions": "For rows as JSON, as a file, or in a stored dataset.",
    "Simulations": "Bias, variance, the Bayes error and the curse of dimension. Eight studies are among the examples.",
    "Jobs": "Simulations, comparisons and queued fits.",
    "Pictures": "Plots as SVG or PNG, and reports as HTML.",
    "Aliases": "Stable names for callers, which can be moved and rolled back.",
    "Open Inference Protocol": "For KServe's and Triton's clients.",
    "MLflow": "For clients of MLflow's scoring server.",
    "Operations": "Health and metrics.",
}


_LOCATION = {"description": "The path of what was made.", "schema": {"type": "string"}}
_SWAGGER_UI = {
    "syntaxHighlight": False,  # it freezes the page on a large reply
    "validatorUrl": None,  # it is on another host
    "tryItOutEnabled": True,
    "defaultModelsExpandDepth": 0,
}


@dataclass(frozen=True)
class Application:
    app: FastAPI
    table: RouteTable


def application(pages: Section | None = None, lifespan: Lifespan[FastAPI] | None = None) -> Application:
    """The API, with `pages` for people at `/`."""
    app = FastAPIOffline(
        title="statserve",
        version=statserve.__version__,
        description=_DESCRIPTION,
        openapi_tags=[{"name": name, "description": text} for name, text in _TAGS.items()],
        redoc_url=None,
        swagger_ui_parameters=_SWAGGER_UI,
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=lifespan,
    )
    table = RouteTable(app)
    for router in SECTIONS:
        table.include(router, _COMMON_PROBLEMS)
    for router in (*FOREIGN_SECTIONS, pages or _redirect_to_docs()):
        table.include(router)
    for kind in (Problem, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, render_error)
    generate = app.openapi
    app.openapi = lambda: _completed(generate())  # type: ignore[method-assign]
    return Application(app, table)


def routes() -> FastAPI:
    """Enough for the OpenAPI document."""
    return application().app


def _redirect_to_docs() -> Section:
    home = Section(policy=Policy(role=Role.ANYONE), include_in_schema=False)

    @home.get("/")
    def docs(request: Request) -> RedirectResponse:
        return RedirectResponse(f"{request.scope['root_path']}/docs")

    return home


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    """Add what FastAPI cannot see: the bodies that routes read themselves, problems, `Location` and the keys."""
    components = document["components"]
    components["schemas"] |= (
        bodies.SCHEMAS | protocol_schemas() | {"ProblemDetails": ProblemDetails.model_json_schema()}
    )
    key = "Needed where the server has a key. It says at start-up where its keys are."
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": key}}
    for operations in document["paths"].values():
        for operation in operations.values():
            for status in operation["responses"].keys() & {"201", "202"}:
                operation["responses"][status]["headers"] = {"Location": _LOCATION}
    document["security"] = [{"key": []}, {}]
    return document
