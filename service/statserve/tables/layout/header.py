"""Where a table begins: the row that names its columns, below any titles."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from statserve.errors import InvalidInput
from statserve.tables.layout.cells import Row, filled, has_values, is_value, is_word, shown
from statserve.tables.layout.profile import Profile
from statserve.tables.layout.subheaders import Header, with_subheaders
from statserve.tables.table import ColumnType, match
from statserve.values import Note, counted

SAMPLE_ROWS = 200  # a reader shows this many rows to find_header
TITLE_ROWS = 40  # how far down a model's column names are looked for
DETAIL_ROWS = 9  # how far down a header may follow rows that pass for data


def find_header(rows: Sequence[Row], header_row: int | None, expected: Mapping[str, ColumnType]) -> Header:
    """From a grid's first rows, trimmed. A row that has the `expected` names is the header whatever it looks like."""
    if not any(map(any, rows)):
        raise InvalidInput("empty_file", "The file is empty. Send a table with a header and at least one row.")
    header = _chosen_header(rows, header_row) if header_row is not None else _inferred_header(Profile(rows), expected)
    titles = [row for row in rows[: header.top] if any(row)]
    if not titles:
        return header
    message = f"Left out {counted(len(titles), 'row')} above the table, from {shown(titles[0])}. `header_row` moves it."
    return replace(header, notes=[Note(code="title_rows", message=message), *header.notes])


def _chosen_header(rows: Sequence[Row], header_row: int) -> Header:
    if header_row == 0:
        return _numbered_columns(rows, Profile(rows).wide_rows[0])
    if header_row > len(rows) or not any(rows[header_row - 1]):
        raise InvalidInput("no_header", f"Row {header_row}, which `header_row` names, is empty or past the end.")
    return Header(list(rows[header_row - 1]), top=header_row - 1, start=header_row, notes=[])


def _inferred_header(profile: Profile, expected: Mapping[str, ColumnType]) -> Header:
    rows = profile.rows
    if (position := _row_naming(expected, rows)) is not None:
        return with_subheaders(profile, position, expected)
    if (position := _likeliest_names(profile)) is None:
        first_wide = profile.wide_rows[0]
        start = next((i for i in range(first_wide) if profile.is_data(rows[i])), first_wide)
        return _numbered_columns(rows, start)
    header = with_subheaders(profile, position, expected)
    _refuse_table_above(rows, header.top)
    if profile.value_columns and not has_values(rows[position]):
        return header
    code = "numeric_header" if has_values(rows[position]) else "text_header"
    doubt = "it has numbers" if has_values(rows[position]) else "the rows below it are text too"
    message = f"Row {position + 1} was taken for the header, though {doubt}. If it is data, set `header_row` to 0."
    return replace(header, notes=[*header.notes, Note(code=code, message=message)])


def _row_naming(expected: Mapping[str, ColumnType], rows: Sequence[Row]) -> int | None:
    for position, row in enumerate(rows[:TITLE_ROWS] if expected else ()):
        cells = set(row)
        if all(match(name, cells) for name in expected):
            return position
    return None


def _likeliest_names(profile: Profile) -> int | None:
    """The position of the row of names, or None if the table begins with data."""
    rows = profile.rows
    first_data = next((i for i in profile.wide_rows if profile.is_data(rows[i])), None)
    if first_data is None:
        return _names_above_text(profile)
    if (position := _names_below_details(profile, first_data)) is not None:
        return position
    candidates = [i for i in profile.wide_rows if i < first_data]
    only_titles_above = all(len(set(rows[i]) - {""}) < filled(rows[first_data]) - 1 for i in candidates)
    if only_titles_above and profile.is_series(rows[first_data]):
        return first_data
    if not candidates:
        return first_data if any(map(is_word, profile.value_cells(rows[first_data]))) else None
    return max(candidates, key=lambda position: _merit(profile, position))


def _names_above_text(profile: Profile) -> int | None:
    """With no column of values to go by, a first row is data if most of its cells turn up again below."""
    rows = profile.rows
    wide = profile.wide_rows
    if len(wide) > 2 and wide[1] > wide[0] + 1 and filled(rows[wide[1]]) > filled(rows[wide[0]]):
        return wide[1]
    recurring = sum(profile.recurs(wide[0], column) for column in range(len(rows[wide[0]])))
    return None if 2 * recurring > filled(rows[wide[0]]) else wide[0]


def _names_below_details(profile: Profile, first_data: int) -> int | None:
    """Details such as "Exported, 2024-01-01" can pass for data, until labels follow that are wider, or set apart."""
    rows = profile.rows
    for position, below in pairwise(profile.wide_rows[:DETAIL_ROWS]):
        if position > first_data and profile.is_labels(rows[position]) and profile.is_data(rows[below]):
            widest_above = max(map(filled, rows[:position]))
            is_set_apart = not any(rows[position - 1]) and (widest_above <= 2 or len(profile.value_columns) > 1)
            is_below_title = position == 1 and any(map(is_word, profile.value_cells(rows[0])))
            if is_set_apart or is_below_title or widest_above < filled(rows[position]):
                return position
    return None


def _merit(profile: Profile, position: int) -> tuple[int, ...]:
    """Ranks the rows that could hold the names. Each criterion settles the ties of those before it."""
    row = profile.rows[position]
    names = min(len(set(row) - {""}) + (not row[0]), profile.length)
    fits_table = filled(row) <= profile.length
    follows_gap = position > 1 and not any(profile.rows[position - 1])
    reads_like_title = row[0].count(" ") >= 2 and "(" not in "".join(profile.rows[position + 1])
    return names, follows_gap, not reads_like_title, fits_table, -position


def _refuse_table_above(rows: Sequence[Row], top: int) -> None:
    """What stands above the header is left out, which must not cost a whole table."""
    for _, group in groupby(rows[:top], key=filled):
        if _is_table(list(group), rows[top]):
            raise InvalidInput(
                "several_tables",
                f"The file holds more than one table: another begins at row {top + 1}. Send one table at a time, or"
                f" set `header_row` to {top + 1} to read from there.",
            )


def _is_table(block: list[Row], next_names: Row) -> bool:
    """Whether rows of one width are names above data. A short list of labelled details is not enough."""
    names, *body = block
    if filled(names) < 2 or has_values(names) or names[0].endswith(":") or len(body) < 2:
        return False
    value_columns = [j for j, cells in enumerate(zip(*body, strict=False)) if all(map(is_value, cells))]
    could_be_details = filled(names) == 2 and value_columns == [1] and len(body) == 2
    shares_a_name = any(name in next_names for name in names if name)
    if value_columns:
        return shares_a_name or not could_be_details
    return filled(names) > 2 and len(body) > 2


def _numbered_columns(rows: Sequence[Row], start: int) -> Header:
    width = Counter(len(row) for row in rows[start:] if any(row)).most_common(1)[0][0]
    message = "The first row looks like data, so the columns are named x1, x2, … If not, set `header_row` to 1."
    names = [f"x{j + 1}" for j in range(width)]
    return Header(names, top=start, start=start, notes=[Note(code="no_header", message=message)])
