"""Compressed bodies, unpacked a piece at a time so that their size is checked as they grow."""

import asyncio
import zlib

from starlette.types import Message, Receive

from statserve.errors import InvalidInput
from statserve.values import quoted

CODINGS = (b"gzip", b"x-gzip", b"deflate")
GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
PIECE_BYTES = 2**18  # takes about a millisecond


class Inflater:
    def __init__(self, coding: bytes, receive: Receive) -> None:
        if coding.lower() not in CODINGS:
            detail = f"Content-Encoding {quoted(coding.decode('latin-1'))} is not supported. Use gzip, or none."
            raise InvalidInput("unsupported_format", detail)
        self.size = 0
        self.finished = False
        self._receive = receive
        self._stream = zlib.decompressobj(GZIP_OR_ZLIB)
        self._packed = b""
        self._arriving = True

    async def receive(self) -> Message:
        if self._packed or not self._arriving:
            await asyncio.sleep(0)  # other requests run between the pieces
        else:
            message = await self._receive()
            if message["type"] != "http.request":
                return message
            self._packed = message.get("body", b"")
            self._arriving = message.get("more_body", False)
        piece = self._unpack()
        self.size += len(piece)
        if not (self._arriving or self._packed):
            self.finished = self._stream.eof
            if not (self.finished or piece):
                raise InvalidInput("damaged_file", "The compressed body ends too soon. Send it again.")
        return {"type": "http.request", "body": piece, "more_body": not self.finished}

    def _unpack(self) -> bytes:
        if self._stream.eof:
            if not self._packed:
                return b""
            self._stream = zlib.decompressobj(GZIP_OR_ZLIB)  # a gzip file may be several, end to end
        try:
            piece = self._stream.decompress(self._packed, PIECE_BYTES)
        except zlib.error:
            detail = "The body is not compressed as its Content-Encoding says, or is damaged."
            raise InvalidInput("damaged_file", detail) from None
        self._packed = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
        return piece
