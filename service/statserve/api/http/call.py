"""One request: what is known about it, and the channels that its body and its reply pass through."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from fastapi import Request
from starlette.types import Message, Receive, Send

from statserve.api.http import stalls
from statserve.api.http.compression import Inflater
from statserve.api.http.policy import Role
from statserve.api.http.table import Match
from statserve.errors import Problem, TooLarge
from statserve.settings import beyond, limits

if TYPE_CHECKING:
    from statserve.api.context import Context

Headers = dict[bytes, bytes]

SCOPE_KEY = "statserve.call"
PIECE_BYTES = 2**20


class Call:
    __slots__ = (
        "_arriving",
        "_inflater",
        "_most_bytes",
        "_receive",
        "_received",
        "_send",
        "context",
        "headers",
        "id",
        "match",
        "problem_code",
        "role",
        "status",
        "when_done",
    )

    def __init__(
        self, context: Context, match: Match, headers: Headers, request_id: bytes, receive: Receive, send: Send
    ) -> None:
        self.context = context
        self.match = match
        self.headers = headers
        self.id = request_id
        self.role = Role.ANYONE
        self.status = 0  # until the reply starts
        self.problem_code: str | None = None
        self.when_done: list[Callable[[], object]] = []
        self._receive = receive
        self._send = send
        self._received = 0
        self._most_bytes: int = getattr(limits(), match.policy.body.limit)
        self._arriving = True
        self._inflater: Inflater | None = None

    def expect_body(self) -> None:
        """Refuse a body by its headers, before any of it is read."""
        length = int(self.headers.get(b"content-length", 0))
        if length > self._most_bytes:
            raise self._too_large(length)
        coding = self.headers.get(b"content-encoding")
        if coding and coding.lower() != b"identity":
            self._inflater = Inflater(coding, self._next_part)

    def finish(self) -> None:
        """The server's channels lead back to the call, and a cycle would be left for the garbage collector."""
        while self.when_done:
            self.when_done.pop(0)()
        del self._receive, self._send, self._inflater

    # These two choose a channel and are no coroutines themselves, since each layer of those slows every prediction.

    def receive(self) -> Awaitable[Message]:
        if self._inflater and not self._inflater.finished:
            return self._next_unpacked(self._inflater)
        return self._next_part() if self._arriving else self._receive()

    def send(self, message: Message) -> Awaitable[None]:
        if not self.status:
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.id)]
        elif len(message.get("body", b"")) > PIECE_BYTES:
            return self._send_in_pieces(message)
        return self._send(message)

    async def _send_in_pieces(self, message: Message) -> None:
        """Each waits until the one before has been read, so a reply is out of memory once its call is done."""
        body = memoryview(message["body"])
        for start in range(0, len(body), PIECE_BYTES):
            stop = start + PIECE_BYTES
            more_body = stop < len(body) or message.get("more_body", False)
            piece = {"type": "http.response.body", "body": bytes(body[start:stop]), "more_body": more_body}
            await stalls.unless_stalled(self._send(piece))

    async def _next_part(self) -> Message:
        message = await stalls.unless_stalled(self._receive())
        self._received += len(message.get("body", b""))
        self._arriving = message.get("more_body", False)
        if self._received > self._most_bytes:
            raise self._too_large(self._received)
        return message

    async def _next_unpacked(self, inflater: Inflater) -> Message:
        message = await inflater.receive()
        if inflater.size > self._most_bytes:
            raise self._too_large(inflater.size, "bytes in the body once it is unpacked")
        return message

    def _too_large(self, size: int, what: str = "bytes in the body") -> Problem:
        kind = self.match.policy.body
        return beyond(kind.limit, self._most_bytes, size, what, kind.remedy, TooLarge)


def call_of(request: Request) -> Call:
    call: Call = request.scope[SCOPE_KEY]
    return call
