"""All the workbench's routes as one section of the server, with its own shape for refusals."""

from functools import cache
from hashlib import sha256
from http import HTTPStatus
from importlib.resources import files
from urllib.parse import urlencode

from fastapi import Request, Response

from statserve.api.http.call import call_of
from statserve.api.http.policy import BodyKind, Policy, Section, open_route
from statserve.api.http.problems import no_such_path
from statserve.errors import NotFound, Problem, Unauthorized
from statserve.web.rendering import page, redirect
from statserve.web.routes import aliases, datasets, fitting, home, jobs, lab, models, predicting, trying

_ASSETS = {
    "style.css": (files("statserve.reports") / "templates/style.css", "text/css"),
    "workbench.js": (files("statserve.web") / "static/workbench.js", "text/javascript"),
    "icon.svg": (files("statserve.web") / "static/icon.svg", "image/svg+xml"),
}


def error_page(request: Request, problem: Problem) -> Response:
    if isinstance(problem, Unauthorized):
        return redirect(request, "/sign-in" + _way_back(request))
    detail = problem.detail
    if isinstance(problem, NotFound):
        detail = detail.partition(" GET /v1/")[0]  # the page links to the lists
    title = HTTPStatus(problem.status).phrase.capitalize()
    return page(request, "error.html", status=problem.status, title=title, detail=detail, code=problem.code)


def _way_back(request: Request) -> str:
    """Only a GET can be made again after signing in."""
    path = request.url.path.removeprefix(call_of(request).context.url(""))
    if request.method != "GET" or path == "/":
        return ""
    return "?" + urlencode({"next": f"{path}?{request.url.query}".removesuffix("?")})


router = Section(policy=Policy(errors=error_page, body=BodyKind.FORM), include_in_schema=False)
for part in (home, datasets, fitting, models, trying, predicting, jobs, aliases, lab):
    router.include_router(part.router)


@router.get("/static/{name}")
@open_route
def static_file(request: Request, name: str) -> Response:
    """A browser asks each time whether it has changed, so an upgrade shows at once."""
    if name not in _ASSETS:
        raise no_such_path()
    content, tag = _asset(name)
    headers = {"etag": tag, "cache-control": "no-cache", "x-content-type-options": "nosniff"}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=HTTPStatus.NOT_MODIFIED, headers=headers)
    return Response(content, headers=headers, media_type=_ASSETS[name][1])


@cache
def _asset(name: str) -> tuple[bytes, str]:
    content = _ASSETS[name][0].read_bytes()
    return content, f'"{sha256(content).hexdigest()}"'
