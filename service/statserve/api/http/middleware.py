"""What every request passes through: its id, keys, limits on its body, metrics and the log. Pure ASGI, for speed."""

import itertools
import logging
import re
import secrets
from time import perf_counter

from fastapi import FastAPI
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from statserve.api.context import Context
from statserve.api.http import stalls
from statserve.api.http.access import Access
from statserve.api.http.problems import as_problem, render
from statserve.api.http.shortcut import shortcut
from statserve.api.routes import monitoring
from statserve.errors import InvalidInput, TooLarge
from statserve.runtime.control import Cancelled
from statserve.settings import limits

_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"}
_UPLOADS = ("/v1/datasets", "/v1/models/import")
_ROW_VERBS = ("/predict", "/probabilities", "/evaluate", "/neighbors", "/infer", "/invocations")
_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")
HUNG_UP = 499


class _Call:
    """One request's channels."""

    __slots__ = ("_arriving", "_limit", "_receive", "_received", "_send", "id", "status")

    def __init__(self, receive: Receive, send: Send, request_id: bytes, limit: str) -> None:
        self._receive, self._send, self.id, self._limit = receive, send, request_id, limit
        self._received, self._arriving, self.status = 0, True, 0

    def check_size(self, size: int) -> None:
        remedy = "Send less." if self._limit == "max_spec_bytes" else "Send less, or compress the rows as Parquet."
        limits().check(self._limit, size, "bytes in the body", remedy, TooLarge)

    async def receive(self) -> Message:
        if not self._arriving:
            return await self._receive()
        message = await stalls.next_part(self._receive)
        self._received += len(message.get("body", b""))
        self._arriving = message.get("more_body", False)
        self.check_size(self._received)
        return message

    async def send(self, message: Message) -> None:
        if not self.status:
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.id)]
        await self._send(message)


class RequestMiddleware:
    def __init__(self, app: FastAPI, context: Context) -> None:
        self._app, self._context = app, context
        self._access, self._logged = Access(context.service.settings), context.service.settings.log_requests
        self._prefix, self._serial = secrets.token_hex(4).encode(), itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["context"] = self._context
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, method, path = perf_counter(), scope["method"], scope["path"]
        headers = scope["header"] = dict(scope["headers"])
        given = headers.get(b"x-request-id")
        request_id = given if given and _REQUEST_ID.fullmatch(given) else b"%b-%d" % (self._prefix, next(self._serial))
        limit = (
            "max_rows_bytes"
            if path.endswith(_ROW_VERBS)
            else "max_upload_bytes"
            if path in _UPLOADS
            else "max_spec_bytes"
        )
        call, fault = _Call(receive, send, request_id, limit), None
        try:
            scope["predict_only"] = self._access.check(method, path, headers)
            if length := headers.get(b"content-length"):
                call.check_size(int(length))
            if headers.get(b"content-encoding", b"identity") != b"identity":
                raise InvalidInput(
                    "unsupported_format", "A compressed body is not supported. Send it plain, or as Parquet."
                )
            if method == "POST" and (answer := shortcut(scope, call.receive)):
                await (await answer)(scope, call.receive, call.send)
            else:
                if limit == "max_spec_bytes":
                    _declare_json(scope)
                await self._app(scope, call.receive, call.send)
        except (Cancelled, ClientDisconnect):
            call.status = HUNG_UP
        except Exception as error:
            problem = as_problem(error)
            fault = error if problem.status == 500 else None
            if not call.status:
                await render(scope, problem)(scope, call.receive, call.send)
        self._record(scope, call, perf_counter() - began, fault)

    def _record(self, scope: Scope, call: _Call, seconds: float, fault: Exception | None) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "OTHER"
        route = scope.get("template") or getattr(scope.get("route"), "path", "other")
        monitoring.count(method, route, call.status, seconds)
        routine = call.status == 200 and ("template" in scope or route in ("/health", "/metrics"))
        if fault or self._logged == "all" or (self._logged == "most" and not routine):
            facts = {"request_id": call.id.decode(), "method": method, "route": route, "status": call.status}
            facts |= {"ms": round(1000 * seconds, 2)} | ({"code": scope["problem"]} if "problem" in scope else {})
            monitoring.logger.log(
                logging.ERROR if fault else logging.INFO, "request", exc_info=fault, extra={"facts": facts}
            )


def _declare_json(scope: Scope) -> None:
    """A specification is JSON whatever the header says, so that `curl -d` needs none."""
    others = [header for header in scope["headers"] if header[0] != b"content-type"]
    scope["headers"] = [*others, (b"content-type", b"application/json")]
