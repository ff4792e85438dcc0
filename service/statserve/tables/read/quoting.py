"""Quotes in delimited text. One in the wrong place would swallow the rows up to the next."""

import re

import numpy as np

from statserve.tables.layout.dialect import DELIMITERS, SPACES

QUOTE = ord('"')


def is_well_quoted(data: bytes, delimiters: str, start: int = 0) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled, as RFC 4180 asks."""
    codes = np.frombuffer(data, np.uint8)[start:]
    quotes = np.flatnonzero(codes == QUOTE)
    if len(quotes) % 2:
        return False
    is_edge = np.zeros(256, dtype=bool)
    is_edge[list(f'{delimiters}"\r\n'.encode())] = True
    # At either end of the text, clipping makes a quote its own neighbour.
    before_opening = codes.take(quotes[0::2] - 1, mode="clip")
    after_closing = codes.take(quotes[1::2] + 1, mode="clip")
    return bool(is_edge[before_opening].all() and is_edge[after_closing].all())


def with_doubled_quotes(data: bytes, delimiter: str | None) -> bytes:
    r"""Turn \" into "", as R and MySQL mean it, where only that puts every quote in its place."""
    if b"\\" not in data or b'\\"' not in data:
        return data
    delimiters = DELIMITERS + SPACES + (delimiter or "")
    doubled = data.replace(b'\\"', b'""')
    return doubled if not is_well_quoted(data, delimiters) and is_well_quoted(doubled, delimiters) else data


def with_quoted_na(body: bytes, delimiter: str) -> bytes:
    """Parsing forgets quotes, but a quoted NA among text is a level, so make them part of that cell."""
    edge = rb"\s" if delimiter == SPACES else re.escape(delimiter.encode()) + rb"\r\n"
    return re.sub(rb'"NA"(?<![^%b]"NA")(?![^%b])' % (edge, edge), b'"""NA"""', body)
