"""The rows below a header that are not data: empty ones, comments and footnotes."""

import re
from collections.abc import Mapping

import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.layout.cells import COMMENT, is_value, is_word, shown
from statserve.tables.table import first
from statserve.tables.types.numbers import MISSING
from statserve.values import Note, counted

GAP = "empty_rows_among_data"

MOST_FOOTNOTES = 50
COMPARED_CELLS = 200  # a possible footnote is compared with this many cells above it
SHORTEST_SENTENCE = 15
SHORTEST_WORD = 10  # a shorter one among numbers, such as "pending", may stand for a value

_FOOTNOTE = re.compile(
    r"(?i)[#*†]+ |©|```|\(?\d\) |[¹²³]|\(?\d+ rows"
    r"|(?:sources?|notes?|notas?|quellen?|fuentes?|fonte|bron|källa|kilde|lähde|źródło"
    r"|zdroj|kaynak|sumber|nguồn|πηγή|источник|джерело|примечание|المصدر|מקור|स्रोत|ที่มา|\w{0,2}来源|\w{0,2}來源|出典"
    r"|出所|資料|注|출처|자료)\s*\d*\s*[:：.]"
)
_LABELLED = re.compile(r"\D{1,30}(?::\s|：|:[^\x00-\x7f])")
_STARTS_WITH_NUMBER = r"^\s*[+-]?\.?\d"


def data_rows(frame: pl.DataFrame, ragged: Mapping[int, str]) -> tuple[pl.DataFrame, list[Note]]:
    """The rows that are data. `ragged` has the refusal for each row of the wrong width, should it be one of them."""
    blank = _blank_rows(frame)
    comment = _comments(frame)
    end = _first_footnote(frame, blank, ragged)
    if faulty := [row for row in ragged if row < end and not comment[row]]:
        row = min(faulty)
        hint = " If another table begins there, send one table at a time." if row and blank[row - 1] else ""
        raise InvalidInput("ragged_row", ragged[row] + hint)
    notes = []
    if end < frame.height:
        notes.append(_left_out("footnotes", frame[end:].filter(~blank[end:]), "below the table"))
    if comment[:end].any():
        notes.append(_left_out("comments", frame[:end].filter(comment[:end]), "starting with #"))
    if blank.any():
        notes.append(_empty_rows_note(blank, end))
    dropped = (blank | comment)[:end]
    return frame[:end].filter(~dropped) if notes else frame, notes


def _left_out(code: str, rows: pl.DataFrame, which: str) -> Note:
    return Note(code=code, message=f"Left out {counted(rows.height, 'row')} {which}: {shown(_texts(rows, 0))}.")


def _empty_rows_note(blank: pl.Series, end: int) -> Note:
    data_follows = (~blank[:end]).cum_max(reverse=True)
    gap = first(blank[:end] & data_follows)
    where = "" if gap is None else f", the first of them before row {gap + 1:,} of the data"
    message = f"Left out {counted(int(blank.sum()), 'empty row')}{where}."
    return Note(code="empty_rows" if gap is None else GAP, message=message)


def _blank_rows(frame: pl.DataFrame) -> pl.Series:
    if frame.width == 1:
        return frame.to_series().is_null()  # a lone "" is how pandas writes a missing value
    blank = is_blank(frame.to_series(0))
    for j in range(1, frame.width):
        if not blank.any():
            break
        blank &= is_blank(frame.to_series(j))
    return blank


def is_blank(cells: pl.Series) -> pl.Series:
    return ~cells.str.contains(r"\S").fill_null(value=False) if cells.dtype == pl.String else cells.is_null()


def _comments(frame: pl.DataFrame) -> pl.Series:
    """Rows that start with "# " and have no numbers, or with "#" where the other rows start with a number."""
    leading = frame.to_series(0)
    if leading.dtype != pl.String or not (hashed := leading.str.starts_with("#").fill_null(value=False)).any():
        return pl.repeat(value=False, n=frame.height, eager=True)
    hashed &= ~leading.str.contains(MISSING)
    rest = leading.filter(~hashed).drop_nulls()
    if len(rest) > hashed.sum() and rest.str.contains(f"{_STARTS_WITH_NUMBER}|{MISSING}").all():
        return hashed
    comment = hashed & leading.str.contains(COMMENT)
    for cells in frame.get_columns()[1:]:
        comment &= ~cells.cast(pl.String).str.contains(_STARTS_WITH_NUMBER).fill_null(value=False)
    return comment


def _texts(frame: pl.DataFrame, row: int) -> list[str]:
    return [text for cell in frame.row(row) if cell is not None and (text := str(cell).strip())]


def _first_footnote(frame: pl.DataFrame, blank: pl.Series, ragged: Mapping[int, str]) -> int:
    """A last row with a name and no values is data. A footnote says that it is one, or stands apart, or is prose."""
    trailing = _trailing_text(frame)
    body = frame[: min((row for row, texts in trailing.items() if len(texts) == 1), default=0)]
    end = frame.height
    for row, texts in trailing.items():
        is_marked = bool(_FOOTNOTE.match(texts[0]))
        is_alone = len(texts) == 1 < frame.width
        is_double_spaced = row > 3 and blank[row - 3] and not blank[row - 2]
        stands_apart = blank[row - 1] and not is_double_spaced
        breaks_shape = row in ragged and (is_marked or _is_prose(texts[0]))
        if not (is_marked or is_alone or breaks_shape or texts[0].endswith(":")):
            break
        if stands_apart or breaks_shape or (is_alone and (is_marked or _is_remark(texts[0], body))):
            end = row
    return end


def _trailing_text(frame: pl.DataFrame) -> dict[int, list[str]]:
    """The last rows, from the bottom up, for as long as they begin with text and fill little of the table."""
    trailing = {}
    for row in range(frame.height - 1, max(frame.height - MOST_FOOTNOTES, 0), -1):
        if not (texts := _texts(frame, row)):
            continue
        leads = len(texts) > 1 or bool(frame.row(row)[_first_used_column(frame)])
        if not _FOOTNOTE.match(texts[0]) and not (leads and is_word(texts[0])):
            break
        if len(texts) > 1 and not (_FOOTNOTE.match(texts[0]) or _is_prose(texts[0]) or texts[0].endswith(":")):
            break
        trailing[row] = texts
    return trailing


def _is_prose(text: str) -> bool:
    return bool(_LABELLED.match(text)) or text.count(" ") > 2


def _first_used_column(frame: pl.DataFrame) -> int:
    return next(j for j, cells in enumerate(frame.get_columns()) if cells.count())


def _is_remark(text: str, above: pl.DataFrame) -> bool:
    """Whether a row's only cell is unlike those above it: a label and a colon, or a far longer text."""
    column = next((cells for cells in above.get_columns() if cells.count()), above.to_series())
    others = [str(cell) for cell in column.tail(COMPARED_CELLS).drop_nulls()]
    is_labelled = bool(_LABELLED.match(text)) and not any(map(_LABELLED.match, others))
    if others and all(map(is_value, others)):
        return is_labelled or " " in text or len(text) >= SHORTEST_WORD
    # In a table of two columns, "Alien: Covenant" with one gap beside it is as likely to be data.
    if is_labelled and above.width > 2:
        return True
    has_more_words = text.count(" ") > max((other.count(" ") + 1 for other in others), default=0)
    is_far_longer = 2 * len(text) > 3 * max(map(len, others), default=0)
    return len(text) >= SHORTEST_SENTENCE and (has_more_words or is_far_longer)
