"""One rendering for every refusal: RFC 9457, or the shape that another tool's protocol prescribes."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Scope

from statserve.errors import InvalidInput, Problem, TooManyRequests, Unauthorized
from statserve.methods import METHODS
from statserve.values import Value, quoted

MEDIA_TYPE = "application/problem+json"

_HEADERS: dict[type[Problem], dict[str, str]] = {
    Unauthorized: {"www-authenticate": 'Basic realm="statserve", charset="UTF-8"'},
    TooManyRequests: {"retry-after": "2"},
}
_MLFLOW_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    500: "INTERNAL_ERROR",
}
_TAGS = {*METHODS, "function", "binary", "mixture", "uniform", "normal"}
_TYPE_NAME = re.compile(r"constrained-\w+|(list|literal|function-\w+)\[.*")


class ProblemDetails(Value):
    """RFC 9457. `code` is stable, and `detail` names the cause and the remedy."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


def problems(*kinds: type[Problem]) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
    return {kind.status: {"description": kind.__doc__, "content": content} for kind in kinds}


def foreign_problems(*fields: str) -> dict[int | str, dict[str, Any]]:
    """For the routes of another tool's protocol."""
    schema = {"type": "object", "required": fields, "properties": {name: {"type": "string"} for name in fields}}
    return {"4XX": {"description": "Refused.", "content": {"application/json": {"schema": schema}}}}


def render(scope: Scope, problem: Problem, headers: dict[str, str] | None = None) -> Response:
    status, path = problem.status, scope["path"]
    detail = problem.detail.encode(errors="replace").decode()
    headers = _HEADERS.get(type(problem), headers)
    scope["problem"] = problem.code
    if path.startswith(("/v2/", "/mlflow/")) or path == "/v2":
        status = 400 if status == 422 else status
        mlflow = {"error_code": _MLFLOW_CODES.get(status, "BAD_REQUEST"), "message": detail}
        return Response(
            orjson.dumps({"error": detail} if path[1] == "v" else mlflow), status, headers, "application/json"
        )
    details = ProblemDetails(title=HTTPStatus(status).phrase, status=status, code=problem.code, detail=detail)
    return Response(details.model_dump_json(), status, headers, MEDIA_TYPE)


async def handle(request: Request, error: Exception) -> Response:
    return render(request.scope, as_problem(error), dict(getattr(error, "headers", None) or {}))


def as_problem(error: BaseException) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, RequestValidationError):
        return InvalidInput("invalid_request", _worded(error.errors()))
    if not isinstance(error, HTTPException):
        return Problem(
            "internal_error", "This is a bug in statserve. The server's log has it, under this request's id."
        )
    if isinstance(error.__cause__, Problem):  # FastAPI wraps whatever goes wrong while it reads a body
        return error.__cause__
    if error.status_code == 400:
        return InvalidInput("invalid_request", f"The body cannot be read: {error.detail}")
    phrase = HTTPStatus(error.status_code).phrase
    problem = Problem(phrase.lower().replace(" ", "_"), f"{phrase}. /docs lists every call.")
    problem.status = error.status_code
    return problem


def _worded(errors: Sequence[Any]) -> str:
    """A sentence for each field at fault. The input is not repeated whole: it may be huge, or not valid in JSON."""
    sentences: dict[str, str] = {}
    # A field that takes a value or a list fails once for each. A fault inside the list says more.
    for error in sorted(errors[:200], key=lambda error: -len(error["loc"])):
        source, *steps = error["loc"]
        steps = [step for step in steps[:-1] if step not in _TAGS] + steps[-1:]
        steps = [step for step in steps if not _TYPE_NAME.fullmatch(str(step))]
        if steps[:2] == ["population", "dataset"] and len(steps) > 2:
            del steps[1]
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in steps).lstrip(".")
        if not any(known == path or known.startswith(f"{path}[") for known in sentences):
            sentences[path] = _sentence(error, path or f"The {source}")
    return " ".join(list(sentences.values())[:5])


def _sentence(error: Any, field: str) -> str:
    match error["type"]:
        case "json_invalid":
            return f"The body is not valid JSON at character {error['loc'][-1]}: {error['ctx']['error']}."
        case "extra_forbidden":
            return f"{field} is not a known {'option' if error['loc'][0] == 'query' else 'field'}; /docs lists them."
        case "missing":
            return f"{field} is required."
    given = error.get("input")
    shown = (
        f" (got {quoted(given)})"
        if isinstance(given, str | float) or (isinstance(given, int) and given.bit_length() < 200)
        else ""
    )
    return f"{field}: {error['msg'].removeprefix('Value error, ')[:300]}{shown}."
