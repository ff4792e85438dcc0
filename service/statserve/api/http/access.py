"""Who may make which call. It is decided from the headers, before any of the body is read."""

import re
from base64 import b64decode
from secrets import compare_digest

from statserve.errors import Forbidden, Unauthorized
from statserve.settings import Settings

Headers = dict[bytes, bytes]

_OPEN = re.compile(r"/(|health|v2/health/(live|ready)|docs|openapi\.json|static-offline-docs/.*)")
_PREDICTING = re.compile(r"/v1/models/[^/]+/(predict|probabilities)|/v2(/.*)?|/mlflow/.*")
_SCORING = re.compile(r"/v1/models/[^/]+/(evaluate|neighbors)")
_LOOPBACK = re.compile(rb"(?i)(127(\.\d+){3}|\[::1\]|([\w-]+\.)*localhost)(:\d+)?")
_READS = ("GET", "HEAD", "OPTIONS")


class Access:
    def __init__(self, settings: Settings) -> None:
        keys = (settings.api_key, settings.predict_key)
        self._full, self._predict = (key.get_secret_value().encode() if key else None for key in keys)
        self._read_only = settings.load is not None

    def check(self, method: str, path: str, headers: Headers) -> bool:
        """Refuse the call, or say whether its caller may do nothing but predict."""
        predict_only = False
        if not (self._full or self._predict):
            # Otherwise another site could point its own name at 127.0.0.1, and read the replies.
            if not _LOOPBACK.fullmatch(headers.get(b"host", b"localhost")):
                detail = (
                    "Without a key this server answers only to localhost. Set STATSERVE_API_KEY to serve other names."
                )
                raise Forbidden("unknown_host", detail)
        elif not _OPEN.fullmatch(path):
            predict_only = self._is_predict_key(_presented(headers.get(b"authorization", b"")))
            if predict_only and not _PREDICTING.fullmatch(path):
                raise predict_key_refusal()
        if method not in _READS:
            if (b"origin" in headers or b"sec-fetch-site" in headers) and _is_cross_origin(headers):
                raise Forbidden(
                    "cross_origin", "Another site may not write here through a browser. Call from a server."
                )
            if self._read_only and not (_PREDICTING.fullmatch(path) or _SCORING.fullmatch(path)):
                raise Forbidden(
                    "read_only", "This is a read-only replica, started with --load. Write to the main server."
                )
        return predict_only

    def _is_predict_key(self, key: bytes) -> bool:
        if self._full and compare_digest(key, self._full):
            return False
        if self._predict and compare_digest(key, self._predict):
            return True
        detail = (
            "Send the key as `Authorization: Bearer KEY`, or as the password of Basic. In Swagger UI, use Authorize."
        )
        raise Unauthorized("wrong_key" if key else "missing_key", detail)


def predict_key_refusal() -> Forbidden:
    return Forbidden("predict_only", "The predict key only predicts, for rows in the body. This needs the API key.")


def _presented(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def _is_cross_origin(headers: Headers) -> bool:
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    return headers[b"origin"].partition(b"://")[2].lower() != headers.get(b"host", b"?").lower()
