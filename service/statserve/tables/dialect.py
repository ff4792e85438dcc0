"""Which delimiter makes a table of a file's first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from statserve.errors import Unusable
from statserve.tables.layout import NUMBER

ONE_COLUMN = "\x1f"  # a delimiter that no text contains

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
        raise Unusable(
            "broken_quotes",
            f'Line {line:,} has a quote that is not closed, or text after a closing one. Inside a cell, write " as "".',
        ) from error


def find_delimiter(lines: list[str]) -> str:
    """The delimiter that gives most lines one width. Titles and decimal commas both defeat `csv.Sniffer`."""
    filled = [line for line in lines if line.strip()]
    if len(filled) > 1 and "," not in filled[0] and all(_ONE_NUMBER.fullmatch(line) for line in filled[1:]):
        return ONE_COLUMN
    # On a tie the earlier wins: a comma is the likeliest to turn up inside cells.
    tried = {mark: _rows(filled, mark) for mark in "\t;|," if any(mark in line for line in filled)}
    best = max(tried, key=lambda mark: _fit(tried[mark]), default=ONE_COLUMN)
    rows = tried.get(best, [])
    if rows and _fit(rows) < 0.6 and len(rows[0]) < 2:
        best = ONE_COLUMN
    width = _usual_width(rows)
    if best != ONE_COLUMN and not any(map(NUMBER.fullmatch, next((row for row in rows if len(row) == width), []))):
        if len(rows[0]) == width or best != "\t" or sum("  " in line.strip() for line in filled) <= len(filled) / 2:
            return best
    spaced = _rows(filled, " ")
    width = _usual_width(spaced)
    even = [row for row in spaced if len(row) == width]
    numbers = any(NUMBER.fullmatch(cell) for row in even[-5:] for cell in row)
    if best == ONE_COLUMN:
        named = any(len(row) > 1 and not any(map(NUMBER.fullmatch, row)) for row in spaced[:5])
        headed = named or len(spaced[0]) == width or (width == 2 and filled[0].startswith('"')) if spaced else False
        return " " if numbers and headed and 2 * len(even) >= len(spaced) else best
    return (
        " " if numbers and len(even) == len(spaced) and _fit(rows) < 2 and len(rows[0]) != _usual_width(rows) else best
    )


_ONE_NUMBER = re.compile(r"\s*(?:[+-]?\d[\d.]*(?:,\d+)?|[+-]?\d{1,3}(?:,\d{3})+\.\d+|NA)\s*")


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    return [cells for _, cells in records(lines, delimiter)]


def _usual_width(rows: list[list[str]]) -> int:
    return next((width for width, _ in Counter(map(len, rows)).most_common() if width > 1), 0)


def _fit(rows: list[list[str]]) -> float:
    """The share of rows that are split at all, plus the share that have the usual width."""
    width = _usual_width(rows)
    return sum((len(row) > 1) + (len(row) == width) for row in rows) / len(rows)
