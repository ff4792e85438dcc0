"""A header of several rows: groups above the names, and further names, units or descriptions below them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from statserve.tables.layout.cells import Row, cell_at, filled, has_values, is_marker, is_word, shown
from statserve.tables.layout.profile import Profile
from statserve.tables.table import ColumnType, match
from statserve.values import Note, listed

MOST_ROWS = 6
FEW_WORDS = 3
SHORTEST_ECHO = 3  # a shorter name turns up inside other words by chance

_BRACKETED = re.compile(r"[(\[].*[)\]]")
_UNIT = re.compile(
    r"[(\[].*[)\]]|\D{0,8}[%‰°$€£¥µ²³].{0,8}|[^\W\d]\w{0,3}/\w{1,4}|[kMGhdcmn]?(?:[mgstlLWVAJNK]|Wh|Pa|Hz|mol|bar)[23]?"
    r"|(?i:h|min|sec|ha|lbs?|oz|ft|in|mi|mph|ppm|pcs|n|count|deg ?[CF]?|USD|EUR|GBP|CHF|UTC|y{4}.*|.*y{4}"
    r"|(?:year|yr|month|day|hour|minute|second|percent|degree|tonne|euro|dollar|pound)s?"
    r"|(?:kilo|centi|milli)?(?:gram|metre|meter|litre|liter|watt|volt)s?)"
)
# Long enough to describe a column, and no excuse for a missing value.
_DESCRIPTION = re.compile(r"(?i)(?!error|.*\b(?:not|no data|to be|unknown|missing|pending|awaiting|below)\b)\D.{11}")
_NO_UNIT = re.compile(r"(?i)[-–]?|units?:?")


@dataclass(frozen=True)
class Header:
    """The column names, "" where there is none. The header fills the rows from `top`, and data begins at `start`."""

    names: list[str]
    top: int
    start: int
    notes: list[Note]


def with_subheaders(profile: Profile, position: int, expected: Mapping[str, ColumnType]) -> Header:
    """The header around the row of names at `position`."""
    block = _Block(profile, position, expected)
    while block.take_row_above():
        pass
    while block.take_row_below():
        pass
    return block.header()


class _Block:
    """A header that grows by a row at a time. Its `levels` are the rows that the names are made from."""

    def __init__(self, profile: Profile, position: int, expected: Mapping[str, ColumnType]) -> None:
        self._profile = profile
        self._rows = profile.rows
        self._expected = expected
        self._top = position
        self._stop = position + 1
        self._levels = [self._rows[position]]
        self._index_names: Row = []
        self._notes: list[Note] = []
        kinds = {match(name, self._rows[position]): kind for name, kind in expected.items()}
        inputs = {j: kinds[name] for j, name in enumerate(self._rows[position]) if name in kinds}
        measured = {j for j, kind in inputs.items() if kind in ("number", "date")}
        self._value_columns = measured | (set(profile.value_columns) - set(inputs))

    def header(self) -> Header:
        names = _joined(self._levels)
        names[: len(self._index_names)] = self._index_names
        notes = self._notes
        if len(self._levels) > 1:
            message = f"The names are joined from {len(self._levels)} rows, as in {listed(filter(None, names), 4)}."
            notes = [Note(code="joined_header", message=message), *notes]
        return Header(names, self._top, self._stop, notes)

    def take_row_above(self) -> bool:
        """A row of groups tells equal names apart, or repeats each group over its columns, or shares a merged cell."""
        if not self._top or len(self._levels) >= MOST_ROWS:
            return False
        row = self._rows[self._top - 1]
        if not any(row[1:]) or filled(row) > len(self._levels[0]):
            return False
        repeats = all(row[1:]) and len(set(row[1:])) < len(row[1:]) and len(set(row)) > 1
        is_merged_down = bool(row[0]) and row[0] == self._levels[0][0] and row != self._levels[0]
        is_from_pandas = (
            not row[0] and not self._levels[0][0] and any(map(_is_lone_label, self._rows[self._stop :][:1]))
        )
        tells_apart = self._has_fewer_flaws([row, *self._levels])
        already_named = self._expected and all(match(name, _joined(self._levels)) for name in self._expected)
        if already_named or not (tells_apart or repeats or is_merged_down or is_from_pandas):
            return False
        self._levels.insert(0, row)
        self._top -= 1
        return True

    def take_row_below(self) -> bool:
        if self._index_names or self._stop - self._top >= MOST_ROWS or not any(map(any, self._rows[self._stop + 1 :])):
            return False
        row = self._rows[self._stop]
        if not any(row):
            return False
        if self._completes_names(row):
            self._levels.append(row)
        elif self._is_units(row):
            self._notes.append(Note(code="units_row", message=f"Left out the row of units: {shown(row)}."))
        elif self._names_index(self._stop):
            self._index_names = row[: filled(row)]
            message = f"Took the first column's name from row {self._stop + 1}. If that is data, set `header_row`."
            self._notes.append(Note(code="index_names", message=message))
        elif self._describes_columns(row):
            message = (
                f"Took row {self._stop + 1} for part of the header: {shown(row)}. If it is data, set `header_row`."
            )
            self._notes.append(Note(code="subheader", message=message))
        else:
            return False
        self._stop += 1
        return True

    def _has_fewer_flaws(self, levels: list[Row]) -> bool:
        flaws = self._flaws(self._levels)
        return flaws > 0 and self._flaws(levels) < flaws

    def _flaws(self, levels: list[Row]) -> int:
        """The number of columns that lack a name of their own. A first column of row names needs none."""
        names = [name for j, name in enumerate(_joined(levels)) if j in self._profile.used_columns and (j or name)]
        return len(names) - len(set(names) - {""})

    def _value_cells(self, row: Row) -> list[str]:
        return [cell for j, cell in enumerate(row) if cell and j in self._value_columns]

    def _text_cells(self, row: Row) -> list[str]:
        """Less any that repeats its column's name, as a cell merged down the header does."""
        text = [(j, cell) for j, cell in enumerate(row) if cell and j not in self._value_columns]
        return [cell for j, cell in text if cell != cell_at(self._levels[-1], j)]

    def _completes_names(self, row: Row) -> bool:
        if not self._value_columns or not self._has_fewer_flaws([*self._levels, row]):
            return False
        cells = self._value_cells(row)
        is_words = all(map(is_word, cells)) and bool(cells or not row[0])
        return is_words or self._profile.is_series(row)

    def _is_units(self, row: Row) -> bool:
        if has_values(self._value_cells(row)):
            return False
        units = [cell for cell in self._value_cells(row) if not _NO_UNIT.fullmatch(cell)]
        if not units or not all(is_word(cell) and _UNIT.fullmatch(cell) for cell in units):
            return False
        return all(_NO_UNIT.fullmatch(cell) or _BRACKETED.fullmatch(cell) for cell in self._text_cells(row))

    def _names_index(self, position: int) -> bool:
        """Below several levels, pandas names the first columns in a row of their own. A section's label would recur."""
        above = self._rows[self._top : position]
        if len(above) < 2 or not _is_lone_label(self._rows[position]) or self._is_units(above[-1]):
            return False
        corners = [level[0] for level in above]
        is_named_already = any(match(corner, self._expected) for corner in corners) or corners[0] in corners[1:2]
        if any(corners) and (is_named_already or not corners[-1]):
            return False
        below = self._rows[position + 1 :]
        return not any(_is_lone_label(row) and has_values(following) for row, following in pairwise(below))

    def _describes_columns(self, row: Row) -> bool:
        """Whether it has words where its columns have values, and not as a row with gaps in it would."""
        if has_values(row):
            return False
        words = [cell for cell in self._value_cells(row) if not is_marker(cell)]
        if not words or 2 * len(words) < len(self._value_columns):
            return False
        if self._names_index(self._stop + 1) or self._echoes_names(row):
            return True
        if any(self._profile.recurs(self._stop, j) for j in range(len(row)) if j not in self._value_columns):
            return False
        are_descriptions = all(map(_DESCRIPTION.match, words)) and len(set(row) - {""}) > 1
        if are_descriptions or self._expected:
            # To drop a row of data would put every answer out of step, so a doubtful one is kept, and refused.
            return are_descriptions
        could_be_numbers = len(words) < FEW_WORDS and any(word[0].isdigit() for word in words)  # as 12K could
        leaves_text_empty = len(row) > len(self._value_columns) and not self._text_cells(row)
        return not could_be_numbers and (len(set(words)) > 1 or leaves_text_empty)

    def _echoes_names(self, row: Row) -> bool:
        """Whether a column of values has its name spelt out here, as "Start Date" under "StartDate"."""
        for j in self._value_columns:
            name = _letters(cell_at(self._levels[-1], j))
            if len(name) >= SHORTEST_ECHO and name in _letters(cell_at(row, j)):
                return True
        return False


def _is_lone_label(row: Row) -> bool:
    """Whether it has words in its first cells, and nothing in the rest."""
    return 0 < filled(row) < len(row) and all(map(is_word, row[: filled(row)]))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def _joined(levels: list[Row]) -> list[str]:
    """Each column's names, from the top down. A group that is written once reaches over the names to its right."""
    if len(levels) == 1:
        return list(levels[0])
    names = []
    groups = [""] * len(levels)
    for j in range(max(map(len, levels))):
        parts = [cell_at(level, j) for level in levels]
        highest = next((depth for depth, part in enumerate(parts) if part), 0)
        groups = groups[:highest] + parts[highest:]
        names.append(" ".join(dict.fromkeys(filter(None, groups))))
    return names
