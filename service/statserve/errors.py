"""Every way a request can be refused. One handler renders them as RFC 9457 problems."""


class Problem(Exception):
    """A refusal with a stable `code`, and a `detail` that names the cause and the remedy."""

    status = 500

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class Unauthorized(Problem):
    """The key is missing or wrong."""

    status = 401


class Forbidden(Problem):
    """This key, origin or host may not make this call."""

    status = 403


class NotFound(Problem):
    """Nothing has this id or name."""

    status = 404


class MethodNotAllowed(Problem):
    """The path takes only the methods in `Allow`."""

    status = 405


class Stalled(Problem):
    """The body stopped arriving."""

    status = 408


class Conflict(Problem):
    """The item's present state does not allow this."""

    status = 409


class PreconditionFailed(Problem):
    """The item has changed since the version in `If-Match`."""

    status = 412


class TooLarge(Problem):
    """The body, or the memory that the work needs, is beyond a limit."""

    status = 413


class InvalidInput(Problem):
    """The input cannot be used; `detail` names the field, column or row."""

    status = 422


class TooManyRequests(Problem):
    """The queue is full; try again after `Retry-After` seconds."""

    status = 429


class Unavailable(Problem):
    """The server is stopping, or lost a process or its registry; try again after `Retry-After` seconds."""

    status = 503


class InsufficientStorage(Problem):
    """The disk is full; nothing was changed."""

    status = 507
