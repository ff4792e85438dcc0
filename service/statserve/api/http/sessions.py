"""The cookie that a browser gets for the API key. It holds no key, and a change of key ends every session."""

import hashlib
import secrets

from fastapi import Request, Response
from itsdangerous import TimestampSigner
from starlette.requests import cookie_parser

from statserve.api.http.call import Headers

COOKIE = "statserve_session"
SESSION_SECONDS = 12 * 3600


class Sessions:
    def __init__(self, api_key: bytes, root_path: str) -> None:
        self._signer = TimestampSigner(api_key, salt=COOKIE, key_derivation="hmac", digest_method=hashlib.sha256)
        self._path = root_path or "/"

    def begin(self, request: Request, response: Response) -> None:
        over_tls = request.headers.get("origin", "").startswith("https://")
        token = self._signer.sign(secrets.token_urlsafe()).decode()
        response.set_cookie(
            COOKIE, token, max_age=SESSION_SECONDS, path=self._path, secure=over_tls, httponly=True, samesite="lax"
        )

    def end(self, response: Response) -> None:
        response.delete_cookie(COOKIE, path=self._path, httponly=True)

    def is_signed_in(self, headers: Headers) -> bool:
        cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
        return self._signer.validate(cookies.get(COOKIE, ""), max_age=SESSION_SECONDS)
