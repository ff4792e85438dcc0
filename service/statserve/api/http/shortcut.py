"""Calls the prediction routes' own functions without FastAPI's router, which costs more than a prediction."""

import re
from collections.abc import Awaitable
from functools import lru_cache
from typing import Any

from fastapi import Request, Response
from pydantic import ValidationError
from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope

from statserve.api.protocols.kserve import v2_infer
from statserve.api.protocols.mlflow import mlflow_invocations
from statserve.api.protocols.v1 import PredictQuery, ProbabilityQuery, predict, probabilities

_PATH = re.compile(r"(/v1/models/|/v2/models/|/mlflow/)([^/]+)(/\w+)")
_ROUTES: dict[str, tuple[Any, type[ProbabilityQuery] | None]] = {
    "/v1/models/{ref}/predict": (predict, PredictQuery),
    "/v1/models/{ref}/probabilities": (probabilities, ProbabilityQuery),
    "/v2/models/{ref}/infer": (v2_infer, None),
    "/mlflow/{ref}/invocations": (mlflow_invocations, None),
}


def shortcut(scope: Scope, receive: Receive) -> Awaitable[Response] | None:
    """The answer to a POST, or None to leave it to the router."""
    if not (found := _PATH.fullmatch(scope["path"])) or not (
        route := _ROUTES.get(template := f"{found[1]}{{ref}}{found[3]}")
    ):
        return None
    function, options_type = route
    options = (_options(options_type, scope["query_string"]),) if options_type else ()
    if options and options[0] is None:
        return None
    scope["template"] = template
    answer: Awaitable[Response] = function(Request(scope, receive), found[2], *options)
    return answer


@lru_cache(maxsize=256)
def _options(options_type: type[ProbabilityQuery], query: bytes) -> ProbabilityQuery | None:
    try:
        return options_type.model_validate(dict(QueryParams(query)))
    except ValidationError:
        return None
