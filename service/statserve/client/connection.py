"""Requests to one server."""

import io
import os
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import httpx

from statserve.client.bodies import as_json
from statserve.client.errors import checked

Json = dict[str, Any]

FIRST_RETRY_SECONDS = 0.1
LARGE_BODY_BYTES = 2**20


class Connection:
    """A full queue (429) and a failed connection are retried. A 503 may follow a write, so only a read is then."""

    def __init__(self, url: str, key: str | None, timeout: float, retries: int) -> None:
        key = key or os.environ.get("STATSERVE_API_KEY") or os.environ.get("STATSERVE_PREDICT_KEY")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self._http = httpx.Client(base_url=url, timeout=timeout, headers=headers)
        self._retries = retries

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        *,
        content: bytes | None = None,
        query: Mapping[str, Any] | None = None,
        accept: str = "*/*",
        only_reads: bool = False,
    ) -> httpx.Response:
        """A problem is raised as a StatserveError."""
        params = {name: value for name, value in (query or {}).items() if value is not None}

        def send() -> httpx.Response:
            # httpx copies what is left of a bytes body after each write; a file goes piece by piece.
            stream = io.BytesIO(content) if content and len(content) > LARGE_BODY_BYTES else content
            return self._http.request(method, path, content=stream, params=params or None, headers={"accept": accept})

        for attempt in range(self._retries):
            try:
                reply = send()
            except httpx.ConnectError, httpx.ConnectTimeout:
                time.sleep(FIRST_RETRY_SECONDS * 2**attempt)
                continue
            is_repeatable = reply.status_code == HTTPStatus.SERVICE_UNAVAILABLE and (only_reads or method == "GET")
            if reply.status_code != HTTPStatus.TOO_MANY_REQUESTS and not is_repeatable:
                return checked(reply)
            time.sleep(float(reply.headers.get("retry-after", 1)))
        return checked(send())

    def get(self, path: str, /, **query: Any) -> Json:
        reply: Json = self.request("GET", path, query=query).json()
        return reply

    def post(self, path: str, spec: Mapping[str, Any]) -> Json:
        reply: Json = self.request("POST", path, content=as_json(spec)).json()
        return reply


def path_of(collection: str, name: str) -> str:
    return f"/v1/{collection}/{quote(name, safe='')}"
