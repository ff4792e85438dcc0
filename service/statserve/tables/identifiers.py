"""Columns that name rows and measure nothing, judged by their name and their values together."""

import re
from typing import cast

import polars as pl

MANY_LEVELS = 20  # up to this many distinct values may well be groups
FEW_ROWS = 10  # among fewer, values are all distinct by chance
MANY_ROWS = 10_000
ROWS_PER_GROUP = 3  # an id that is repeated this often, on average, names a group
SERIAL_SPREAD = 3  # serial numbers may have gaps: their range can be this many times their count
SERIAL_DIGITS = 5  # or else they are all of one length, and this long
FEW_CODES = 3  # fewer odd cells among numbers are likelier to be mistakes

ROW_LABEL = re.compile(r"(?i)id|index|row[._ ]?(?:names|index)|unnamed: 0|__index_level_\d+__")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|#")
_ID_WORDS = frozenset(["id", "uid", "uuid", "guid", "identifier"])
# These end the names of counts and measurements too, so the values must be serial numbers.
_SERIAL_WORD = re.compile(
    r"#|no|nr|num|number|nummer|idx|key|code|ref|serial|seq|order|row|record|entry|item|ticket|invoice|account"
    r"|obs|observation|case|sample|subject|subj|patient|person|participant|respondent|student|customer|user"
    r"|\w+(?:id|no|nr|num|number|nummer)|id(?:code|case)"
)
_ORDINARY_WORD = re.compile(r"\w*(?:[ao]id|acid|bid|[gb]rid|humid|lipid|rapid|liquid|fluid|solid|valid|covid)")
_TIME_WORD = re.compile(r"(?:year|quarter|month|week|day|hour|minute|time|period|season|dose)(?:no|nr|num|number)?")
_CODE = r"^[^\p{Ll}]*\p{Lu}.*\d$|^\d+\p{Lu}$"


def says_identifier(name: str) -> bool:
    words = _words(name)
    return words[0] in _ID_WORDS or words[-1] in _ID_WORDS


def is_identifier(cells: pl.Series) -> bool:
    """Whether the name says so and the values agree: `customer_id` and `Order No`, but not `year` or `humid`."""
    if isinstance(cells.dtype, pl.Float64) and len(cells) and (cells[0] or 0) % 1:  # spares measurements the rest
        return False
    labels_rows = bool(ROW_LABEL.fullmatch(cells.name))
    says_id = says_identifier(cells.name)
    if not (labels_rows or says_id or _says_serial(_words(cells.name))):
        return False
    values = cells.drop_nulls()
    if values.is_empty() or not (values.dtype == pl.String or _is_whole(values)):
        return False
    distinct = values.n_unique()
    if distinct == len(cells) and (labels_rows or says_id):
        return True
    if says_id:
        # A repeated id can still serve as a category. As a quantity it means nothing.
        return distinct > MANY_LEVELS and (values.dtype != pl.String or len(values) < ROWS_PER_GROUP * distinct)
    return distinct >= FEW_ROWS and _are_serial(values, distinct)


def has_few_repeats(cells: pl.Series) -> bool:
    """Whether text differs in most of the rows that have any, so that no level could be learned."""
    if len(cells) > MANY_ROWS and 4 * cast(int, cells.approx_n_unique()) < cells.count():  # it is never half out
        return False
    distinct = cells.drop_nulls().n_unique()
    if 2 * distinct <= cells.count():
        return False
    return distinct > MANY_LEVELS or distinct == len(cells) >= FEW_ROWS or is_mostly_empty(cells)


def is_mostly_empty(cells: pl.Series) -> bool:
    return len(cells) > MANY_LEVELS and 2 * cells.null_count() > len(cells)


def are_codes(cells: pl.Series) -> bool:
    """Whether whole numbers with other text among them are codes, as `17463` and `PC 17599` are."""
    if _says_serial(_words(cells.name)) and cells.n_unique() > MANY_LEVELS:
        return True
    values = cells.drop_nulls().unique()
    others = values.filter(~values.str.contains(r"^\d+$"))
    codes = others.str.contains(_CODE).sum()
    return codes >= FEW_CODES and 2 * codes > len(others)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)] or [""]


def _says_serial(words: list[str]) -> bool:
    """A week's number counts up too, but it measures time."""
    if _ORDINARY_WORD.fullmatch(words[-1]) or any(map(_TIME_WORD.fullmatch, words)):
        return False
    return bool(_SERIAL_WORD.fullmatch(words[-1]))


def _is_whole(values: pl.Series) -> bool:
    return values.dtype.is_integer() or (values.dtype.is_float() and bool((values % 1 == 0).all()))


def _are_serial(values: pl.Series, distinct: int) -> bool:
    """Numbers that were handed out in turn: nearly all distinct and close together, or long and of one length."""
    if values.dtype == pl.String:
        return False
    numbers = values.cast(pl.Float64).to_numpy()
    lowest = numbers.min()
    highest = numbers.max()
    if lowest < 0:
        return False
    if len(f"{lowest:.0f}") == len(f"{highest:.0f}") >= SERIAL_DIGITS:
        return distinct > MANY_LEVELS
    return bool(distinct >= 0.95 * len(values) and highest - lowest < SERIAL_SPREAD * distinct)
