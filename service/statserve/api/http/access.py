"""Who may make which call. It is decided from the headers, before any of the body is read."""

import re
from base64 import b64decode
from functools import lru_cache
from secrets import compare_digest

from fastapi import Request, Response
from pydantic import SecretStr

from statserve.api.http.call import Headers
from statserve.api.http.policy import Policy, Role
from statserve.api.http.sessions import Sessions
from statserve.errors import Forbidden, Unauthorized
from statserve.settings import Settings

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
PROXY_HEADERS = frozenset(
    (b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip")
)
_LOOPBACK = re.compile(rb"(?i)(127(\.\d+){3}|\[::1\]|([\w-]+\.)*localhost)(:\d+)?")
_is_loopback = lru_cache(maxsize=1)(_LOOPBACK.fullmatch)  # nearly every request names the same host


class Access:
    def __init__(self, settings: Settings) -> None:
        self._api_key = _secret(settings.api_key)
        self._predict_key = _secret(settings.predict_key)
        self._is_replica = settings.load is not None
        self._sessions = Sessions(self._api_key, settings.root_path) if self._api_key else None
        self.needs_key = bool(self._api_key or self._predict_key)

    def check(self, method: str, policy: Policy, headers: Headers) -> Role:
        """The caller's role, if it may make the call."""
        if self.needs_key:
            role = self._authenticate(headers, policy.role)
        else:
            _require_local(headers)
            role = Role.ADMIN
        if method not in SAFE_METHODS:
            _require_same_origin(headers)
            if self._is_replica and not policy.read_only:
                detail = "This is a read-only replica, started with --load. Write to the main server."
                raise Forbidden("read_only", detail)
        return role

    def sign_in(self, request: Request, response: Response, key: str) -> None:
        """Give a browser a cookie that stands for the API key."""
        role = self._role_of(key.strip().encode(errors="replace"))
        if role is Role.PREDICTOR:
            raise Unauthorized("wrong_key", "That is the predict key, which only predicts. Sign in with the API key.")
        if role is Role.ANYONE or self._sessions is None:
            raise Unauthorized("wrong_key", "That is not this server's API key.")
        self._sessions.begin(request, response)

    def sign_out(self, response: Response) -> None:
        if self._sessions:
            self._sessions.end(response)

    def _authenticate(self, headers: Headers, needed: Role) -> Role:
        key = _presented_key(headers.get(b"authorization", b""))
        role = self._role_of(key)
        if not key and self._sessions and self._sessions.is_signed_in(headers):
            role = Role.ADMIN
        if role >= needed:
            return role
        if role is Role.PREDICTOR:
            raise predict_key_refusal()
        detail = (
            "Send the key as `Authorization: Bearer KEY`, or as the password of Basic. In Swagger UI, use Authorize."
        )
        raise Unauthorized("wrong_key" if key else "missing_key", detail)

    def _role_of(self, key: bytes) -> Role:
        if self._api_key and compare_digest(key, self._api_key):
            return Role.ADMIN
        if self._predict_key and compare_digest(key, self._predict_key):
            return Role.PREDICTOR
        return Role.ANYONE


def predict_key_refusal() -> Forbidden:
    return Forbidden("predict_only", "The predict key only predicts, for rows in the body. This needs the API key.")


def _secret(key: SecretStr | None) -> bytes:
    return key.get_secret_value().encode() if key else b""


def _presented_key(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    if scheme.lower() != b"basic":
        return b""
    try:
        return b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


def _require_local(headers: Headers) -> None:
    """A server with no key is for the people at its machine."""
    if not PROXY_HEADERS.isdisjoint(headers):
        detail = "This request came through a proxy, and the server has no key. Set STATSERVE_API_KEY to serve it."
        raise Forbidden("proxied_request", detail)
    # Otherwise another site could point its own name at 127.0.0.1, and read the replies.
    if not _is_loopback(headers.get(b"host", b"localhost")):
        detail = "Without a key this server answers only to localhost. Set STATSERVE_API_KEY to serve other names."
        raise Forbidden("unknown_host", detail)


def _require_same_origin(headers: Headers) -> None:
    """Browsers send Sec-Fetch-Site only over TLS or to localhost. Elsewhere the origin must be the host asked for."""
    if site := headers.get(b"sec-fetch-site"):
        same_origin = site in (b"same-origin", b"none")
    elif origin := headers.get(b"origin"):
        # Another site's page cannot add X-Forwarded-Host: that needs CORS, which is off.
        hosts = [headers.get(b"host", b""), *headers.get(b"x-forwarded-host", b"").split(b",")]
        same_origin = origin.partition(b"://")[2].lower() in [host.strip().lower() for host in hosts if host]
    else:
        return
    if not same_origin:
        detail = (
            "Another site may not write here through a browser. Call from a server. "
            "If this is the server's own page behind a proxy, have the proxy pass on the Host header, with its port."
        )
        raise Forbidden("cross_origin", detail)
