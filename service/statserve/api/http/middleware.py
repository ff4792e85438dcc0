"""What every request passes through: its route, id, key, body limit, metrics and log. Pure ASGI, for speed."""

import asyncio
import itertools
import logging
import re
import secrets
from collections.abc import Awaitable
from http import HTTPMethod, HTTPStatus
from time import perf_counter

from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from statserve.api.context import Context
from statserve.api.http.call import SCOPE_KEY, Call, Headers, call_of
from statserve.api.http.policy import BodyKind
from statserve.api.http.problems import STATUS_HEADERS, as_problem, no_such_path
from statserve.api.http.table import UNKNOWN_PATH, Match, RouteTable
from statserve.api.routes import monitoring
from statserve.errors import MethodNotAllowed, Problem, Unavailable
from statserve.runtime.control import Cancelled

HUNG_UP = 499  # nginx's status for a caller that left before its reply
POLLED_ROUTES = ("/health", "/metrics")
UNRESERVED_BODY_BYTES = 2**16
PARSED_BODY_COPIES = 16  # Python's objects, over the text that they were parsed from

_METHODS = frozenset(HTTPMethod)
_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")

logger = logging.getLogger("statserve")


class RequestMiddleware:
    def __init__(self, app: FastAPI, table: RouteTable, context: Context) -> None:
        self._app = app
        self._table = table
        self._context = context
        self._root_path = context.service.settings.root_path
        self._log_requests = context.service.settings.log_requests
        self._id_prefix = secrets.token_hex(4).encode()
        self._serial = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = perf_counter()
        headers = dict(scope["headers"])
        call = Call(self._context, self._match(scope), headers, self._request_id(headers), receive, send)
        scope[SCOPE_KEY] = call
        fault = None
        try:
            self._admit(scope["method"], call)
            if answer := _shortcut(scope, call):
                response = await answer
                await response(scope, call.receive, call.send)
            else:
                await self._route(scope, call)
        except Cancelled, ClientDisconnect:
            call.status = HUNG_UP
        except asyncio.CancelledError:  # the server has run out of patience at shutdown
            await _refuse(scope, call, Unavailable("shutting_down", "The server is stopping. Send the request again."))
        except Exception as error:
            problem = as_problem(error)
            if problem.status == HTTPStatus.INTERNAL_SERVER_ERROR:
                fault = error
            await _refuse(scope, call, problem)
        finally:
            call.finish()
        self._record(scope["method"], call, perf_counter() - began, fault)

    def _match(self, scope: Scope) -> Match:
        """A proxy may strip the root path or pass it on. ASGI wants it in `path`."""
        path = scope["path"]
        match = self._table.match(scope["method"], path)
        if root := self._root_path:
            if match.template == UNKNOWN_PATH and f"{path}/".startswith(f"{root}/"):
                path = path.removeprefix(root) or "/"
                match = self._table.match(scope["method"], path)
            scope["root_path"] = root
            scope["path"] = root + path
        return match

    def _request_id(self, headers: Headers) -> bytes:
        offered = headers.get(b"x-request-id")
        if offered and _REQUEST_ID.fullmatch(offered):
            return offered
        return b"%b-%d" % (self._id_prefix, next(self._serial))

    def _admit(self, method: str, call: Call) -> None:
        call.role = self._context.access.check(method, call.match.policy, call.headers)
        if call.match.route is None:
            raise _no_route(call.match)
        call.expect_body()

    async def _route(self, scope: Scope, call: Call) -> None:
        kind = call.match.policy.body
        if kind is BodyKind.SPEC:
            _declare_json(scope)
        is_parsed_whole = kind in (BodyKind.SPEC, BodyKind.FORM)
        await self._app(scope, _reserving(call) if is_parsed_whole else call.receive, call.send)

    def _record(self, method: str, call: Call, seconds: float, fault: Exception | None) -> None:
        method = method if method in _METHODS else "OTHER"
        route = call.match.template
        monitoring.count(method, route, call.status, seconds)
        is_routine = call.status == 200 and (call.match.policy.shortcut or route in POLLED_ROUTES)
        if fault or self._log_requests == "all" or (self._log_requests == "most" and not is_routine):
            facts = {
                "request_id": call.id.decode(),
                "method": method,
                "route": route,
                "status": call.status,
                "ms": round(1000 * seconds, 2),
            }
            if call.problem_code:
                facts["code"] = call.problem_code
            logger.log(logging.ERROR if fault else logging.INFO, "request", exc_info=fault, extra={"facts": facts})


async def render_error(request: Request, error: Exception) -> Response:
    """In the route's shape; but a person who has opened the address in a browser gets a page."""
    call = call_of(request)
    problem = as_problem(error)
    problem.detail = problem.detail.encode(errors="replace").decode()  # it may quote half a surrogate pair
    call.problem_code = problem.code
    shape = call.match.policy.errors
    if call.context.error_page and b"application/xhtml+xml" in call.headers.get(b"accept", b""):
        shape = call.context.error_page
    response = shape(request, problem)
    response.headers.update(STATUS_HEADERS.get(response.status_code, {}))
    if response.status_code == MethodNotAllowed.status:
        response.headers["allow"] = ", ".join(call.match.allowed)
    return response


def _shortcut(scope: Scope, call: Call) -> Awaitable[Response] | None:
    route = call.match.route
    if route is None or route.shortcut is None:
        return None
    return route.shortcut.start(Request(scope, call.receive), call.match.parameters or {})


def _reserving(call: Call) -> Receive:
    """For a body that is parsed on the event loop, and then stays in memory while its work waits its turn."""
    reservation = call.context.submitting.new_reservation()
    call.when_done.append(reservation.release)
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await call.receive()
        size += len(message.get("body", b""))
        if size > UNRESERVED_BODY_BYTES:
            reservation.reserve(PARSED_BODY_COPIES * size)
        return message

    return receive


async def _refuse(scope: Scope, call: Call, problem: Problem) -> None:
    if not call.status:
        response = await render_error(Request(scope), problem)
        await response(scope, call.receive, call.send)


def _no_route(match: Match) -> Problem:
    if not match.allowed:
        return no_such_path()
    detail = f"This path takes {', '.join(match.allowed)}. /docs lists every call."
    return MethodNotAllowed("method_not_allowed", detail)


def _declare_json(scope: Scope) -> None:
    """A specification is JSON whatever the header says, so that `curl -d` needs none."""
    others = [header for header in scope["headers"] if header[0] != b"content-type"]
    scope["headers"] = [*others, (b"content-type", b"application/json")]
