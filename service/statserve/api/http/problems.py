"""The shapes of a refusal: RFC 9457, or the one that another tool's protocol prescribes."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException

from statserve.api.http.validation import in_words
from statserve.errors import InvalidInput, NotFound, Problem, TooManyRequests, Unauthorized, Unavailable
from statserve.values import Value

ErrorShape = Callable[[Request, Problem], Response]
Responses = dict[int | str, dict[str, Any]]  # FastAPI's type for what a route adds to OpenAPI

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = 2

STATUS_HEADERS = {
    # A challenge of Basic would have a browser ask for the key, and keep it with no way to sign out.
    Unauthorized.status: {"www-authenticate": 'Bearer realm="statserve"'},
    TooManyRequests.status: {"retry-after": str(RETRY_SECONDS)},
    Unavailable.status: {"retry-after": str(RETRY_SECONDS)},
}
_MLFLOW_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


class ProblemDetails(Value):
    """RFC 9457. `code` is stable, and `detail` names the cause and the remedy."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


def problem_details(request: Request, problem: Problem) -> Response:
    title = HTTPStatus(problem.status).phrase
    details = ProblemDetails(title=title, status=problem.status, code=problem.code, detail=problem.detail)
    return Response(details.model_dump_json(), problem.status, media_type=MEDIA_TYPE)


def v2_error(request: Request, problem: Problem) -> Response:
    return _foreign_error(problem, {"error": problem.detail})


def mlflow_error(request: Request, problem: Problem) -> Response:
    code = _MLFLOW_CODES.get(problem.status, "BAD_REQUEST")
    return _foreign_error(problem, {"error_code": code, "message": problem.detail})


def _foreign_error(problem: Problem, content: dict[str, str]) -> Response:
    """Neither protocol has a 422."""
    status = HTTPStatus.BAD_REQUEST.value if problem.status == InvalidInput.status else problem.status
    return Response(orjson.dumps(content), status, media_type="application/json")


def problems(*kinds: type[Problem]) -> Responses:
    """For a route's `responses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
    return {kind.status: {"description": kind.__doc__, "content": content} for kind in kinds}


def foreign_problems(*fields: str) -> Responses:
    """For the routes of another tool's protocol."""
    schema = {"type": "object", "required": fields, "properties": {name: {"type": "string"} for name in fields}}
    content = {"application/json": {"schema": schema}}
    return {
        "4XX": {"description": "Refused.", "content": content},
        Unavailable.status: {"description": Unavailable.__doc__, "content": content},
    }


def as_problem(error: BaseException) -> Problem:
    match error:
        case Problem():
            return error
        case RequestValidationError():
            return InvalidInput("invalid_request", in_words(error.errors()))
        case HTTPException(__cause__=Problem() as cause):  # FastAPI wraps whatever goes wrong while it reads a body
            return cause
        case HTTPException(status_code=NotFound.status):
            return no_such_path()
        case MultiPartException():  # only the router makes an HTTPException of it
            return InvalidInput("invalid_request", f"The body cannot be read: {error.message}")
        case HTTPException():
            return InvalidInput("invalid_request", f"The body cannot be read: {error.detail}")
    return Problem("internal_error", "This is a bug in statserve. The server's log has it, under this request's id.")


def no_such_path() -> NotFound:
    return NotFound("not_found", "Not Found. /docs lists every call.")
