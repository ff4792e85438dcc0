"""Uvicorn's HTTP/1.1, mended to read the body of a request that offers an upgrade.

Java's HttpClient and `curl --http2` offer `Upgrade: h2c`. A server may ignore that, but the parser takes whatever
follows such a request's headers for the other protocol. So a new parser is given the request again, without the offer.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class DecliningProtocol(HttpToolsProtocol):
    def data_received(self, data: bytes | memoryview) -> None:
        if self.parser is None:
            return
        self._unset_keepalive_if_required()
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")

    def _parse(self, data: bytes | memoryview) -> None:
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":
                    raise httptools.HttpParserError("This is no proxy.") from None
                data = self._head_without_offer() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own parser is

    def _should_upgrade(self) -> bool:
        """Uvicorn asks this of a request that makes an offer. A yes keeps it from starting that request."""
        return True

    def _head_without_offer(self) -> bytes:
        version = self.parser.get_http_version().encode()
        request_line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)
        fields = [b"%b: %b" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([request_line, *fields, b"", b""])
