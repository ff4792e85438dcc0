"""Text in any encoding, as UTF-8."""

import codecs
import json
import re

import chardet

from statserve.errors import InvalidInput
from statserve.tables.read.formats import ACCEPTED, refuse_binary
from statserve.values import Note, quoted

WESTERN = "Windows-1252"
CODE_PAGES = [WESTERN, "cp1251", "koi8-r", "gb18030", "big5hkscs", "cp949", "cp932"]
LEAST_CONFIDENCE = 0.05  # below this there are too few letters to tell a script, and most files are Western
SAMPLE_BYTES = 2**18
END_OF_FILE = b"\x1a"  # Ctrl-Z

_WORD_WITH_HIGH_BYTE = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][\x40-\xff]*")


def as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[Note]]:
    """The text, with no byte-order mark or Ctrl-Z, and a note if its encoding was a guess."""
    notes: list[Note] = []
    if encoding:
        data = _recoded(data, encoding)
    elif not data.isascii() or b"\0" in data[:8]:
        data, notes = _from_unknown_encoding(data)
    data = data.removeprefix(codecs.BOM_UTF8)
    if END_OF_FILE in data[-3:]:
        data = data.rstrip(END_OF_FILE + b"\r\n")
    return data, notes


def _from_unknown_encoding(data: bytes) -> tuple[bytes, list[Note]]:
    try:
        return data.decode(json.detect_encoding(data)).encode(), []
    except UnicodeDecodeError as error:
        start = data.rfind(b"\n", 0, error.start) + 1
    refuse_binary(data)
    # Digits say nothing of the script, and would drown the few words that do.
    words = dict.fromkeys(_WORD_WITH_HIGH_BYTE.findall(data, start, start + SAMPLE_BYTES))
    guess = chardet.detect(b",".join(words), include_encodings=CODE_PAGES, empty_input_encoding=WESTERN)
    encoding = guess["encoding"] if guess["encoding"] and guess["confidence"] >= LEAST_CONFIDENCE else WESTERN
    note = Note(code="encoding", message=f"Read as {encoding}. If letters look wrong, set `encoding`.")
    return _recoded(data, encoding), [note]


def _recoded(data: bytes, encoding: str) -> bytes:
    try:
        return data.decode(encoding).encode()
    except (LookupError, ValueError) as error:
        detail = f"The file cannot be read as {quoted(encoding)}: {error}. Name its encoding in that option. {ACCEPTED}"
        raise InvalidInput("wrong_encoding", detail) from error
