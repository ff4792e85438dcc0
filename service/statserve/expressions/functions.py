"""The expression language's operators and functions, on arrays.

Numbers are float64 with NaN for a gap, text is objects with None, and dates are datetime64[us] with NaT.
A vector, such as a population's `x`, is p × n.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_NO_TEXT = np.array(None)
_FIRST_MONTH = np.array("1970-01", dtype="datetime64[M]")
_MONTH = np.array(1, dtype="timedelta64[M]")
_A_MONDAY = np.array("1970-01-05", dtype="datetime64[us]")
_HOUR = np.array(3600 * 10**6, dtype="timedelta64[us]")
_DAY = 24 * _HOUR
_WEEK = 7 * _DAY
_WHOLE_DAY = re.compile(r"(\d{4}-\d\d-\d\d)(?: 00:00(?::00)?)?")


def is_text(values: Array) -> bool:
    return values.dtype.kind == "O"


def is_date(values: Array) -> bool:
    return values.dtype.kind == "M"


def is_number(values: Array) -> bool:
    return values.dtype.kind not in "OM"


def is_missing(values: Array) -> Array:
    return np.asarray(np.equal(values, _NO_TEXT) if is_text(values) else np.isnan(values))


def compare(comparison: np.ufunc, a: Array, b: Array) -> Array:
    """1 or 0, or NaN where either side is missing. Against text, a date counts as its ISO text."""
    if is_date(a) != is_date(b):
        a, b = _comparable(a, b) if is_date(a) else _comparable(b, a)[::-1]
    unknown = is_missing(a) | is_missing(b)
    if not np.count_nonzero(unknown):
        return np.asarray(comparison(a, b))
    if is_text(a):
        a = np.where(unknown, "", a)
        b = np.where(unknown, "", b)
    return np.where(unknown, np.nan, comparison(a, b))


def _comparable(dates: Array, text: Array) -> tuple[Array, Array]:
    """Both as dates if the text is one whole day, which orders them alike and is far quicker. Else both as text."""
    if text.ndim == 0 and (day := _WHOLE_DAY.fullmatch(text.item())):
        with suppress(ValueError):
            return dates, np.array(day[1], dtype=dates.dtype)
    written = [date and date.isoformat(" ", "microseconds").removesuffix(" 00:00:00.000000") for date in dates.tolist()]
    return np.array(written, dtype=object), text


def _truth(a: Array) -> Array:
    return np.asarray(np.abs(np.sign(a)))


def _power(a: Array, b: Array) -> Array:
    if b.ndim == 0 and b == 2:
        return np.asarray(a * a)
    return np.where(np.isnan(a) | np.isnan(b), np.nan, a**b)  # numpy has NaN⁰ = 1


def _months_since_1970(dates: Array) -> Array:
    return np.asarray((dates.astype("datetime64[M]") - _FIRST_MONTH) / _MONTH)


COMPARISONS: dict[str, np.ufunc] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
OPERATORS: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "^": _power,
    "negative": np.negative,
    "positive": np.positive,
    "not": lambda a: 1 - _truth(a),
    "and": lambda a, b: np.where((a == 0) | (b == 0), 0.0, _truth(a) * _truth(b)),
    "or": lambda a, b: np.where((_truth(a) == 1) | (_truth(b) == 1), 1.0, _truth(a) + _truth(b)),
}
NUMBER_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "logistic": lambda a: np.exp(-np.logaddexp(0, -a)),
}
DATE_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "year": lambda dates: 1970 + np.floor(_months_since_1970(dates) / 12),
    "month": lambda dates: 1 + _months_since_1970(dates) % 12,
    "weekday": lambda dates: 1 + np.floor((dates - _A_MONDAY) % _WEEK / _DAY),
    "hour": lambda dates: np.floor((dates - _A_MONDAY) % _DAY / _HOUR),
}
# Each combines two values. A mean is a sum, which is then divided.
REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}
FUNCTION_NAMES = [*NUMBER_FUNCTIONS, *DATE_FUNCTIONS, "is_missing", *REDUCTIONS]
