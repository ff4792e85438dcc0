"""Which delimiter makes a table of a file's first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Final

from statserve.errors import InvalidInput
from statserve.tables.layout.cells import has_values
from statserve.tables.table import match

ONE_COLUMN = "\x1f"  # a delimiter that no text contains
SPACES = " "  # stands for any run of spaces and tabs
DELIMITERS = "\t;|,"  # on a tie the earlier wins, as a comma is the likeliest to turn up inside cells
LEAST_FIT = 0.6
PERFECT_FIT = 2
EDGE_ROWS = 5  # a header is looked for among this many first rows, and values among as many last ones

_ONE_NUMBER = re.compile(r"\s*(?:[+-]?\d[\d.]*(?:,\d+)?|[+-]?\d{1,3}(?:,\d{3})+\.\d+|NA)\s*")
_TAB_OUTSIDE_QUOTES = re.compile(r'("[^"]*")|\t')
_SPACED_CELLS = re.compile(r'" +"|(?:^|\t)"[^"]*" +[-\d]|\d +"[^"]*"(?:\t|$)|(?:^|\t)-?[\d.]+ +(?!\d{3}\b)-?[\d.]+\s')

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True  # whether quotes enclose cells; if not they are text


def records(
    lines: Iterable[str], dialect: Dialect, *, strict: bool = False, lines_above: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each record's trimmed cells, with the number of the line that it starts on."""
    if dialect.delimiter == SPACES:
        lines = map(_with_spaces, lines)
    quoting: Final = csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=dialect.delimiter, quoting=quoting, skipinitialspace=True, strict=strict)
    line = lines_above + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = lines_above + reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(
            "broken_quotes",
            f'Line {line:,} has a quote that is not closed, or text after a closing one. Inside a cell, write " as "".',
        ) from error


def _with_spaces(line: str) -> str:
    if "\t" in line:
        line = _TAB_OUTSIDE_QUOTES.sub(lambda part: part[1] or " ", line)
    return line.strip() + "\n"


def find_delimiter(lines: list[str], expected: Collection[str]) -> str:
    """The delimiter that gives most lines one width. Titles and decimal commas both defeat `csv.Sniffer`."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    if not lines or match(lines[0], expected) or _is_list_of_numbers(lines):
        return ONE_COLUMN
    splits = {mark: _split(lines, mark) for mark in DELIMITERS if any(mark in line for line in lines)}
    best = max(splits, key=lambda mark: _fit(splits[mark]), default=None)
    if best is None or (_fit(splits[best]) < LEAST_FIT and len(splits[best][0]) < 2):
        return SPACES if _is_spaced(lines, share=0.5) else ONE_COLUMN
    # Columns lined up with spaces may have a tab or a decimal comma in each row, but then no header fits those.
    has_spaced_cells = best == "\t" and (
        _fit(splits[best]) < PERFECT_FIT or bool(_SPACED_CELLS.search(lines[-1] + "\n"))
    )
    is_doubtful = has_spaced_cells or not _has_fitting_header(splits[best])
    return SPACES if is_doubtful and _is_spaced(lines, share=1) else best


def _is_list_of_numbers(lines: list[str]) -> bool:
    return len(lines) > 1 and "," not in lines[0] and all(map(_ONE_NUMBER.fullmatch, lines[1:]))


def _has_fitting_header(rows: list[list[str]]) -> bool:
    width = _usual_width(rows)
    labels = (row for row in rows if not has_values(row) and not any("  " in cell for cell in row))
    return len(rows[0]) == width or any(len(row) == width for row in labels)


def _is_spaced(lines: list[str], share: float) -> bool:
    """Whether runs of spaces give this share of the lines one width, under a header that fits."""
    rows = _split(lines, SPACES)
    width = _usual_width(rows)
    even = [row for row in rows if len(row) == width]
    is_quoted = lines[0].startswith('"')
    fitting = (row for row in rows[:EDGE_ROWS] if len(row) in (width - 1, width) and (len(row) > 1 or is_quoted))
    has_header = len(rows[0]) == width or not all(map(has_values, fitting))
    # R's header is one name short, so the share is of the lines below it.
    is_even = bool(even) and len(even) + (len(rows[0]) == width - 1 and is_quoted) >= share * len(rows)
    is_evident = any(map(has_values, even[-EDGE_ROWS:])) or '" "' in lines[0] or _are_columns_of_words(rows)
    return has_header and is_even and is_evident


def _are_columns_of_words(rows: list[list[str]]) -> bool:
    """Whether every line has as many words, which are not just pairs such as Ann Lee and New York."""
    if len(rows) < 3 or len(set(map(len, rows))) > 1:
        return False
    combinations = len(set(map(tuple, rows)))
    has_repeats = any(len(set(column)) < combinations for column in zip(*rows, strict=True))
    are_names = all(word.istitle() for row in rows[1:] for word in row)
    return len(rows[0]) > 2 or has_repeats or not are_names


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    return [cells for _, cells in records(lines, Dialect(delimiter))]


def _usual_width(rows: list[list[str]]) -> int:
    return next((width for width, _ in Counter(map(len, rows)).most_common() if width > 1), 0)


def _fit(rows: list[list[str]]) -> float:
    """The share of rows that are split at all, plus the share that have the usual width."""
    width = _usual_width(rows)
    return sum((len(row) > 1) + (len(row) == width) for row in rows) / len(rows)
