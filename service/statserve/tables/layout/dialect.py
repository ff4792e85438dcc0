"""Which delimiter makes a table of a file's first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from statserve.errors import InvalidInput
from statserve.tables.layout.cells import is_value

ONE_COLUMN = "\x1f"  # a delimiter that no text contains
_ONE_NUMBER = re.compile(r"\s*(?:[+-]?\d[\d.]*(?:,\d+)?|[+-]?\d{1,3}(?:,\d{3})+\.\d+|NA)\s*")

csv.field_size_limit(2**31 - 1)


def records(
    lines: Iterable[str], delimiter: str, strict: bool = False, above: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each record's trimmed cells, with the number of the line it starts on. A space stands for any run of blanks."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = above + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(
            "broken_quotes",
            f'Line {line:,} has a quote that is not closed, or text after a closing one. Inside a cell, write " as "".',
        ) from error


def find_delimiter(lines: list[str]) -> str:
    """The delimiter that gives most lines one width. Titles and decimal commas both defeat `csv.Sniffer`."""
    filled = [line for line in lines if line.strip()]
    if not filled or (filled[1:] and "," not in filled[0] and all(map(_ONE_NUMBER.fullmatch, filled[1:]))):
        return ONE_COLUMN
    # On a tie the earlier wins: a comma is the likeliest to turn up inside cells.
    tried = {mark: _rows(filled, mark) for mark in "\t;|," if any(mark in line for line in filled)}
    best = max(tried, key=lambda mark: _fit(tried[mark]), default=None)
    if best is None or (_fit(tried[best]) < 0.6 and len(tried[best][0]) < 2):
        return " " if _is_spaced(filled, share=0.5) else ONE_COLUMN
    # Columns lined up with spaces may have a tab or a decimal comma in each row, but then no header fits those.
    rows = tried[best]
    width = _usual_width(rows)
    headed = len(rows[0]) == width or any(len(row) == width and _is_words(row) and not _has_gaps(row) for row in rows)
    return " " if not headed and _is_spaced(filled, share=1) else best


def _is_spaced(lines: list[str], share: float) -> bool:
    """Whether runs of spaces give this share of the lines one width, with numbers or quotes, under a fitting header."""
    rows = _rows(lines, " ")
    width = _usual_width(rows)
    even = [row for row in rows if len(row) == width]
    names = (row for row in rows[:5] if len(row) in (width - 1, width) and (len(row) > 1 or lines[0].startswith('"')))
    begins = len(rows[0]) == width or any(map(_is_words, names))
    evident = not all(map(_is_words, even[-5:])) or '" "' in lines[0]
    return begins and len(even) >= share * len(rows) and evident


def _is_words(row: list[str]) -> bool:
    return not any(map(is_value, row))


def _has_gaps(row: list[str]) -> bool:
    return any("  " in cell for cell in row)


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    return [cells for _, cells in records(lines, delimiter)]


def _usual_width(rows: list[list[str]]) -> int:
    return next((width for width, _ in Counter(map(len, rows)).most_common() if width > 1), 0)


def _fit(rows: list[list[str]]) -> float:
    """The share of rows that are split at all, plus the share that have the usual width."""
    width = _usual_width(rows)
    return sum((len(row) > 1) + (len(row) == width) for row in rows) / len(rows)
