"""What the body of a grid holds, by which its first rows are judged."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from statserve.tables.layout.cells import COMMENT, Row, cell_at, filled, is_date, is_marker, is_value, is_word

BODY_ROWS = 30
LONGEST_LABEL = 9  # digits, in a number that serves as a column's name

_YEAR = re.compile(r"(?:18|19|20)\d\d")


class Profile:
    """A grid's first rows, trimmed. The body is the last of them, which lie below any title or header."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        used = [i for i, row in enumerate(rows) if any(row)]
        self._body = [rows[i] for i in used[len(used) // 3 :]][-BODY_ROWS:]
        columns = [[cell for cell in cells if cell and not is_marker(cell)] for cells in zip_longest(*self._body)]
        self.length = len(columns)
        self.width = sum(map(bool, columns))  # leaves out the empty columns
        self.used_columns = {j for j, cells in enumerate(zip_longest(*self._body)) if any(cells)}
        self.value_columns = [j for j, cells in enumerate(columns) if 0 < len(cells) <= 2 * sum(map(is_value, cells))]
        self.wide_rows = [i for i in used if self._spans_table(rows[i])] or used

    def value_cells(self, row: Row) -> list[str]:
        """The row's cells in the columns that hold numbers or dates."""
        return [row[j] for j in self.value_columns if j < len(row)]

    def is_data(self, row: Row) -> bool:
        cells = self.value_cells(row)
        fits = any(is_value(cell) or is_marker(cell) for cell in cells)
        return fits and 2 * sum(map(is_word, cells)) <= len(cells)

    def is_labels(self, row: Row) -> bool:
        """Whether it has a word in every column of values."""
        return sum(map(is_word, self.value_cells(row))) == len(self.value_columns)

    def recurs(self, position: int, column: int) -> bool:
        """Whether a cell turns up again below, other than in a copy of its whole row."""
        row = self.rows[position]
        cell = cell_at(row, column)
        return bool(cell) and any(cell_at(other, column) == cell for other in self.rows[position:] if other != row)

    def is_series(self, row: Row) -> bool:
        """Whether a row's numbers are names: pandas' 0, 1, 2 …, or years, dates or doses in order."""
        others = [cell for other in self._body if other is not row for cell in other[1:] if is_value(cell)]
        unnamed = int(not row[0])
        if list(row[unnamed:]) == [str(j) for j in range(len(row) - unnamed)]:
            return bool(unnamed) or len(row) > 3 or not all(map(str.isdecimal, others))
        cells = [cell for cell in row if is_value(cell)]
        if cells and all(map(_YEAR.fullmatch, cells)):
            return _are_years_in_order(row, cells) and 2 * sum(map(_is_year, others)) <= len(others)
        if is_value(row[0]) or not cells:
            return False
        if all(map(is_date, cells)):
            return not any(map(is_date, others))
        return len(cells) > 2 and _are_in_order(cells) and not any(map(str.isdecimal, others))

    def _spans_table(self, row: Row) -> bool:
        """Whether a row is as wide as the table, allowing for unnamed columns of row names before it."""
        is_comment = re.match(COMMENT, row[0]) and len(self.rows) > 2 and not self.is_data(row)
        if is_comment or row[0].endswith(":"):
            return False
        is_indented = not row[0] and len(row) == self.width and all(row[-filled(row) :])
        names_only_the_second = self.width == 2 and len(row) == 1 and " " not in row[0]
        return 2 * filled(row) > self.width or is_indented or names_only_the_second


def _is_year(cell: str) -> bool:
    return bool(_YEAR.fullmatch(cell))


def _are_years_in_order(row: Row, years: list[str]) -> bool:
    """Each may stand under several groups. With no word before them, it takes a run of them to be sure."""
    distinct = list(dict.fromkeys(years))
    is_run = len(distinct) > 2 or abs(int(distinct[0]) - int(distinct[-1])) == 1
    return _are_in_order(distinct) and (is_run or not is_value(row[0]))


def _are_in_order(cells: list[str]) -> bool:
    if not all(cell.isdecimal() and len(cell) <= LONGEST_LABEL for cell in cells):
        return False
    numbers = list(map(int, cells))
    return sorted(set(numbers)) in (numbers, numbers[::-1])
