"""What one cell or row of text looks like, for finding where a table is."""

import re
from collections.abc import Sequence

from statserve.tables.types.numbers import MISSING
from statserve.values import quoted

Row = Sequence[str]

COMMENT = r"^#+\s"

_NUMBER = re.compile(r"[(\s+−-]*(?:[A-Z]{0,3}[$€£¥₹])?[\s+−-]*[.,]?\d[\d.,'\s]*(?:[eE][+-]?\d+)?[\s%$€£)-]*")
_LIMIT = re.compile(r"(?i)[<>≤≥]=? ?[\d.,]+|[+-]?inf(?:inity)?")
_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d{1,4}(?:[T ].*)?|\d{8}T\d{4,6}Z?")
_MISSING = re.compile(MISSING)


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Whether it is a number, a date or a detection limit such as <0.5."""
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell) or _LIMIT.fullmatch(cell))


def is_marker(cell: str) -> bool:
    """Whether it stands for a missing value."""
    return bool(_MISSING.match(cell))


def is_word(cell: str) -> bool:
    return bool(cell) and not is_value(cell) and not is_marker(cell)


def has_values(row: Row) -> bool:
    return any(map(is_value, row))


def may_be_comment(row: Row) -> bool:
    """Whether it starts with #, other than as #FF0000 beside a number does."""
    return row[0].startswith("#") and (row[0] == "#" or bool(re.match(COMMENT, row[0])) or not has_values(row))


def as_comment(row: Row) -> list[str]:
    """In one cell, however it was split."""
    return ["# " + " ".join(row).lstrip("# ")]


def filled(row: Row) -> int:
    """The number of cells that are not empty."""
    return sum(map(bool, row))


def cell_at(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def shown(row: Row) -> str:
    return quoted(", ".join(filter(None, row)))
