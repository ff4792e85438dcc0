"""Problems as exceptions."""

import httpx


class StatserveError(Exception):
    """The server's refusal: a stable `code`, and a `detail` that names the cause and the remedy."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code = code
        self.detail = detail
        self.status = status

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"


class JobFailed(StatserveError):
    """A job failed, or was cancelled."""


def checked(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    if reply.headers.get("content-type", "").startswith("application/problem+json"):
        problem = reply.json()
        raise StatserveError(problem["code"], problem["detail"], reply.status_code)
    raise StatserveError("http_error", f"{reply.status_code} {reply.reason_phrase} from {reply.url}", reply.status_code)
