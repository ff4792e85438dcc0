"""Where a table begins: its header, below any titles, and its first row of data."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from statserve.errors import InvalidInput
from statserve.tables.layout.cells import Row, filled, is_date, is_marker, is_value, is_word, shown
from statserve.tables.table import ColumnType, match
from statserve.values import Note, counted

_BRACKETED = re.compile(r"[(\[].*[)\]]")
_YEAR = re.compile(r"(?:18|19|20)\d\d")


@dataclass(frozen=True)
class Head:
    """The column names, "" where there is none, and the index of the first row of data."""

    names: list[str]
    start: int
    notes: list[Note]


def find_head(rows: Sequence[Row], header_row: int | None, expected: Mapping[str, ColumnType]) -> Head:
    """From a grid's first rows, trimmed. A row that has the `expected` names is the header whatever it looks like."""
    if not any(map(any, rows)):
        raise InvalidInput("empty_file", "The file is empty. Send a table with a header and at least one row.")
    if header_row:
        if header_row > len(rows) or not any(rows[header_row - 1]):
            raise InvalidInput("no_header", f"Row {header_row}, which header_row names, is empty or past the end.")
        return _head(rows, header_row - 1, header_row)
    top = _Top(rows)
    if header_row == 0:
        return _head(rows, None, top.wide[0])
    for i, row in enumerate(rows[:40] if expected else ()):
        position = {cell: j for j, cell in enumerate(row)}
        found = [(match(name, position), kind) for name, kind in expected.items()]
        if all(name for name, _ in found):
            numeric = [position[name] for name, kind in found if name and kind == "number"]
            return _head(rows, i, i + 1 + _has_units(rows, i, numeric, dashes=False))
    if (header := top.header()) is None:
        return _head(rows, None, top.first_data())
    return _head(rows, header, header + 1 + _has_units(rows, header, top.numeric, dashes=True))


class _Top:
    """A grid's first rows, judged by what the later ones hold."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        used = [i for i, row in enumerate(rows) if any(row)]
        self._body = [rows[i] for i in used[len(used) // 3 :]][-30:]
        columns = [[cell for cell in cells if cell and not is_marker(cell)] for cells in zip_longest(*self._body)]
        self._width = sum(map(bool, columns))
        self.numeric = [j for j, cells in enumerate(columns) if 0 < len(cells) <= 2 * sum(map(is_value, cells))]
        self.wide = [i for i in used if self._spans(rows[i])] or used

    def header(self) -> int | None:
        rows, wide = self._rows, self.wide
        data = next((i for i in wide if self._is_data(rows[i])), None)
        if data is None:  # all text
            apart = len(wide) > 2 and wide[1] > wide[0] + 1 and filled(rows[wide[1]]) > filled(rows[wide[0]])
            return wide[apart]
        # Details such as "Exported, 2024-01-01" can pass for data, until labels follow that are wider, or set apart.
        for i, below in pairwise(wide[:9]):
            if i > data and self._is_labels(rows[i]) and self._is_data(rows[below]):
                most = max(filled(row) for row in rows[:i])
                if most < filled(rows[i]) or (most <= 2 and not any(rows[i - 1])):
                    return i
        labels = [i for i in wide if i < data]
        if self._is_series(rows[data]) and all(filled(rows[i]) < filled(rows[data]) - 1 for i in labels):
            return data
        if not labels:
            return data if any(map(is_word, self._numbers(rows[data]))) else None
        return max(labels, key=self._merit)

    def first_data(self) -> int:
        """With no header, a sparse row of numbers is data, not a title."""
        return next((i for i, row in enumerate(self._rows[: self.wide[0]]) if self._is_data(row)), self.wide[0])

    def _spans(self, row: Row) -> bool:
        """Whether a row is as wide as the table, allowing for unnamed columns of row names before it."""
        if row[0].endswith(":") or (row[0].startswith("# ") and len(self._rows) > 2 and not self._is_data(row)):
            return False
        indented = not row[0] and len(row) == self._width and all(row[-filled(row) :])
        return 2 * filled(row) > self._width or indented or (self._width == 2 == len(row) + 1 and " " not in row[0])

    def _numbers(self, row: Row) -> list[str]:
        return [row[j] for j in self.numeric if j < len(row)]

    def _is_data(self, row: Row) -> bool:
        cells = self._numbers(row)
        return any(is_value(cell) or is_marker(cell) for cell in cells) and 2 * sum(map(is_word, cells)) <= len(cells)

    def _is_labels(self, row: Row) -> bool:
        return sum(map(is_word, self._numbers(row))) == len(self.numeric)

    def _merit(self, i: int) -> tuple[int, bool, bool, int]:
        """The most names; then one that follows a gap; then one that does not read like a title; then the first."""
        row = self._rows[i]
        names = len(set(row) - {""}) + (not row[0])
        return (
            names,
            i > 1 and not any(self._rows[i - 1]),
            row[0].count(" ") < 2 or "(" in "".join(self._rows[i + 1]),
            -i,
        )

    def _is_series(self, row: Row) -> bool:
        """Whether a row's numbers are names: pandas' 0, 1, 2 …, or years, dates or doses in order."""
        others = [cell for other in self._body if other is not row for cell in other[1:] if is_value(cell)]
        unnamed = int(not row[0])
        if list(row[unnamed:]) == [str(j) for j in range(len(row) - unnamed)]:
            return bool(unnamed) or len(row) > 3 or not all(map(str.isdecimal, others))
        cells = [cell for cell in row[1:] if is_value(cell)]
        if is_value(row[0]) or not cells:
            return False
        if all(map(is_date, cells)):
            return not any(map(is_date, others))
        values = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
        if len(values) < len(cells) or sorted(set(values)) not in (values, values[::-1]):
            return False
        if all(map(_YEAR.fullmatch, cells)):
            return 2 * sum(bool(_YEAR.fullmatch(cell)) for cell in others) <= len(others)
        return len(values) > 2 and not any(map(str.isdecimal, others))


def _has_units(rows: Sequence[Row], header: int, numeric: list[int], dashes: bool) -> bool:
    """A row of units has no value, something under a column of numbers, and under text at most a bracket."""
    if header + 2 >= len(rows) or any(map(is_value, row := rows[header + 1])):
        return False
    units = [cell for j, cell in enumerate(row) if j in numeric and (is_word(cell) or (dashes and cell == "-"))]
    others = [cell for j, cell in enumerate(row) if j not in numeric and cell not in ("", "-")]
    plain = len(row) > 1 and bool(units) and not others
    return (plain and (dashes or len(row) > len(numeric) > 1)) or (
        bool(units) and all(map(_BRACKETED.fullmatch, units + others))
    )


def _head(rows: Sequence[Row], header: int | None, start: int) -> Head:
    notes = []
    if above := [row for row in rows[: start if header is None else header] if any(row)]:
        message = f"Left out {counted(len(above), 'row')} above the table, from {shown(above[0])}. header_row moves it."
        notes.append(Note(code="title_rows", message=message))
    if header is None:
        width = Counter(len(row) for row in rows[start:] if any(row)).most_common(1)[0][0]
        message = "The first row looks like data, so the columns are named x1, x2, … If not, pass header_row=1."
        return Head([f"x{j + 1}" for j in range(width)], start, [*notes, Note(code="no_header", message=message)])
    if start > header + 1:
        notes.append(Note(code="units_row", message=f"Left out the row of units: {shown(rows[header + 1])}."))
    if any(map(is_value, rows[header])):
        message = f"Row {header + 1} was taken for the header, though it has numbers. If it is data, pass header_row=0."
        notes.append(Note(code="numeric_header", message=message))
    return Head(list(rows[header]), start, notes)
