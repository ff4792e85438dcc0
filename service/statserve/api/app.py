"""The application: every router, in one app and one table of routes."""

from dataclasses import dataclass

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Lifespan

import statserve
from statserve.api import document
from statserve.api.http.middleware import render_error
from statserve.api.http.policy import Section
from statserve.api.http.problems import problems
from statserve.api.http.table import RouteTable
from statserve.api.protocols import kserve, mlflow, v1
from statserve.api.routes import aliases, datasets, insights, jobs, models, monitoring, pictures, simulations
from statserve.errors import Forbidden, InvalidInput, Problem, TooLarge, TooManyRequests, Unauthorized, Unavailable

SECTIONS = (
    datasets.router,
    models.router,
    v1.router,
    insights.router,
    simulations.router,
    jobs.router,
    pictures.router,
    aliases.router,
)
# These follow other tools' conventions, and document their own errors.
FOREIGN_SECTIONS = (kserve.router, mlflow.router, monitoring.router)

_COMMON_PROBLEMS = problems(Unauthorized, Forbidden, TooLarge, InvalidInput, TooManyRequests, Unavailable)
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
        description=document.DESCRIPTION,
        openapi_tags=[{"name": name, "description": text} for name, text in document.TAGS.items()],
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
    for router in FOREIGN_SECTIONS:
        table.include(router)
    if pages:
        table.include(pages)
    for kind in (Problem, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, render_error)
    generate = app.openapi
    app.openapi = lambda: document.completed(generate())  # type: ignore[method-assign]
    return Application(app, table)


def routes() -> FastAPI:
    """Enough for the OpenAPI document."""
    return application().app
