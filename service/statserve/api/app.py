"""The application: its routes, its OpenAPI document, and a worker's life."""

import asyncio
import gc
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

import statserve
from statserve.api.context import Context
from statserve.api.http import bodies, stalls
from statserve.api.http.middleware import RequestMiddleware
from statserve.api.http.problems import ProblemDetails, handle, problems
from statserve.api.protocols import kserve, mlflow, v1
from statserve.api.routes import aliases, datasets, jobs, models, monitoring, pictures, simulations
from statserve.errors import Forbidden, InvalidInput, Problem, TooLarge, TooManyRequests, Unauthorized
from statserve.operations.service import Service
from statserve.operations.startup import seed_examples
from statserve.settings import Limits, Settings, enforce

_DESCRIPTION = """
Upload a table, fit a model, predict, and see how wrong it will be. Open a call, then press **Execute**.

1. **Upload** a file with `POST /v1/datasets`, or use `example-regression` or `example-classes`.
2. **Fit** with `POST /v1/models`: put the dataset's `id` and your target into an example.
   Unsure of the method? `POST /v1/comparisons` ranks several.
3. **Predict** with `POST /v1/models/{ref}/predict`, giving the model's `id`. For a spreadsheet, set the reply's
   **Media type** to `text/csv`.
4. **Look**: add a reply's `links.report` to this server's address. Here is
   [an example model's](/v1/models/example-classes/report).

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


def routes(**options: Any) -> FastAPI:
    app = FastAPIOffline(
        title="statserve",
        version=statserve.__version__,
        description=_DESCRIPTION,
        openapi_tags=[{"name": name, "description": text} for name, text in _TAGS.items()],
        redoc_url=None,
        # Highlighting freezes the page on a large reply, and the validator is on another host.
        swagger_ui_parameters={
            "syntaxHighlight": False,
            "validatorUrl": None,
            "tryItOutEnabled": True,
            "defaultModelsExpandDepth": 0,
        },
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        **options,
    )
    for resource in (datasets, models, v1, simulations, jobs, pictures, aliases):
        app.include_router(
            resource.router, responses=problems(Unauthorized, Forbidden, TooLarge, InvalidInput, TooManyRequests)
        )
    for other in (kserve, mlflow, monitoring):
        app.include_router(other.router)
    app.get("/", include_in_schema=False)(lambda: RedirectResponse("/docs"))
    for kind in (Problem, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, handle)
    app.add_exception_handler(Exception, handle)
    generate = app.openapi
    app.openapi = lambda: _completed(generate())  # type: ignore[method-assign]
    return app


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    """Add what FastAPI cannot see: the bodies that routes read themselves, problems, and the keys."""
    components = document["components"]
    components["schemas"] |= bodies.SCHEMAS | {"ProblemDetails": ProblemDetails.model_json_schema()}
    key = "Needed where the server has a key. It says at start-up where its keys are."
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": key}}
    document["security"] = [{"key": []}, {}]
    return document


def create_app(settings: Settings) -> RequestMiddleware:
    """One worker. `Store.recover` has run."""
    tempfile.tempdir = str(settings.data_dir / "tmp")
    service = Service(settings)
    enforce(Limits(min_free_disk_bytes=0))  # the examples are small, and must exist whatever the limits
    seed_examples(service)
    enforce(settings)
    context = Context(service)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        _end_waits_on_shutdown(context)
        context.runner.start()
        service.sandbox.prepare()
        # A prediction waits this long, at most, for a thread that holds the GIL; and for no scan of start-up's objects.
        sys.setswitchinterval(0.0005)
        gc.freeze()
        sweeping = asyncio.create_task(stalls.sweep())
        yield
        sweeping.cancel()
        await asyncio.to_thread(context.runner.stop)
        await asyncio.to_thread(service.sandbox.close)

    return RequestMiddleware(routes(lifespan=lifespan), context)


def _end_waits_on_shutdown(context: Context) -> None:
    """The server finishes open requests before it stops, so those that wait for a job must be told."""
    for number in (signal.SIGINT, signal.SIGTERM):

        def stop(*arguments: Any, previous: Any = signal.getsignal(number)) -> None:  # noqa: B008
            context.stopping = True
            previous(*arguments)

        signal.signal(number, stop)
